"""Markov chains on a finite set of states."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from numbers import Number
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from ppl.common.arguments import whole_number
from ppl.common.arrays import read_labelled
from ppl.common.labels import is_row_numbers, mention
from ppl.common.seeds import RandomSeed, generator
from ppl.markov import diagram, evolution, inputs, reduction
from ppl.markov.structure import Structure, search
from ppl.native import Library

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_PATH_BYTES = 2**33

_KERNELS = Library("ppl.markov.kernel")
_BLOCK = 2**22  # steps between chances for Ctrl-C


class MarkovChain:
    """A finite Markov chain: `P[i, j]` is the probability of moving from state i to state j.

    `P` is a nested list, an array, a DataFrame or a SciPy sparse matrix. `states` labels its rows
    (by default 0, 1, ...). Methods take labels, and return vectors in the order of `states`.

    >>> weather = MarkovChain([[0.9, 0.1], [0.5, 0.5]], states=["sun", "rain"])
    >>> weather.stationary().round(3)
    array([0.833, 0.167])
    """

    def __init__(self, P: Any, states: Iterable[Hashable] | None = None) -> None:
        self._matrix, self._states = inputs.read_chain(P, states)
        self._sparse = sparse.issparse(P)
        self._index = {state: i for i, state in enumerate(self._states)}

    @classmethod
    def fit(
        cls, sequence: Any, states: Iterable[Hashable] | None = None, pseudocount: float = 0.0
    ) -> MarkovChain:
        """The maximum-likelihood chain for one observed `sequence` of labels.

        `states` are by default the sorted labels. Moves into and out of a gap (None, NaN) are not
        counted. `pseudocount` is added to every count: the posterior mean under Dirichlet rows.
        Without it, a state with no move out of it gets the frequencies of all arrivals as its row.
        """
        return cls(*inputs.estimate(sequence, states, pseudocount))

    def __repr__(self) -> str:
        return f"<MarkovChain on {len(self._states):,} states: {mention(self._states)}>"

    @cached_property
    def P(self) -> Any:
        """The transition matrix, read-only; sparse if it was given so."""
        matrix = self._matrix.copy() if self._sparse else self._matrix.toarray()
        (matrix.data if self._sparse else matrix).flags.writeable = False
        return matrix

    @property
    def states(self) -> list[Hashable]:
        """The labels, in the order of the rows."""
        return list(self._states)

    @property
    def is_irreducible(self) -> bool:
        """Whether every state can reach every other."""
        return self._structure.closed.size == 1

    @cached_property
    def period(self) -> int:
        """The period; for a reducible chain, the least common multiple over its closed classes."""
        return self._structure.period()

    @property
    def is_ergodic(self) -> bool:
        """Whether the chain is irreducible and aperiodic."""
        return self.is_irreducible and self.period == 1

    @cached_property
    def is_reversible(self) -> bool:
        """Whether detailed balance holds, under every stationary distribution."""
        return self._structure.is_reversible()

    def communicating_classes(self) -> list[list[Hashable]]:
        """The groups of states that can reach one another."""
        return [[self._states[i] for i in members] for members in self._structure.members()]

    def closed_classes(self) -> list[list[Hashable]]:
        """The communicating classes that the chain never leaves. Other states are transient."""
        classes = zip(self.communicating_classes(), self._structure.closed, strict=True)
        return [members for members, closed in classes if closed]

    def simulate(
        self, n: int, start: Hashable = None, random_seed: RandomSeed = None
    ) -> np.ndarray:
        """A path of `n` states that begins with `start`, by default one drawn uniformly.

        Without a `random_seed`, it follows `np.random.seed`.
        """
        n = whole_number("n", n)
        if n * (8 + self._labels.itemsize) > MAX_PATH_BYTES:
            raise ValueError(
                f"A path of n={n:,} states needs more than {MAX_PATH_BYTES >> 30} GiB. "
                "Simulate it in parts, each starting where the last ended."
            )
        rng = generator(random_seed)
        path = np.empty(n, dtype=np.int64)
        path[:1] = rng.integers(len(self._states)) if start is None else self._find(start, "start")
        words = np.random.SFC64(rng.integers(2**63, size=4)).state["state"]["state"]
        for first in range(0, n - 1, _BLOCK):
            block = path[first : first + _BLOCK + 1]
            _KERNELS.function("walk")(*self._tables, words, block.size, block)
        return self._labels[path]

    def distribution(self, initial: Any, steps: int) -> np.ndarray:
        """The probability of each state after `steps` steps.

        `initial` is a state, a vector of probabilities, or a dict or Series of them by state.
        """
        steps = whole_number("steps", steps)
        return evolution.after(self._matrix, self._weights(initial, "initial"), steps, self.period)

    def stationary(self) -> np.ndarray:
        """The distribution that a step leaves unchanged. ValueError if there are several."""
        return self._stationary.copy()

    def hitting_times(self, target: Any) -> np.ndarray:
        """The expected number of steps from each state to `target`, a state or a list of them.

        It is 0 at a target, and infinite where the chain may never arrive.
        """
        several = not self._is_state(target) and isinstance(target, Iterable)
        targets = target if several and not isinstance(target, str) else [target]
        goals = np.array([self._find(state, "target") for state in targets], dtype=np.int64)
        if goals.size == 0:
            raise ValueError("target must hold at least one state.")

        size = len(self._states)
        moving = ~np.isin(self._structure.source, goals)
        backwards = self._structure.target[moving], self._structure.source[moving]
        stranded = np.flatnonzero(search(*backwards, goals, size) < 0)
        certain = search(*backwards, stranded, size) < 0
        certain[goals] = False
        times = np.full(size, np.inf)
        times[goals] = 0.0
        if certain.any():
            rows = self._matrix[certain]
            arrival = sparse.csr_array(rows[:, np.unique(goals)].sum(axis=1)[:, None])
            stopped = sparse.hstack([rows[:, certain], arrival], format="csr")
            stopped.resize(rows.shape[0] + 1, rows.shape[0] + 1)
            times[certain] = reduction.steps_to_last_state(stopped)[:-1]
        return times

    def mixing_time(self, epsilon: float = 0.25, start: Any = None) -> int:
        """The fewest steps to come within total variation `epsilon` of the stationary distribution.

        This is from the worst start, unless `start` gives a state or a distribution.
        """
        if not 1e-12 <= epsilon < 1:
            raise ValueError(f"epsilon must be at least 1e-12 and below 1, but is {epsilon!r}.")
        weights = None if start is None else self._weights(start, "start")
        limit = self._stationary
        if self.period > 1:
            raise ValueError(
                f"The chain has period {self.period}, so it never settles and has no mixing time. "
                "The lazy chain, (P + I) / 2, has the same stationary distribution and does."
            )
        return evolution.mixing_time(self._matrix, limit, epsilon, weights)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the states and transitions on `ax`; past 12 states, an image of the matrix."""
        return diagram.draw(self._matrix, self._states, ax)

    @cached_property
    def _structure(self) -> Structure:
        return Structure(self._matrix)

    @cached_property
    def _labels(self) -> np.ndarray:
        return inputs.label_array(self._states)

    @cached_property
    def _tables(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows, cumulative = self._matrix.indptr.astype(np.int64), self._matrix.data.copy()
        _KERNELS.function("accumulate")(len(self._states), rows, cumulative)
        return rows, self._matrix.indices.astype(np.int64), cumulative

    @cached_property
    def _stationary(self) -> np.ndarray:
        structure = self._structure
        if structure.closed.sum() > 1:
            firsts = [self._states[i] for i in structure.first[structure.closed]]
            raise ValueError(
                f"The chain is reducible, with {len(firsts):,} closed classes (those of states "
                f"{mention(firsts)}), so its stationary distribution is not unique: each "
                "closed class has its own. closed_classes() lists them."
            )
        recurrent = structure.closed[structure.class_of]
        weights = np.zeros(recurrent.size)
        weights[recurrent] = reduction.stationary(self._matrix[recurrent][:, recurrent])
        return weights

    def _is_state(self, value: Any) -> bool:
        try:
            return value in self._index
        except TypeError:
            return False

    def _find(self, state: Any, argument: str) -> int:
        if not self._is_state(state):
            raise ValueError(
                f"{argument} {state!r} is not one of the states ({mention(self._states)})."
            )
        return self._index[state]

    def _are_row_numbers(self, labels: Any) -> bool:
        """Whether it is what is left of pandas' default index, while states are no numbers."""
        return is_row_numbers(labels) and not any(isinstance(x, Number) for x in self._states)

    def _weights(self, given: Any, argument: str) -> np.ndarray:
        weights = np.zeros(len(self._states))
        if isinstance(given, Mapping):
            for state, weight in given.items():
                weights[self._find(state, argument)] += weight
        elif self._is_state(given) or np.ndim(given) == 0:
            weights[self._find(given, argument)] = 1.0
        else:
            values, labels, _ = read_labelled(argument, given)
            if values.ndim == 1 and labels[0] is not None and not self._are_row_numbers(labels[0]):
                np.add.at(weights, [self._find(state, argument) for state in labels[0]], values)
            elif hasattr(given, "iloc") and all(map(self._is_state, given.index)):
                weights[[self._index[state] for state in given.index]] = values
            elif values.shape == weights.shape:
                weights[:] = values
            else:
                raise ValueError(
                    f"{argument} must be a state or {weights.size} probabilities, "
                    f"but has shape {values.shape}."
                )
        if not (weights.min() >= 0 and abs(weights.sum() - 1) <= inputs.TOLERANCE):
            raise ValueError(
                f"{argument} must hold probabilities that sum to 1, but they sum to "
                f"{weights.sum():.8g} and the least is {weights.min():.8g}."
            )
        return weights / weights.sum()
