"""Chains whose calls of a density are gathered, so that one call serves them all.

A step's kernel asks for one point and waits for the answer, so each chain needs a thread. These
take turns: a chain runs until it asks, and the last to ask has all points evaluated. The calls
therefore follow from the seeds alone, and no two chains ever run at once.
"""

from __future__ import annotations

import contextlib
import contextvars
import threading
from collections.abc import Callable, Iterator

import numpy as np

Batched = Callable[[np.ndarray], np.ndarray]  # a row of results for each row

_seat: contextvars.ContextVar[tuple[Lockstep, int] | None] = contextvars.ContextVar(
    "seat", default=None
)


def evaluate_point(function: Batched, point: np.ndarray) -> np.ndarray:
    """The results at one point: with those of the other chains, if this is a chain's thread."""
    if (seat := _seat.get()) is None:
        return function(point[None])[0]
    return seat[0].ask(seat[1], function, point)


@contextlib.contextmanager
def out_of_step() -> Iterator[None]:
    """Evaluate points alone, so that no other chain runs in the middle of this block."""
    token = _seat.set(None)
    try:
        yield
    finally:
        _seat.reset(token)


class Lockstep:
    """Seats for `width` threads.

    Every call has a row for each seat, also for one that is empty by then: the rounding of a
    row's results may depend on the shape of the call.
    """

    def __init__(self, width: int) -> None:
        self._gates = [threading.Lock() for _ in range(width)]
        for gate in self._gates:
            gate.acquire()
        self._taken: list[int] = []
        self._asked: dict[Batched, dict[int, np.ndarray]] = {}
        self._answers: dict[int, np.ndarray | BaseException] = {}

    def begin(self, threads: int) -> None:
        """Let the first `threads` seats take turns. A thread that comes to another does nothing."""
        self._taken = list(range(threads))
        for seat, gate in enumerate(self._gates):
            if seat == 0 or seat >= threads:
                gate.release()

    def take_part(self, seat: int, work: Callable[[], None]) -> None:
        """Do `work` in this thread, in turns with the others."""
        self._gates[seat].acquire()
        if seat not in self._taken:
            return
        token = _seat.set((self, seat))
        try:
            work()
        finally:
            _seat.reset(token)
            self._taken.remove(seat)
            self._hand_on(seat)

    def ask(self, seat: int, function: Batched, point: np.ndarray) -> np.ndarray:
        self._asked.setdefault(function, {})[seat] = point
        self._hand_on(seat)
        self._gates[seat].acquire()
        if isinstance(answer := self._answers.pop(seat), BaseException):
            raise answer
        return answer

    def _hand_on(self, seat: int) -> None:
        later = [other for other in self._taken if other > seat]
        if not later:
            self._answer()
        if waiting := later or self._taken:
            self._gates[waiting[0]].release()

    def _answer(self) -> None:
        asked, self._asked = self._asked, {}
        for function, points in asked.items():
            spare = next(iter(points.values()))
            try:
                results = function(
                    np.array([points.get(i, spare) for i in range(len(self._gates))])
                )
                self._answers |= {seat: results[seat] for seat in points}
            except BaseException as error:  # for the chains that asked to raise
                self._answers |= dict.fromkeys(points, error)
