"""Counts of the failures of an iterative operation, which a run reports once at its end.

Such an operation has a `Tally` as its attribute "tally", and gives NaN where it fails.
"""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from ppl.graph.expr import Expr
from ppl.graph.ops.elementwise import guard, isnan
from ppl.graph.ops.structure import total
from ppl.graph.walk import toposort

REJECTED = (
    "Those proposals were rejected, which does no harm if they lie far from the posterior, as in "
    "warm-up. Otherwise the posterior is cut off there."
)


class Tally:
    """`counts` has an entry for each of the `causes`. Compiled code adds to it from any thread."""

    def __init__(self, subject: str, causes: Sequence[str]) -> None:
        self.subject, self.causes = subject, tuple(causes)
        self.counts = np.zeros(len(causes), np.int64)

    def __reduce__(self) -> tuple[type, tuple[str, tuple[str, ...]]]:
        return Tally, (self.subject, self.causes)


class FailureWatch:
    """The failures under `outputs` from now on."""

    def __init__(self, outputs: Iterable[Expr]) -> None:
        self._before = {tally: tally.counts.copy() for tally in _tallies(outputs)}

    def counts(self) -> list[np.ndarray]:
        return [tally.counts - before for tally, before in self._before.items()]

    def take(self) -> list[np.ndarray]:
        """The counts, after which the watch begins anew."""
        counts = self.counts()
        for before, more in zip(self._before.values(), counts, strict=True):
            before += more
        return counts

    def add(self, counts: Sequence[np.ndarray]) -> None:
        """Take in the `counts` of a watch on a copy of the graph, in another process."""
        for tally, more in zip(self._before, counts, strict=True):
            tally.counts += more

    def warnings(self, consequence: str = REJECTED) -> list[str]:
        """One message, or none if nothing has failed."""
        found: dict[str, dict[str, int]] = {}
        for tally, counts in zip(self._before, self.counts(), strict=True):
            for i in np.flatnonzero(counts):
                causes = found.setdefault(tally.subject, {})
                causes[tally.causes[i]] = causes.get(tally.causes[i], 0) + int(counts[i])
        sentences = [
            f"{subject} failed "
            + "; and ".join(f"{_times(count)}, {cause}" for cause, count in causes.items())
            for subject, causes in found.items()
        ]
        return [". ".join([*sentences, consequence])] if found else []


@contextmanager
def reporting_failures(outputs: Iterable[Expr], consequence: str) -> Iterator[None]:
    """Log the failures of a block. If it raises a `ValueError`, as at a NaN, they go into that."""
    watch = FailureWatch(outputs)
    try:
        yield
    except ValueError as error:
        for warning in watch.warnings(consequence):
            error.args = (f"{warning} {error}",)
        raise
    for warning in watch.warnings(consequence):
        logging.getLogger("ppl").warning("%s", warning)


def rejecting_failures(logps: Iterable[Expr]) -> list[Expr]:
    """Terms that are -inf after a failure, even if a `switch` keeps the NaN from reaching them."""
    seen: set[Expr] = set()
    guarded = []
    for logp in logps:
        nodes = [x for x in toposort([logp], stop=seen) if x not in seen]
        seen.update(nodes)
        for node in nodes:
            logp = guard(~isnan(total(node)), logp) if "tally" in node.attrs else logp
        guarded.append(logp)
    return guarded


def _times(count: int) -> str:
    return "once" if count == 1 else f"{count:,} times"


def _tallies(outputs: Iterable[Expr]) -> list[Tally]:
    found = []
    for node in toposort(outputs):
        if "tally" in node.attrs:
            found.append(node.attrs["tally"])
        elif node.attrs:
            found += _tallies(node.op.subgraphs(**node.attrs))
    return found
