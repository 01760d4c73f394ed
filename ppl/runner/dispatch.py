"""Tasks on a Dask client or a `concurrent.futures` executor, whose workers may die."""

from __future__ import annotations

import collections
import concurrent.futures as futures
import contextlib
import io
import logging
import os
import pickle
import queue
import traceback
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from ppl.common.locks import Lock
from ppl.common.threads import usable_cores
from ppl.model import Joint
from ppl.runner.threads import REPORT_SECONDS

log = logging.getLogger("ppl")

TRIES_ALONE = 2
MOST_IN_FLIGHT = 2048
_MOST_KEPT = 4
_DISCONNECTED = "connecting", "closing", "closed"

_kept: collections.OrderedDict[str, Callable[..., Any]] = collections.OrderedDict()
_kept_lock = Lock()


def check_executor(executor: Any) -> None:
    if isinstance(executor, type) or not callable(getattr(executor, "submit", None)):
        raise TypeError(
            "executor must be a dask.distributed.Client or a concurrent.futures.Executor, "
            f"not {executor!r}"
        )


@dataclass
class _Task:
    key: int
    arguments: tuple[Any, ...]
    sends_job: bool = False
    failures: int = 0
    is_alone: bool = False


class Dispatcher:
    """Calls of one `job`, which each worker receives once and keeps.

    When a task is lost it is not known which one killed the worker, so the oldest lost tasks are
    tried again one at a time. Only a task that is also lost alone counts as failed.
    """

    def __init__(self, executor: Any, job: Callable[..., Any], what: str) -> None:
        self._executor, self._job = executor, job
        self._token = os.urandom(16).hex()
        self._waiting: collections.deque[_Task] = collections.deque()
        self._lost: list[_Task] = []
        self._suspects: collections.deque[_Task] = collections.deque()
        self._running: dict[Any, _Task] = {}
        self._done: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._own_pools = contextlib.ExitStack()
        self._payload: Any = None
        is_client = hasattr(executor, "get_executor")
        self._client = executor if is_client else getattr(executor, "_client", None)  # Dask's
        self._is_cut_off = False
        self._unasked_sends: float = usable_cores()  # tasks that bring the job without being asked
        if isinstance(executor, futures.ThreadPoolExecutor):
            return
        try:
            self._payload = _dumps(job)
        except Exception as error:  # pickle raises many types
            raise TypeError(f"{what} cannot be sent to the executor's workers: {error}") from error
        if is_client and not self._has_lost_scheduler():
            # Dask passes a result from worker to worker, and makes it again if they all die.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                self._payload = executor.submit(bytes, self._payload, key=f"ppl-{self._token}")
            self._executor, self._unasked_sends = executor.get_executor(pure=False), float("inf")

    def add(self, key: int, *arguments: Any) -> None:
        """Ask for `job(*arguments)`; also while `results` is being read."""
        self._waiting.append(_Task(key, arguments, sends_job=self._unasked_sends > 0))
        self._unasked_sends -= 1

    def is_answered(self) -> bool:
        """Send what is waiting, and tell whether all that was sent has come back."""
        self._submit_more()
        return all(future.done() for future in self._running)

    def results(self, report: Callable[[], None]) -> Iterator[tuple[int, Any]]:
        """Each task's key and its result or exception, as they finish."""
        while self._waiting or self._running or self._lost or self._suspects:
            if not self._has_lost_scheduler():
                self._submit_more()
            elif self._done.empty():
                yield from self._give_up()
                continue
            report()
            try:
                future = self._done.get(timeout=REPORT_SECONDS)
            except queue.Empty:
                continue
            if (task := self._running.pop(future, None)) is None:
                continue
            try:
                answer = future.result()
            except Exception as error:
                task.failures += task.is_alone
                if self._has_lost_scheduler() or task.failures < TRIES_ALONE:
                    if not (self._lost or task.is_alone or self._is_cut_off):
                        log.warning("A task was lost (%r), and is tried again.", error)
                    self._lost.append(task)
                    continue
                error.add_note(f"The task was lost {TRIES_ALONE} more times when it ran alone.")
                yield task.key, error
                continue
            if answer is None:
                task.sends_job = True
                (self._suspects if task.is_alone else self._waiting).appendleft(task)
            else:
                yield task.key, _unpacked(answer) if self._payload is not None else answer

    def cancel(self) -> None:
        """Forget all tasks. Those that have begun run to their end."""
        for future in () if self._has_lost_scheduler() else self._running:
            future.cancel()
        for tasks in self._running, self._waiting, self._lost, self._suspects:
            tasks.clear()

    def close(self) -> None:
        self.cancel()
        self._own_pools.close()
        self._payload = None

    def _has_lost_scheduler(self) -> bool:
        """A Dask client then forgets the job, and may never answer a task that it is given."""
        self._is_cut_off |= getattr(self._client, "status", None) in _DISCONNECTED
        return self._is_cut_off

    def _give_up(self) -> Iterator[tuple[int, Any]]:
        tasks = [*self._running.values(), *self._lost, *self._suspects, *self._waiting]
        self.cancel()
        for task in tasks:
            yield task.key, ConnectionError("The Dask client has lost its scheduler, or is closed.")

    def _submit_more(self) -> None:
        if self._lost and not self._running:
            self._lost.sort(key=lambda task: task.key)
            self._suspects.extendleft(reversed(self._lost[: usable_cores()]))
            self._waiting.extendleft(reversed(self._lost[usable_cores() :]))
            self._lost.clear()
        oldest = next(iter(self._running.values()), None)
        if self._suspects:
            if oldest is None:
                self._submit(self._suspects.popleft(), is_alone=True)
        elif not self._lost and not (oldest and oldest.is_alone):
            while self._waiting and len(self._running) < MOST_IN_FLIGHT:
                self._submit(self._waiting.popleft(), is_alone=False)

    def _submit(self, task: _Task, is_alone: bool) -> None:
        task.is_alone = is_alone
        try:
            if self._payload is None:
                future = self._executor.submit(_outcome, self._job, task.arguments)
            else:
                payload = self._payload if task.sends_job else None
                call = _perform, self._token, payload, _dumps(task.arguments)
                try:
                    future = self._executor.submit(*call)
                except futures.BrokenExecutor:
                    if not is_alone or not isinstance(self._executor, futures.ProcessPoolExecutor):
                        raise
                    future = self._replace_pool().submit(*call)
        except Exception as error:
            future = futures.Future()
            if isinstance(error, futures.BrokenExecutor):
                future.set_exception(error)
            else:  # the arguments do not pickle, or the executor is closed
                future.set_result(error if self._payload is None else _packed(error))
        self._running[future] = task
        future.add_done_callback(self._done.put)

    def _replace_pool(self) -> futures.Executor:
        log.warning("A process pool ends when a worker dies, so the work goes on in a new one.")
        # The standard library has no public way to ask a pool how it was made.
        old = self._executor
        settings = old._max_workers, old._mp_context, old._initializer, old._initargs
        self._executor = futures.ProcessPoolExecutor(*settings)
        self._own_pools.callback(self._executor.shutdown, wait=False, cancel_futures=True)
        return self._executor


