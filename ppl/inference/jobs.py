"""What many fits share, of datasets, folds or simulations: workers, turns and one summary."""

from __future__ import annotations

import collections
import contextlib
import contextvars
import logging
import threading
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any, NamedTuple

from ppl.common.arguments import whole_number
from ppl.common.progress import Progress
from ppl.common.threads import Turn, thread_count
from ppl.inference.sampling import sample
from ppl.model import Model
from ppl.runner.dispatch import Dispatcher, check_executor
from ppl.runner.reuse import Experience, Reuse
from ppl.runner.threads import ABANDONED
from ppl.stats.convergence import FEWEST_DRAWS, examine_mixing
from ppl.trace import Trace
from ppl.trace.draws import listing

log = logging.getLogger("ppl")

MOST_MESSAGES = 5
# Past these a fit is of no use. Short of them it is warned of, as any fit is.
WORST_RHAT, MOST_DIVERGENT = 1.1, 0.02
_NOT_FOR_REFITS = (
    *("trace", "store", "resume", "callback", "return_inferencedata", "idata_kwargs"),
    *("discard_tuned_samples", "compute_convergence_checks"),
)

_messages: contextvars.ContextVar[list[str] | None] = contextvars.ContextVar("said", default=None)


def _is_outside_a_fit(record: logging.LogRecord) -> bool:
    """A thousand fits would bury the log, so their warnings are gathered and summarised."""
    if (messages := _messages.get()) is not None and record.levelno >= logging.WARNING:
        messages.append(record.getMessage())
    return messages is None


def hold_warnings() -> list[str]:
    """Within a task: the list to which warnings go from now on."""
    log.addFilter(_is_outside_a_fit)
    _messages.set(messages := list[str]())
    return messages


class Done(NamedTuple):
    result: Any
    warnings: list[str]


Task = Mapping[int, Any]  # what each of its fits is given, by the number of the fit
Outcomes = dict[int, Done | BaseException]


class Fit(NamedTuple):
    trace: Trace
    reuse: Reuse


class Job:
    """Tasks that fit models with the `arguments` of `sample`, wherever they run.

    A task holds the turn until its chains run in machine code. By then it has all that it needs
    of its model, to which the next task may give other data.
    """

    unit = "fits"
    what = "The model"  # that must reach the workers
    abandoned: threading.Event | None = None
    lone_cores = 1  # for a fit that runs while no other does

    def __init__(self, arguments: dict[str, Any]) -> None:
        self.arguments, self.turn = arguments, Turn()

    def run(
        self, index: int, given: Any, earlier: Experience, follows: bool
    ) -> tuple[Done, Experience]:
        """One fit, and what it hands on. It `follows` unless it is the first of its task."""
        raise NotImplementedError

    def __call__(self, task: Task, earlier: Experience) -> tuple[Outcomes, Experience]:
        # An empty context: no model is open in it, even if an earlier task left one open.
        with self.turn:
            return contextvars.Context().run(self._run_all, task, earlier)

    def _run_all(self, task: Task, experience: Experience) -> tuple[Outcomes, Experience]:
        ABANDONED.set(abandoned := self.abandoned or threading.Event())
        found: Outcomes = {}
        for index, given in task.items():
            if abandoned.is_set():
                raise CancelledError
            try:
                found[index], experience = self.run(index, given, experience, bool(found))
            except Exception as error:  # a user's function can raise anything
                if len(task) == 1:
                    raise  # and the dispatcher adds the worker's traceback
                found[index] = error
        return found, experience if 0 in task else Experience()

    def fit(self, model: Model, seed: Any, earlier: Experience, **more: Any) -> Fit:
        arguments, reuse = self.arguments | more, Reuse(earlier)
        with model:
            if arguments.get("step") is not None:
                arguments["step"] = arguments["step"]()
            with self.turn.offered(), reuse.applied():
                return Fit(sample(random_seed=seed, progressbar=False, **arguments), reuse)


def run_tasks(
    job: Job,
    tasks: Sequence[Task],
    executor: Any,
    progressbar: bool,
    from_scratch: int = 1,
) -> Generator[tuple[int, Done | BaseException], None, None]:
    """Each fit's outcome, as it finishes.

    The first `from_scratch` tasks start at once. The others wait for the very first, and take what
    it hands on.
    """
    count, done, failed = sum(map(len, tasks)), 0, 0
    progress = Progress(count)

    def report(last: bool = False) -> None:
        if progressbar:
            progress.update(done, f"{job.unit}, {failed:,} failed" if failed else job.unit, last)

    with _dispatching(job, executor, count) as dispatcher:
        for key, task in enumerate(tasks[:from_scratch]):
            dispatcher.add(key, task, Experience())
        try:
            for key, answer in dispatcher.results(report):
                is_error = isinstance(answer, BaseException)
                found, handed = (dict.fromkeys(tasks[key], answer), None) if is_error else answer
                for later in range(from_scratch, len(tasks)) if key == 0 else ():
                    dispatcher.add(later, tasks[later], handed or Experience())
                done += len(found)
                failed += sum(isinstance(x, BaseException) for x in found.values())
                yield from found.items()
        finally:
            report(last=True)


