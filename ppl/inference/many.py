"""`sample_many`: one fit for each of many datasets."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any

from ppl.common.seeds import fit_seeds, is_unseeded
from ppl.inference.jobs import (
    Done,
    Job,
    Outcomes,
    hold_warnings,
    run_tasks,
    summarise_warnings,
    which,
)
from ppl.model import Model
from ppl.runner.reuse import Experience
from ppl.store.files import is_vacant, read_path
from ppl.trace import Trace

log = logging.getLogger("ppl")

# So many fits start at once. The others wait for the first, whose code and tuning they take.
FROM_SCRATCH = 8
# Any other argument asks for a warm-up of each fit's own.
_WITH_ANY_TUNING = {
    *("draws", "chains", "cores", "target_accept", "target_ess", "max_draws", "max_treedepth"),
    *("compute_convergence_checks", "trace", "chain_idx", "draw_on"),
    *("reparameterize", "marginalize", "collapse", "latent_gaussian", "find_modes"),
}
_OF_ONE_MODEL = {
    "model": "build returns the model",
    "step": "a step belongs to one model, so give a function: step=lambda: pm.Slice()",
}


def sample_many(
    build: Callable[[Any], Model],
    datasets: Iterable[Any],
    executor: Any = None,
    **sample_arguments: Any,
) -> list[Any]:
    """Fit `build(dataset)`, which returns a `Model`, for each dataset. Return the traces in order.

    A fit that fails has its exception in its place. Ctrl-C returns the fits that have finished,
    and a `CancelledError` for each of the others. Fits of one structure share compiled code.
    Those after the eighth skip their warm-up if the first one's tuning suits them, unless `tune`
    is given.

    `executor` is a `dask.distributed.Client` or a `concurrent.futures.Executor`, on which each fit
    is one task. By default the fits run in local threads, as many as `cores`. Within a process,
    `build` and all other Python code run in one thread at a time.

    Other keywords are those of `sample`, with three differences:

    - `random_seed` gives each fit a stream of its own. A list has one seed for each dataset.
    - `step` is a function without arguments, which is called inside each model.
    - `store` is a directory, for the stores `0`, `1` and so on.

    >>> def build(heads):
    ...     with pm.Model() as model:
    ...         pm.Binomial("y", n=50, p=pm.Beta("theta", 1, 1), observed=heads)
    ...     return model
    >>> traces = pm.sample_many(build, [10, 25, 31], random_seed=1)
    """
    if isinstance(build, Model) or not callable(build):
        raise TypeError(f"build must be a function from a dataset to a Model, not {build!r}")
    if isinstance(datasets, Mapping | str | bytes | set) or hasattr(datasets, "columns"):
        raise TypeError(
            f"datasets must be a list, not a {type(datasets).__name__}. For a dict, pass "
            "data.values(); for the columns of a table, [table[name] for name in table]."
        )
    datasets, arguments = list(datasets), dict(sample_arguments)
    for name, why in _OF_ONE_MODEL.items():
        if arguments.get(name) is not None and (name == "model" or not callable(arguments[name])):
            raise TypeError(f"sample_many cannot take this `{name}`: {why}.")
    if not isinstance(arguments.get("trace"), list | tuple | None):
        raise TypeError("In sample_many, `trace` can only be a list of the names to record.")
    random_seed = arguments.pop("random_seed", None)
    seeds = fit_seeds(random_seed, len(datasets))
    shows_progress = arguments.pop("progressbar", True)
    store = arguments.pop("store", None)
    if arguments.get("resume") and store is None:
        raise ValueError("resume=True needs the store to resume: pass store=path")
    tasks = [{i: given} for i, given in enumerate(zip(datasets, seeds, strict=True))]
    # A fit with a seed or a store of its own must not depend on the others.
    first = len(tasks) if store is not None or _is_listed(random_seed) else FROM_SCRATCH
    job = _Fit(
        build, arguments, store and read_path(store), is_unseeded(random_seed), len(tasks) > first
    )
    outcomes: Outcomes = {}
    try:
        with contextlib.closing(run_tasks(job, tasks, executor, shows_progress, first)) as finished:
            outcomes.update(finished)
    except KeyboardInterrupt:
        if not outcomes:
            raise
    interrupted = "sample_many was interrupted before this fit had finished"
    outcomes = {i: outcomes.get(i, CancelledError(interrupted)) for i in range(len(tasks))}
    if failed := [i for i, x in outcomes.items() if isinstance(x, BaseException)]:
        those, error = which(failed, len(outcomes)), outcomes[failed[0]]
        log.warning("%s failed, and have their error in their place: %r", those, error)
    summarise_warnings(outcomes, job.unit, ": see each trace.report.warnings")
    return [x.result if isinstance(x, Done) else x for x in outcomes.values()]


def _is_listed(random_seed: Any) -> bool:
    return isinstance(random_seed, Sequence) or bool(getattr(random_seed, "ndim", 0))


class _Fit(Job):
    what = "build and the arguments of sample"

    def __init__(
        self,
        build: Callable[[Any], Model],
        arguments: dict[str, Any],
        store: Path | None,
        is_unseeded: bool,
        hands_on: bool,
    ) -> None:
        super().__init__(arguments)
        self.build, self.store, self.is_unseeded = build, store, is_unseeded
        self.hands_on = hands_on

    def run(
        self, index: int, given: Any, earlier: Experience, follows: bool
    ) -> tuple[Done, Experience]:
        dataset, seed = given
        messages, model, more = hold_warnings(), self.build(dataset), {}
        if not isinstance(model, Model):
            raise TypeError(
                f"build must return a Model, not {type(model).__name__}: end it with `return model`"
            )
        if self.store is not None:
            more["store"] = self.store / str(index)
            if self.is_unseeded and not is_vacant(more["store"]):
                seed = None  # the store has its own
        trace, reuse = self.fit(model, seed, earlier, **more)
        if index or not self.hands_on:
            return Done(trace, messages), Experience()
        is_free = isinstance(trace, Trace) and _WITH_ANY_TUNING.issuperset(self.arguments)
        experience = reuse.experience(trace, for_other_data=True) if is_free else reuse.code()
        return Done(trace, messages), experience