def _outcome(job: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """An error is a result here, so that it is not taken for the loss of a worker."""
    try:
        return job(*arguments)
    except (Exception, SystemExit) as error:
        return error


def _perform(token: str, payload: bytes | None, arguments: bytes) -> bytes | None:
    """On a worker: the pickled outcome, or None if the job has not reached this process."""
    try:
        with _kept_lock:
            if token not in _kept:
                if payload is None:
                    return None
                _kept[token] = pickle.loads(payload)
                if len(_kept) > _MOST_KEPT:
                    _kept.popitem(last=False)
            _kept.move_to_end(token)
            job = _kept[token]
        return _packed(_outcome(job, pickle.loads(arguments)))
    except Exception as error:
        return _packed(error)


def _packed(outcome: Any) -> bytes:
    if not isinstance(outcome, BaseException):
        return _dumps(outcome)
    where = "On the worker:\n" + "".join(traceback.format_tb(outcome.__traceback__)).rstrip()
    try:
        outcome.add_note(where)
        pickle.loads(packed := _dumps(outcome))
    except Exception:  # a user's exception need not survive pickling
        outcome = RuntimeError(f"{type(outcome).__name__}: {outcome}")
        outcome.add_note(where)
        packed = _dumps(outcome)
    return packed


def _unpacked(answer: bytes) -> Any:
    try:
        return pickle.loads(answer)
    except Exception as error:
        return error


def _dumps(value: Any) -> bytes:
    """With lambdas and a notebook's classes, and without any `Joint`, which has compiled code."""
    import cloudpickle

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            return (_nothing, ()) if isinstance(value, Joint) else super().reducer_override(value)

    Pickler(buffer := io.BytesIO()).dump(value)
    return buffer.getvalue()


def _nothing() -> None:
    return None