def run_unseen(
    job: Job, tasks: Sequence[Task], executor: Any, progressbar: bool
) -> tuple[dict[int, Any], dict[int, BaseException]]:
    """The results and the errors of fits that the user never sees. Their warnings are logged."""
    outcomes: Outcomes = {}
    with contextlib.closing(run_tasks(job, tasks, executor, progressbar)) as finished:
        for index, outcome in finished:
            if index == 0 and isinstance(outcome, TypeError):  # a wrong argument
                raise outcome
            outcomes[index] = outcome
    summarise_warnings(outcomes, job.unit)
    ordered = sorted(outcomes.items())
    results = {i: x.result for i, x in ordered if isinstance(x, Done)}
    return results, {i: x for i, x in ordered if isinstance(x, BaseException)}


@contextlib.contextmanager
def _dispatching(job: Job, executor: Any, count: int) -> Iterator[Dispatcher]:
    """For `count` fits, by default in local threads."""
    with contextlib.ExitStack() as stack:
        cores = 1
        if executor is None:
            given = job.arguments.get("cores")
            given = None if given is None else whole_number("cores", given, least=1)
            cores = thread_count(given, calls_python=False)  # the fits take turns for theirs
            executor = stack.enter_context(ThreadPoolExecutor(cores))
            job.arguments["cores"] = max(cores // max(count, 1), 1)
        check_executor(executor)
        job.lone_cores = max(cores, job.arguments.setdefault("cores", 1) or 1)
        dispatcher = Dispatcher(executor, job, job.what)
        if isinstance(executor, ThreadPoolExecutor):
            job.abandoned = threading.Event()
            stack.callback(job.abandoned.set)
        stack.callback(dispatcher.close)
        yield dispatcher


def refit_arguments(caller: str, given: Mapping[str, Any], **defaults: Any) -> dict[str, Any]:
    """The arguments of `sample`, for fits that the user never sees."""
    for name in _NOT_FOR_REFITS:
        if name in given:
            raise TypeError(f"{caller} does not keep its fits, so it cannot take `{name}`.")
    if given.get("step") is not None and not callable(given["step"]):
        raise TypeError(
            f"A step belongs to one model, so give {caller} a function: step=lambda: pm.Slice()."
        )
    whole_number("draws", given.get("draws", FEWEST_DRAWS), least=FEWEST_DRAWS)
    return defaults | dict(given)


def why_useless(trace: Trace) -> str | None:
    """What is so wrong with a fit that nothing may be computed from it."""
    if trace.report.ok:
        return None
    share = trace.count_stat("diverging") / (trace.nchains * len(trace))
    if share > MOST_DIVERGENT:
        return f"{share:.0%} of its draws diverged"
    mixing = examine_mixing(trace)
    if mixing and mixing.not_finite:
        return f"some draws of {mixing.not_finite[0]} are not finite"
    if mixing and mixing.high_rhat and (worst := mixing.high_rhat[0]).value > WORST_RHAT:
        return f"its chains disagree, with an R-hat of {worst.value:.2f} for {worst.label}"
    return None


def which(indices: Sequence[int], count: int, kind: str = "fits") -> str:
    return f"{len(indices):,} of {count:,} {kind} ({listing(list(map(str, indices)), 8)})"


def summarise_warnings(outcomes: Outcomes, kind: str, advice: str = "") -> None:
    """Log the commonest of the fits' warnings, each once."""
    said, count = collections.defaultdict(list), len(outcomes)
    for index, outcome in sorted(outcomes.items()):
        for message in dict.fromkeys(outcome.warnings if isinstance(outcome, Done) else ()):
            said[message].append(index)
    ranked = sorted(said, key=lambda message: -len(said[message]))
    for message in ranked[:MOST_MESSAGES]:
        log.warning("In %s: %s", which(said[message], count, kind), message)
    if others := sorted({i for message in ranked[MOST_MESSAGES:] for i in said[message]}):
        log.warning("%s have other warnings%s.", which(others, count, kind), advice)
