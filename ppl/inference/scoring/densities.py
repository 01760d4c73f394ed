"""The predictive density of held-out rows: a mean over a refit's draws, with its error.

That mean is noisy where a row has a latent value of its own, such as the effect of a new group,
because few draws of it land near the observation. Then one element of the state is integrated out
for each row. Each draw stands for a lattice of values of that element, which passes through the
draw and is dense near the observation. Their mean, weighted by the refit's density, is a
conditional expectation: it has no bias whatever the lattice, and converges like a quadrature.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ppl.compiler import Function, compile_function
from ppl.compiler.batches import evaluate_rows
from ppl.graph import Expr, leaves, ops, stabilise
from ppl.graph.analysis.dependence import dependence
from ppl.graph.analysis.separable import separate
from ppl.model import Joint
from ppl.model.joint.joint import finite_support
from ppl.model.joint.layout import Slot

BATCHES = 32  # of successive draws, whose spread gives the Monte Carlo error
# Errors of a log density: of one row, of the sum over the root of the rows, and one not worth work.
NOISY_ROW, NOISY_SUM, NEGLIGIBLE = 0.1, 0.025, 0.004
POINTS, REACH, NEWTON_STEPS = 32, 8.0, 12  # the reach is in posterior standard deviations
PROBED_DRAWS, FEWEST_DRAWS, MOST_BLOCKS = 16, 256, 5000
BUDGET, ROW_COST = 4e9, 100  # in the units of `Function.cost`
_MOST_VALUES = 2**17  # at once, so that they stay in the cache


class Estimate:
    """From the log of each row's mean density in each batch."""

    def __init__(self, batches: np.ndarray) -> None:
        self.batches = batches
        self.logs = _log_mean_exp(batches[None])[0]
        with np.errstate(invalid="ignore"):
            ratios = np.exp(batches - self.logs)
        self.errors = np.nan_to_num(ratios.std(axis=0) / math.sqrt(len(ratios) - 1), nan=1.0)
        self.error_of_sum = float(np.nansum(ratios, axis=1).std() / math.sqrt(len(ratios) - 1))

    @classmethod
    def of(
        cls, logps: Callable[[np.ndarray], np.ndarray], states: np.ndarray, rows: int
    ) -> Estimate:
        count = min(BATCHES, len(states))
        batches = states[: len(states) // count * count].reshape(count, -1, states.shape[1])
        step, found = max(1, _MOST_VALUES // (batches.shape[1] * max(rows, states.shape[1]))), []
        for part in (batches[i : i + step] for i in range(0, count, step)):
            flat = logps(part.reshape(-1, states.shape[1]))
            found.append(_log_mean_exp(flat.reshape(len(part), -1, rows)))
        return cls(np.concatenate(found))


def _log_mean_exp(values: np.ndarray) -> np.ndarray:
    """Along the second axis. NaN is a density of zero."""
    if np.isnan(peak := values.max(axis=1)).any():
        return _log_mean_exp(_possible(values))
    peak[np.isinf(peak)] = 0.0
    # Single precision is several times as fast, and far finer than the Monte Carlo error.
    with np.errstate(divide="ignore", over="ignore"):
        shifted = np.subtract(values, peak[:, None], out=np.empty(values.shape, np.float32))
        return np.log(np.exp(shifted, out=shifted).mean(axis=1), dtype=float) + peak


def _possible(logps: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(logps), -np.inf, logps)


def noisy_rows(estimate: Estimate) -> np.ndarray:
    errors = estimate.errors
    is_noisy = estimate.error_of_sum > NOISY_SUM * math.sqrt(len(errors))
    return np.flatnonzero(errors > (NEGLIGIBLE if is_noisy else NOISY_ROW))


def integrated(
    plain: Estimate, joint: Joint, scores: Expr, picks: np.ndarray, states: np.ndarray
) -> Estimate:
    """`plain`, which is of the rows `picks` of `scores`, improved where it is noisy."""
    noisy, spread = noisy_rows(plain), states.std(axis=0)
    probes, batches = _thinned(states, PROBED_DRAWS), plain.batches.copy()
    blocks, best, owners = [], np.zeros(len(noisy)), np.full(len(noisy), -1)
    with np.errstate(all="ignore"):
        for number, block in enumerate(_blocks(joint, scores, picks[noisy])):
            influence = block.influence(probes, spread)
            is_better = influence > best
            best[is_better], owners[is_better] = influence[is_better], number
            blocks.append(block if is_better.any() else None)
        used, centres = np.unique(owners[owners >= 0]), states.mean(axis=0)
        for number in used:
            rows, whole = noisy[owners == number], blocks[number]
            assert whole is not None
            block = whole.of_rows(owners == number)
            each = 1.5 * POINTS * (block.function.cost + ROW_COST * len(rows)) * len(used)
            some = _thinned(states, max(FEWEST_DRAWS, int(BUDGET / each)))
            found = Estimate.of(lambda x, b=block: b.densities(x, centres, spread), some, len(rows))  # type: ignore[misc]
            is_better = found.errors < plain.errors[rows]
            batches[:, rows[is_better]] = found.batches[:, is_better]
    return Estimate(batches)


def _thinned(states: np.ndarray, most: int) -> np.ndarray:
    return states[np.linspace(0, len(states) - 1, min(most, len(states))).astype(int)]


class _Block(NamedTuple):
    """Elements of the state that share no term and no row, so that they can move at once."""

    function: Function  # of the state: the rows' log-densities, and then the elements'
    places: np.ndarray  # in the state
    conditionals: np.ndarray  # the outputs with each element's log-density, given the rest
    picks: np.ndarray  # the outputs with the rows
    owners: np.ndarray  # the element that each row reads, or -1
    values: tuple[np.ndarray, int] | None  # if discrete: the lowest, and how many to sum over

    def of_rows(self, chosen: np.ndarray) -> _Block:
        used, owners = np.unique(self.owners[chosen], return_inverse=True)
        values = self.values and (self.values[0][used], self.values[1])
        parts = self.places[used], self.conditionals[used], self.picks[chosen]
        return _Block(self.function, *parts, owners, values)

    def at(self, states: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log-densities of the elements and of the rows, with `z` written into `states`."""
        states[:, self.places] = z
        found = evaluate_rows(self.function, states, np.append(self.conditionals, self.picks))
        found = _possible(found)
        return found[:, : len(self.places)], found[:, len(self.places) :]

    def influence(self, states: np.ndarray, spread: np.ndarray) -> np.ndarray:
        """How far each row's log-density moves over its element's conditional spread."""
        states, z = states.copy(), states[:, self.places]
        step, (logp, rows) = np.ones(len(self.places)), self.at(states, z)
        if self.values is None:
            step = spread[self.places]
            sides = sum(self.at(states, z + sign * step)[0] for sign in (-1, 1))
            step = step / np.sqrt(np.fmax(np.median(2 * logp - sides, axis=0), 1.0))
        total = np.zeros(len(self.picks))
        for sign in -1, 1:
            moved, changed = self.at(states, z + sign * step)
            is_possible = np.isfinite(moved)[:, self.owners]
            total += np.where(is_possible, np.nan_to_num(abs(changed - rows), posinf=1e9), 0).sum(0)
        return np.where(self.owners >= 0, total, 0.0)

    def densities(self, states: np.ndarray, centres: np.ndarray, spread: np.ndarray) -> np.ndarray:
        """Each row's log-density in each draw, with its element integrated out."""
        states, total, weights = states.copy(), np.array(-np.inf), np.array(-np.inf)
        for z, log_volume in self._lattice(states, centres[self.places], spread[self.places]):
            logp, rows = self.at(states, z)
            weights = np.logaddexp(weights, logp + log_volume)
            total = np.logaddexp(total, (logp + log_volume)[:, self.owners] + rows)
        return total - weights[:, self.owners]

    def _lattice(
        self, states: np.ndarray, centre: np.ndarray, spread: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray | float]]:
        """Any point of a draw's lattice would give the same lattice, which makes the mean exact."""
        z = states[:, self.places]
        if self.values is not None:
            lowest, count = self.values
            yield from ((z - (z - lowest) % count + j, 0.0) for j in range(count))
            return
        peak, width = self._peak(states, centre, spread)
        end = np.arcsinh((abs(peak - centre) + REACH * spread) / (2 * width))
        own = np.arcsinh((z - peak) / (2 * width))
        for j in range(POINTS):
            u = np.where(abs(own) < end, (own + end * (1 + 2 * j / POINTS)) % (2 * end) - end, own)
            yield peak + 2 * width * np.sinh(u), np.log(np.cosh(u))

    def _peak(
        self, states: np.ndarray, centre: np.ndarray, spread: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Where an element would be after one of its rows, and how surely, by Newton's method."""
        order, counts = np.argsort(self.owners, kind="stable"), np.bincount(self.owners)

        def height(z: np.ndarray) -> np.ndarray:
            logp, rows = self.at(states, z)
            return logp + np.add.reduceat(rows[:, order], np.cumsum(counts) - counts, 1) / counts

        peak, width = np.tile(centre, (len(states), 1)), np.tile(spread, (len(states), 1))
        for _ in range(NEWTON_STEPS):
            below, here, above = (height(peak + sign * width) for sign in (-1, 0, 1))
            bend = 2 * here - below - above
            is_concave = np.isfinite(bend) & (bend > 0)
            move = np.where(is_concave, (above - below) / (2 * bend), np.sign(above - below))
            move = np.clip(np.nan_to_num(move) * width, -3 * spread, 3 * spread)
            width = np.where(is_concave, np.minimum(width / np.sqrt(bend), spread), width)
            peak = peak + move
            if np.mean(abs(move) < 0.5 * width) > 0.99:
                break
        return peak, width


def _blocks(joint: Joint, scores: Expr, picks: np.ndarray) -> Iterator[_Block]:
    """Those that cover the elements which the rows `picks` read."""
    inputs, read = list(joint.values.values()), set(leaves([scores]))
    # The rows join the terms with no weight, so that the elements of a block share none of them.
    terms = [*joint.stable_terms.values(), ops.where(np.zeros(scores.size, bool), scores, 0.0)]
    whole, left = None, MOST_BLOCKS
    for slot, leaf in zip(joint.layout, inputs, strict=True):
        if leaf not in read or not leaf.size:
            continue
        tables = dependence([scores], leaf)
        table = None if tables is None else tables[0][:, picks] - 1
        elements = np.arange(leaf.size) if table is None else np.unique(table[table >= 0])
        apart = separate(terms, leaf) if len(elements) > 1 and table is not None else None
        if apart is not None and apart.n_colours < leaf.size:
            function = compile_function(inputs, [scores, apart.conditional_logp()])
            colours = apart.colours[elements]
            groups = [elements[colours == colour] for colour in np.unique(colours)]
        else:
            whole = whole or compile_function(inputs, [scores, *stabilise([joint.logp()])])
            function, groups = whole, list(elements[::-1, None])
        for group in groups[: max(left, 1)]:
            owners = np.zeros(len(picks), int)
            if table is not None:
                own = np.where(np.isin(table, group), table, -1).max(axis=0)
                owners = np.where(own >= 0, np.searchsorted(group, own), -1)
            outputs = scores.size + group * (function is not whole)
            values = _values(joint, slot, group)
            yield _Block(function, slot.start + group, outputs, picks, owners, values)
        left -= len(groups)


def _values(joint: Joint, slot: Slot, elements: np.ndarray) -> tuple[np.ndarray, int] | None:
    if not slot.is_discrete:
        return None
    if (support := finite_support(joint, slot.natural_name)) is None:
        return np.zeros(len(elements)), POINTS
    return support[0][elements], int(min(support[1].max(), POINTS))
