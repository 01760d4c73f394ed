"""Communicating classes, period and reversibility, from a chain's transition graph."""

from __future__ import annotations

import math

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components


class Structure:
    """The communicating classes of a transition matrix that stores no zeros."""

    def __init__(self, matrix: csr_array) -> None:
        self.matrix = matrix
        self.source, self.target = matrix.tocoo().coords
        count, found = connected_components(matrix, connection="strong")
        self.first = np.sort(np.unique(found, return_index=True)[1])
        renumbered = np.empty(count, dtype=np.int64)
        renumbered[found[self.first]] = np.arange(count)
        self.class_of = renumbered[found]
        self.closed = np.ones(count, dtype=bool)
        leaving = self.class_of[self.source] != self.class_of[self.target]
        self.closed[self.class_of[self.source[leaving]]] = False

    def members(self) -> list[np.ndarray]:
        """The states of each class, in the order of the classes' first states."""
        order = np.argsort(self.class_of, kind="stable")
        return np.split(order, np.cumsum(np.bincount(self.class_of))[:-1])

    def period(self) -> int:
        """The least common multiple of the closed classes' periods."""
        source, target = self._recurrent_edges()
        parent = self._spanning_forest()
        depth = _sum_to_root(parent, (parent != np.arange(parent.size)).astype(np.int64))
        periods = np.zeros(self.closed.size, dtype=np.int64)
        np.gcd.at(periods, self.class_of[source], depth[source] + 1 - depth[target])
        return math.lcm(*np.unique(periods[self.closed]).tolist())

    def is_reversible(self) -> bool:
        """Kolmogorov's criterion, in logarithms so that rare states count like common ones."""
        source, target = self._recurrent_edges()
        forward, backward = self.matrix[source, target], self.matrix[target, source]
        if np.any(backward == 0):
            return False
        log_odds = np.log(forward) - np.log(backward)
        parent = self._spanning_forest()
        in_forest = parent[target] == source
        rise = np.zeros(parent.size)
        rise[target[in_forest]] = log_odds[in_forest]
        log_weight = _sum_to_root(parent, rise)
        gap = log_weight[source] + log_odds - log_weight[target]
        return bool(np.all(np.abs(gap) <= 1e-8 + 1e-14 * np.abs(log_weight[source])))

    def _recurrent_edges(self) -> tuple[np.ndarray, np.ndarray]:
        recurrent = self.closed[self.class_of[self.source]]
        return self.source[recurrent], self.target[recurrent]

    def _spanning_forest(self) -> np.ndarray:
        """Each state's parent in a tree of its closed class; other states are their own."""
        parent = search(self.source, self.target, self.first[self.closed], self.class_of.size)
        return np.where(parent < 0, np.arange(parent.size), parent)


def search(source: np.ndarray, target: np.ndarray, roots: np.ndarray, size: int) -> np.ndarray:
    """Breadth-first parents along the edges: a root is its own, and -1 marks the unreachable."""
    # One extra node leads to all the roots, so that a single search does.
    edges = np.append(source, np.full(roots.size, size)), np.append(target, roots)
    graph = csr_array((np.ones(edges[0].size), edges), shape=(size + 1, size + 1))
    parent = np.maximum(breadth_first_order(graph, size)[1][:size], -1)
    parent[roots] = roots
    return parent


def _sum_to_root(parent: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Sum the values on each node's path to its root, whose own is zero, by path doubling."""
    while not np.array_equal(parent, parent[parent]):
        values, parent = values + values[parent], parent[parent]
    return values
