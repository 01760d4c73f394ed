"""The arguments of `sample`, checked and with their defaults filled in."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from ppl.common.arguments import between, whole_number
from ppl.common.seeds import chain_seeds, is_unseeded, seeds_from_text
from ppl.graph import Expr, calls_python
from ppl.inference.continuing import check_continues, last_points, origin_of_fit
from ppl.inference.starts import read_init, start_for_each
from ppl.model import Joint, modelcontext
from ppl.runner.draw_on import FEWEST_DRAWS, MOST_DRAWS
from ppl.runner.run import RunOptions
from ppl.steps.modes.survey import Survey
from ppl.trace import Trace
from ppl.trace.draws import name_of
from ppl.trace.export import check_export
from ppl.trace.origin import Origin

log = logging.getLogger("ppl")

DEFAULT_CHAINS, DEFAULT_TUNE = 4, 1000
MAX_CHAINS = 10_000
DEFAULT_MAX_DRAWS = 100_000


class Arguments:
    """What a call of `sample` asks for. Arguments that need no reading are in `given`."""

    survey: Survey | None = None  # of the modes, once it has been made

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        self.given = given = SimpleNamespace(**arguments)
        self.model = model = modelcontext(given.model)
        if not model.free_RVs:
            raise ValueError("The model has no free variables, so there is nothing to sample.")
        self.tune = DEFAULT_TUNE if given.tune is None else whole_number("tune", given.tune)
        self.draws, self.target_ess, self.max_draws = _read_lengths(given)
        self.cores = None if given.cores is None else whole_number("cores", given.cores, least=1)
        if given.callback is not None and not callable(given.callback):
            raise TypeError(f"callback must be a function, not {given.callback!r}")
        check_export(given.return_inferencedata, given.idata_kwargs)
        start, init = _read_start(given)
        self.init = read_init(init, given.n_init)
        _check_placement(given)

        self.decisions: list[str] = []  # the planner's, for the report
        self.joint = joint = model.joint()
        origin = origin_of_fit(model)
        self.earlier, names = _read_trace(_recorded(given), origin, joint)
        numbers = _chain_numbers(given, self.earlier, start)
        if self.earlier and start is None:
            start = last_points(self.earlier, joint)
        self.starts = start_for_each(start, len(numbers))
        self.seeds = chain_seeds(given.random_seed, numbers, len(self.earlier or ()))
        if given.store is not None:
            self.seeds = _stored_seeds(given, numbers) or self.seeds
        in_python = given.backend == "autograd" or calls_python(term.logp for term in joint.terms)
        self.options = RunOptions(
            model,
            origin,
            numbers,
            names,
            progressbar=given.progressbar,
            keep_tuning=not given.discard_tuned_samples,
            callback=given.callback,
            density_calls_python=in_python,
        )

    @property
    def may_retry(self) -> bool:
        """Whether the user has left tuning to us, and sees nothing of a run that is discarded."""
        given = self.given
        if any(x is not None for x in (given.step, given.target_accept, given.callback)):
            return False
        is_seen = self.earlier is not None or self.options.keep_tuning
        return self.tune > 0 and not given.step_settings and not is_seen

    @property
    def may_draw_on(self) -> bool:
        """Whether the user has left steps and length to us, and is not shown each draw as made."""
        given = self.given
        if any(x is not None for x in (given.step, given.target_ess, given.callback)):
            return False
        return bool(given.draw_on) and self.tune > 0 and FEWEST_DRAWS <= self.draws <= MOST_DRAWS


def _read_lengths(given: SimpleNamespace) -> tuple[int, float | None, int]:
    """`draws`, `target_ess` and `max_draws`."""
    draws = whole_number("draws", given.draws)
    if given.target_ess is None:
        if given.max_draws is not None:
            raise ValueError("max_draws needs target_ess")
        return draws, None, draws
    most = max(draws, DEFAULT_MAX_DRAWS) if given.max_draws is None else given.max_draws
    most = whole_number("max_draws", most, least=1)
    return min(draws, most), between("target_ess", given.target_ess), most


def _read_start(given: SimpleNamespace) -> tuple[Any, Any]:
    """`start`, by whichever name it came, and `init`."""
    points, init = [x for x in (given.start, given.initvals) if x is not None], given.init
    if isinstance(init, Mapping | list | tuple):  # early PyMC3 had `start` third
        points, init = [*points, init], "auto"
    if len(points) > 1:
        raise TypeError("Give the start once: start and initvals are the same argument.")
    return points[0] if points else None, init


def _stored_seeds(given: SimpleNamespace, numbers: Sequence[int]) -> Any:
    """The seeds with which an unseeded run began, if it is resumed."""
    from ppl.store.files import read_path
    from ppl.store.journal import earlier_run

    stored = earlier_run(read_path(given.store), given.resume)
    if stored and is_unseeded(given.random_seed) and stored["settings"]["chains"] == list(numbers):
        return seeds_from_text(stored["settings"]["random_seed"])
    return None


def _check_placement(given: SimpleNamespace) -> None:
    store, resume, executor = given.store, given.resume, given.executor
    if not isinstance(resume, bool | np.bool_):
        raise TypeError(f"resume must be True or False, not {resume!r}; the path goes in store=")
    if resume and store is None:
        raise ValueError("resume=True needs the store to resume: pass store=path")
    if store is not None and isinstance(given.trace, Trace):
        raise ValueError(
            "A trace cannot be continued into a store. Continue a stored run with resume=True, or "
            "save the continued trace with pm.save_trace."
        )
    if given.backend == "jax":
        from ppl.runner.together import check_placement

        check_placement(given.cores, executor, store)
    if executor is not None:
        from ppl.runner.dispatch import check_executor

        check_executor(executor)
        if given.callback is not None:
            raise ValueError("callback cannot be used with executor: the draws are made elsewhere")
        if given.cores is not None:
            log.warning("cores has no effect with executor, whose workers run the chains.")


def _recorded(given: SimpleNamespace) -> Any:
    """`trace`, or `var_names` in its place."""
    if given.var_names is None:
        return given.trace
    if given.trace is not None:
        raise TypeError("Give only one of trace and var_names: a trace keeps its own variables.")
    is_one = isinstance(given.var_names, str | Expr)
    if not (names := [given.var_names] if is_one else list(given.var_names)):
        raise ValueError("var_names is empty, so nothing would be recorded")
    return names


def _read_trace(trace: Any, origin: Origin, joint: Joint) -> tuple[Trace | None, list[str] | None]:
    """The trace to continue, and the names to record."""
    if trace is None:
        return None, None
    if isinstance(trace, Trace):
        check_continues(trace, origin, joint)
        return trace, trace.varnames
    if not isinstance(trace, list | tuple) or not trace:
        raise TypeError(f"trace must be a trace or a list of variables to record, not {trace!r}")
    return None, [name_of(variable) for variable in trace]


def _chain_numbers(given: SimpleNamespace, earlier: Trace | None, start: Any) -> Sequence[int]:
    chains, first = given.chains, whole_number("chain_idx", given.chain_idx)
    if earlier is not None:
        if first or chains not in (None, earlier.nchains):
            raise ValueError(f"The trace has the chains {earlier.chains}, and all are continued.")
        return earlier.chains
    if chains is None:
        lengths = [len(x) for x in (start, given.random_seed) if isinstance(x, list | tuple)]
        chains = lengths[0] if lengths else DEFAULT_CHAINS
    count = whole_number("chains", chains, least=1)
    if count > MAX_CHAINS:
        raise ValueError(f"chains is {count:,}, and the limit is {MAX_CHAINS:,}")
    return range(first, first + count)
