"""`sample_many`: one fit for each of many datasets."""

from __future__ import annotations

import collections
import contextlib
import contextvars
import logging
import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import CancelledError, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ppl.common.arguments import whole_number
from ppl.common.progress import Progress
from ppl.common.seeds import fit_seeds, is_unseeded
from ppl.common.threads import Turn, thread_count
from ppl.inference.sampling import sample
from ppl.model import Model
from ppl.runner.dispatch import Dispatcher, check_executor
from ppl.runner.threads import ABANDONED
from ppl.store.files import is_vacant, read_path
from ppl.trace.draws import listing

log = logging.getLogger("ppl")

MOST_MESSAGES = 5
_OF_ONE_MODEL = {
    "model": "build returns the model",
    "step": "a step belongs to one model, so give a function: step=lambda: pm.Slice()",
}

_messages: contextvars.ContextVar[list[str] | None] = contextvars.ContextVar("said", default=None)


def _is_outside_a_fit(record: logging.LogRecord) -> bool:
    """A thousand fits would bury the log, so their warnings are gathered and summarised."""
    if (messages := _messages.get()) is not None and record.levelno >= logging.WARNING:
        messages.append(record.getMessage())
    return messages is None


def sample_many(
    build: Callable[[Any], Model],
    datasets: Iterable[Any],
    executor: Any = None,
    **sample_arguments: Any,
) -> list[Any]:
    """Fit `build(dataset)`, which returns a `Model`, for each dataset. Return the traces in order.

    A fit that fails has its exception in its place. Ctrl-C returns the fits that have finished,
    and a `CancelledError` for each of the others. Fits of one structure share compiled code.

    Parameters
    ----------
    executor : a `dask.distributed.Client` or a `concurrent.futures.Executor`, on which each fit is
        one task. By default the fits run in local threads, as many as `cores`. Within a
        process, `build` and all other Python code run in one thread at a time.
    sample_arguments : those of `sample`, with three differences. `random_seed` gives each fit a
        stream of its own; a list has one seed for each dataset. `step` is a function without
        arguments, called inside each model. `store` is a directory, for the stores `0`, `1`, ...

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
    job = _Fit(build, arguments, store and read_path(store), is_unseeded(random_seed))

    with contextlib.ExitStack() as stack:
        if executor is None:
            cores = arguments.pop("cores", None)
            cores = None if cores is None else whole_number("cores", cores, least=1)
            cores = thread_count(cores, calls_python=False)  # the fits take turns for theirs
            executor = stack.enter_context(ThreadPoolExecutor(cores))
            arguments["cores"] = max(cores // max(len(datasets), 1), 1)
        check_executor(executor)
        arguments.setdefault("cores", 1)
        dispatcher = Dispatcher(executor, job, "build and the arguments of sample")
        if isinstance(executor, ThreadPoolExecutor):
            job.abandoned = threading.Event()
            stack.callback(job.abandoned.set)
        stack.callback(dispatcher.close)
        for index, (dataset, seed) in enumerate(zip(datasets, seeds, strict=True)):
            dispatcher.add(index, index, dataset, seed)
        outcomes = _gather(dispatcher, len(datasets), shows_progress)
    _summarise(outcomes)
    return [x if isinstance(x, BaseException) else x[0] for x in outcomes]


class _Fit:
    """One fit, wherever it runs. It returns the trace, and the warnings that were held back.

    It holds the turn from `build` until its chains run in machine code. By then it has all that it
    needs of the model, to which the next `build` may give other data.
    """

    abandoned: threading.Event | None = None

    def __init__(
        self,
        build: Callable[[Any], Model],
        arguments: dict[str, Any],
        store: Path | None,
        is_unseeded: bool,
    ) -> None:
        self.build, self.arguments = build, arguments
        self.store, self.is_unseeded = store, is_unseeded
        self.turn = Turn()

    def __call__(self, index: int, dataset: Any, seed: Any) -> tuple[Any, list[str]]:
        # An empty context: no model is open in it, even if an earlier build left one open.
        with self.turn:
            if self.abandoned is not None and self.abandoned.is_set():
                raise CancelledError
            return contextvars.Context().run(self._fit, index, dataset, seed)

    def _fit(self, index: int, dataset: Any, seed: Any) -> tuple[Any, list[str]]:
        log.addFilter(_is_outside_a_fit)
        _messages.set(messages := list[str]())
        ABANDONED.set(self.abandoned or threading.Event())
        model, arguments = self.build(dataset), dict(self.arguments)
        if not isinstance(model, Model):
            raise TypeError(
                f"build must return a Model, not {type(model).__name__}: end it with `return model`"
            )
        if self.store is not None:
            arguments["store"] = self.store / str(index)
            if self.is_unseeded and not is_vacant(arguments["store"]):
                seed = None  # the store has its own
        with model:
            if arguments.get("step") is not None:
                arguments["step"] = arguments["step"]()
            with self.turn.offered():
                return sample(random_seed=seed, progressbar=False, **arguments), messages


def _gather(dispatcher: Dispatcher, count: int, shows_progress: bool) -> list[Any]:
    outcomes: dict[int, Any] = {}
    progress, failed = Progress(count), 0

    def report(last: bool = False) -> None:
        if shows_progress:
            progress.update(len(outcomes), f"fits, {failed:,} failed" if failed else "fits", last)

    try:
        for index, outcome in dispatcher.results(report):
            outcomes[index] = outcome
            failed += isinstance(outcome, BaseException)
    except KeyboardInterrupt:
        if not outcomes:
            raise
    finally:
        report(last=True)
    interrupted = "sample_many was interrupted before this fit had finished"
    return [outcomes[i] if i in outcomes else CancelledError(interrupted) for i in range(count)]


def _summarise(outcomes: list[Any]) -> None:
    def which(indices: list[int]) -> str:
        return f"{len(indices):,} of {len(outcomes):,} fits ({listing(list(map(str, indices)), 8)})"

    failed, said = [], collections.defaultdict(list)
    for index, outcome in enumerate(outcomes):
        if isinstance(outcome, BaseException):
            failed.append(index)
        else:
            for message in dict.fromkeys(outcome[1]):
                said[message].append(index)
    if failed:
        first = outcomes[failed[0]]
        log.warning("%s failed, and have their error in their place: %r", which(failed), first)
    ranked = sorted(said, key=lambda message: -len(said[message]))
    for message in ranked[:MOST_MESSAGES]:
        log.warning("In %s: %s", which(said[message]), message)
    if others := sorted({i for message in ranked[MOST_MESSAGES:] for i in said[message]}):
        log.warning("%s have other warnings: see each trace.report.warnings.", which(others))
