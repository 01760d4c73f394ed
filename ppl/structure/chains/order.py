"""The order in which the forward algorithm meets the states, and which of them it must remember."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ppl.structure.chains.tables import MOST_MOVES, Tabulated
from ppl.structure.enumeration import NotSummable

MOST_JOINT_STATES = 128
_ROUNDING = 1e-6


class Order:
    """Step `t` meets state `states[t]`, and `steps` is the reverse. `counts` is by step.

    Row `t` of `memory` lists the earlier steps whose states a term has yet to read when step `t`
    begins, in order and after a padding of -1. A last row is for the end.
    """

    def __init__(self, factors: Sequence[Tabulated], counts: np.ndarray) -> None:
        from scipy.sparse import coo_array, csgraph

        n = len(counts)
        links = _links(factors)
        graph = coo_array((np.ones(links.shape[1]), tuple(links)), shape=(n, n)).tocsr()
        self.chains, chain = csgraph.connected_components(graph, directed=False)
        log_counts, numbers = np.log(counts), np.arange(n)
        degrees = np.diff(graph.indptr)
        # As declared, along the graph, and that from its other end.
        candidates = [np.lexsort((numbers, chain))]
        best = _Cost(candidates[0], links, log_counts)
        for _ in range(3 if best.remembered > log_counts.max() + _ROUNDING else 0):
            ends = candidates[-1][np.flatnonzero(np.diff(chain[candidates[-1]], append=-1))]
            distances = csgraph.dijkstra(graph, indices=ends, unweighted=True, min_only=True)
            candidates.append(np.lexsort((numbers, degrees, distances, chain)))
            if (cost := _Cost(candidates[-1], links, log_counts)).log_work < best.log_work - 1e-3:
                best = cost

        if best.remembered > math.log(MOST_JOINT_STATES) + _ROUNDING:
            raise NotSummable(f"it would have over {MOST_JOINT_STATES} joint states at a step")
        if best.widest > math.log(MOST_MOVES) + _ROUNDING:
            raise NotSummable(f"it would have over {MOST_MOVES:,} transitions at a step")
        if best.widest > np.bincount(chain, log_counts).max() - _ROUNDING:
            raise NotSummable("its elements are tied in small groups, not in a sequence")
        self.states, self.steps, self.counts = best.states, best.steps, counts[best.states]
        # A chain's last state stays for a step, so that a panel's steps all have one form.
        is_end = np.diff(chain[self.states], append=-1) != 0
        spans = np.where(is_end & (self.counts**2 <= MOST_MOVES), 1, best.lasts - numbers)
        held = np.repeat(numbers, spans)
        rows = held + 1 + np.arange(held.size) - np.repeat(np.cumsum(spans) - spans, spans)
        order = np.argsort(rows, kind="stable")
        held, rows = held[order], rows[order]
        from_end = np.searchsorted(rows, rows, side="right") - np.arange(rows.size)
        self.memory = np.full((n + 1, from_end.max(initial=1)), -1)
        self.memory[rows, -from_end] = held


def _links(factors: Sequence[Tabulated]) -> np.ndarray:
    """The pairs of states that share a term, both ways."""
    pairs: list[Any] = [np.zeros((2, 0), np.int64)]
    for factor in factors:
        for a in factor.scope:
            pairs += [np.stack([a, b])[:, (a != b) & (a >= 0) & (b >= 0)] for b in factor.scope]
    return np.concatenate(pairs, axis=1)


class _Cost:
    """What an order costs, in logarithms. Step `lasts[t]` is the last to read that of step `t`."""

    def __init__(self, states: np.ndarray, links: np.ndarray, log_counts: np.ndarray) -> None:
        self.states, self.steps = states, np.argsort(states)
        self.lasts, own = np.arange(len(states)), log_counts[states]
        np.maximum.at(self.lasts, self.steps[links[0]], self.steps[links[1]])
        after = np.cumsum(own - np.bincount(self.lasts, own, len(states)))
        moves = own + np.append(0.0, after[:-1])
        self.remembered, self.widest = after.max(), moves.max()
        self.log_work = np.logaddexp.reduce(moves)
