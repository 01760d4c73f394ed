"""Stationary distributions and hitting times by state reduction (the GTH algorithm).

Watching a chain only on some of its states gives another chain, whose rates are sums of products
of the old ones. Nothing is subtracted, so slow mixing costs neither time nor accuracy, and in
logarithms nothing underflows. States with few neighbours are removed in rounds, which finishes
paths, rings and trees; whatever well-connected core is left goes to `linear`.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ppl.markov.linear import expected_visits

_MOST_PATHS_THROUGH = 400  # a state's incoming times outgoing edges, for it to be removed
_GROWTH_ALLOWED = 1.6  # in the number of edges
_SMALL_CORE = 60  # states; so few are removed whatever their degree


class _Edges(NamedTuple):
    """Moves between different states, sorted by source."""

    source: np.ndarray
    target: np.ndarray
    log_rate: np.ndarray

    def where(self, chosen: np.ndarray) -> _Edges:
        return _Edges(*(column[chosen] for column in self))


class _Round(NamedTuple):
    """States removed together, with their edges' rates relative to their rates of leaving."""

    states: np.ndarray
    log_leaving: np.ndarray
    incoming: _Edges
    outgoing: _Edges


def stationary(matrix: csr_array) -> np.ndarray:
    """The stationary distribution of an irreducible chain."""
    size = matrix.shape[0]
    rounds, core, edges = _reduce(matrix, keep=0)
    log_weight = np.full(size, -np.inf)
    if core.size == 1:
        log_weight[core] = 0.0
    else:
        jumps, log_leaving = _jump_chain(edges, core, size)
        with np.errstate(divide="ignore"):
            log_weight[core] = np.log(_visits_per_cycle(jumps)) - log_leaving
    for removed in reversed(rounds):
        source, target, log_rate = removed.incoming
        np.logaddexp.at(log_weight, target, log_weight[source] + log_rate)
    weight = np.exp(log_weight - log_weight.max())
    return weight / weight.sum()


def steps_to_last_state(matrix: csr_array) -> np.ndarray:
    """Expected steps to the last state, which has no moves and which all others reach."""
    size = matrix.shape[0]
    rounds, core, edges = _reduce(matrix, keep=size - 1)
    log_cost = np.zeros(size)
    for removed in rounds:
        source, target, log_rate = removed.incoming
        np.logaddexp.at(log_cost, source, log_rate + log_cost[target])
    log_time = np.full(size, -np.inf)
    if core.size > 1:
        jumps, log_leaving = _jump_chain(edges, core, size)
        log_stay = log_cost[core[:-1]] - log_leaving[:-1]
        stay = np.exp(log_stay - log_stay.max())
        time = expected_visits(jumps, until=core.size - 1, reward=stay)
        log_time[core[:-1]] = np.log(time) + log_stay.max()
    for removed in reversed(rounds):
        log_time[removed.states] = log_cost[removed.states] - removed.log_leaving
        source, target, log_rate = removed.outgoing
        np.logaddexp.at(log_time, source, log_rate + log_time[target])
    with np.errstate(over="ignore"):
        return np.exp(log_time)


def _visits_per_cycle(jumps: csr_array) -> np.ndarray:
    """Visits to each state between two to a common one. A rare one would lose the digits."""
    guess = np.ones(jumps.shape[0])
    transposed = jumps.T.tocsr()
    for _ in range(100):
        guess = (guess + transposed @ guess) / 2
    anchor = int(guess.argmax())
    for _ in range(4):
        visits = np.insert(expected_visits(jumps, until=anchor), anchor, 1.0)
        if np.abs(visits).max() < 1e3 and visits.min() > -1e-9:
            return np.maximum(visits, 0.0)
        anchor = int(np.nan_to_num(np.abs(visits)).argmax())
    raise ValueError("The chain's stationary probabilities span too many orders of magnitude.")


def _reduce(matrix: csr_array, keep: int) -> tuple[list[_Round], np.ndarray, _Edges]:
    size = matrix.shape[0]
    source, target = (index.astype(np.int64) for index in matrix.tocoo().coords)
    edges = _Edges(source, target, np.log(matrix.data)).where(source != target)
    most_edges = _GROWTH_ALLOWED * edges.source.size + _SMALL_CORE**2
    alive = np.ones(size, dtype=bool)
    tie_break = np.random.default_rng(0)  # in index order, a path would lose one state a round
    rounds: list[_Round] = []
    while (left := int(alive.sum())) > 1 and edges.source.size <= most_edges:
        paths = np.bincount(edges.source, minlength=size) * np.bincount(
            edges.target, minlength=size
        )
        chosen = alive & ((paths <= _MOST_PATHS_THROUGH) | (left <= _SMALL_CORE))
        chosen[keep] = False
        rank = paths * (1 + tie_break.random(size))
        rivals = edges.where(chosen[edges.source] & chosen[edges.target])
        source_wins = rank[rivals.source] < rank[rivals.target]
        chosen[np.where(source_wins, rivals.target, rivals.source)] = False
        too_few = left > _SMALL_CORE and chosen.sum() < left / 100
        if too_few or paths[chosen].sum() > 4 * most_edges:
            break
        removed, edges = _remove(edges, chosen)
        rounds.append(removed)
        alive &= ~chosen
    return rounds, np.flatnonzero(alive), edges


def _remove(edges: _Edges, chosen: np.ndarray) -> tuple[_Round, _Edges]:
    """Replace every path through a chosen state by an edge. No two chosen states are adjacent."""
    size = chosen.size
    incoming, outgoing = edges.where(chosen[edges.target]), edges.where(chosen[edges.source])
    log_leaving = _log_leaving(outgoing, size)
    outgoing = outgoing._replace(log_rate=outgoing.log_rate - log_leaving[outgoing.source])

    exits = np.bincount(outgoing.source, minlength=size)
    count = exits[incoming.target]
    first_exit = (np.cumsum(exits) - exits)[incoming.target]
    into = np.repeat(np.arange(count.size), count)
    out_of = np.arange(into.size) + (first_exit - (np.cumsum(count) - count))[into]
    through = _Edges(
        incoming.source[into],
        outgoing.target[out_of],
        incoming.log_rate[into] + outgoing.log_rate[out_of],
    )
    untouched = edges.where(~chosen[edges.source] & ~chosen[edges.target])
    joined = _Edges(*map(np.append, untouched, through.where(through.source != through.target)))

    incoming = incoming._replace(log_rate=incoming.log_rate - log_leaving[incoming.target])
    removed = _Round(np.flatnonzero(chosen), log_leaving[chosen], incoming, outgoing)
    return removed, _merge_parallel(joined, size)


def _merge_parallel(edges: _Edges, size: int) -> _Edges:
    key = edges.source * size + edges.target
    order = np.argsort(key, kind="stable")
    starts = np.flatnonzero(np.diff(key[order], prepend=-1))
    log_rate = np.logaddexp.reduceat(edges.log_rate[order], starts)
    return edges.where(order[starts])._replace(log_rate=log_rate)


def _log_leaving(edges: _Edges, size: int) -> np.ndarray:
    total = np.full(size, -np.inf)
    np.logaddexp.at(total, edges.source, edges.log_rate)
    return total


def _jump_chain(edges: _Edges, core: np.ndarray, size: int) -> tuple[csr_array, np.ndarray]:
    """Where the core's states go when they move, and the log of the rate at which they do."""
    log_leaving = _log_leaving(edges, size)
    place = np.zeros(size, dtype=np.int32)
    place[core] = np.arange(core.size)
    chance = np.exp(edges.log_rate - log_leaving[edges.source])
    places = place[edges.source], place[edges.target]
    return csr_array((chance, places), shape=(core.size, core.size)), log_leaving[core]
