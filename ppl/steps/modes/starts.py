"""Points to climb from: stratified draws of the prior, and places that the graph itself names."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ppl.graph import Expr, Placeholder, constant_value, evaluate, ops, stabilise
from ppl.model import Joint
from ppl.model.joint.batches import evaluate_one
from ppl.model.joint.resolver import cut_loose
from ppl.model.joint.terms import Parameter
from ppl.steps.modes.screen import VIEWS

WIDTHS = np.array([1.0, 3.0, 10.0, 30.0])  # of the scatter round the default start
REACH = 12.0  # from the default start, on a logarithmic scale: vague priors go far beyond
POOL = 8  # draws of the prior for each stratum
MOST_LANDMARKS = 64  # for one element
_LANDMARK_VALUES = 100_000


def _strata(rng: np.random.Generator, count: int, size: int) -> np.ndarray:
    """A Latin hypercube on the unit cube."""
    return (rng.random((count, size)).argsort(axis=0) + rng.random((count, size))) / count


def scattered(joint: Joint, rng: np.random.Generator, count: int) -> np.ndarray:
    """States round the default start, at several distances."""
    states = np.tile(joint.start_state(), (count, 1))
    for x in joint.parameters:
        states[:, joint.layout[x.leaf.name].slice] += _scatter(x, rng, count)
    return states


def _scatter(x: Parameter, rng: np.random.Generator, count: int) -> np.ndarray:
    widths = WIDTHS[np.arange(count) % len(WIDTHS), None] ** (1.0 if x.transform is None else 0.5)
    return widths * (2 * _strata(rng, count, x.leaf.size) - 1)


def loosened(joint: Joint) -> np.ndarray:
    """The default start with large scales. There data that conflict with a prior pass for noise."""
    states = np.tile(joint.start_state(), (2, 1))
    for x in joint.parameters:
        if x.natural.op is ops.exp:
            states[:, joint.layout[x.leaf.name].slice] += [[5.0], [10.0]]
    return states


def from_prior(
    joint: Joint, rng: np.random.Generator, count: int, wanted: Sequence[Expr] | None = None
) -> np.ndarray:
    """States from the prior. A variable that has no draws, such as a Flat one, is scattered.

    With `wanted`, only those leaves, end to end; the others stay at the default start.
    """
    values: dict[Expr, np.ndarray] = {}
    defaults, members = joint.layout.split(joint.start_state()), set(wanted or ())
    for x in joint.parameters:
        default = defaults[x.leaf.name].reshape(1, -1)
        rows = np.broadcast_to(default, (count, default.size))
        if (wanted is None or x.leaf in members) and not x.variable.is_discrete:
            rows = rows + _scatter(x, rng, count)
            with contextlib.suppress(ValueError, NotImplementedError, OverflowError):
                with np.errstate(all="ignore"):
                    drawn = _draw(joint, x, rng, count, values)
                if x.transform is not None:
                    drawn = drawn.clip(default - REACH, default + REACH)
                rows = np.where(np.isfinite(drawn), drawn, rows)
        values[x.leaf] = rows.reshape(count, *x.leaf.shape).astype(x.leaf.dtype, copy=False)
    order = [joint.values[slot.name] for slot in joint.layout] if wanted is None else wanted
    return np.hstack([values[leaf].reshape(count, leaf.size) for leaf in order], dtype=float)


def _draw(
    joint: Joint, x: Parameter, rng: np.random.Generator, count: int, values: dict[Expr, np.ndarray]
) -> np.ndarray:
    if x.distribution.takes_named_values or x.gaps is not None:
        raise NotImplementedError
    distribution, arguments = cut_loose(x.distribution, joint.resolve(x.distribution.inputs))
    given: dict[Expr, np.ndarray] = {
        leaf: _evaluated(value, values, count) for leaf, value in arguments.items()
    }
    is_stratified = not given and x.leaf.size <= POOL and not distribution.event_ndim
    natural = distribution.draw_batch(
        rng, count * (POOL if is_stratified else 1), given, distribution.shape
    ).reshape(-1, x.natural.size)
    if is_stratified:
        ranks = (_strata(rng, count, x.natural.size) * len(natural)).astype(int)
        natural = np.take_along_axis(np.sort(natural, axis=0), ranks, axis=0)
    return _unconstrained(joint, x, natural.reshape(count, *x.natural.shape), values)


def _unconstrained(
    joint: Joint, x: Parameter, natural: np.ndarray, values: dict[Expr, np.ndarray]
) -> np.ndarray:
    if x.transform is not None:
        if getattr(x.transform, "sorts", False):
            natural = np.sort(natural, axis=-1)
        stub = Placeholder("natural", x.natural.shape, x.natural.dtype)
        (free,) = joint.resolve([x.transform.forward(stub)])
        natural = _evaluated(free, {**values, stub: natural}, len(natural))
    return natural.reshape(len(natural), -1)


def _evaluated(output: Expr, values: dict[Expr, np.ndarray], count: int) -> np.ndarray:
    return evaluate_one(stabilise([output])[0], values, (count,))


def at_landmarks(
    joint: Joint, nodes: Sequence[Expr], states: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Some of `states`, with each element moved to a number that the density subtracts from it.

    Those are the centres of a mixture's components, or the data under a heavy-tailed likelihood.
    A narrow mode there may have a basin that no draw of the prior would hit.
    """
    found = _landmarks(joint, nodes)
    longest = max((len(marks) for own in found.values() for marks in own.values()), default=0)
    if longest < 2:
        return states[:0]
    states = states[: 2 * longest].copy()
    values = joint.split(states)
    for x, own in found.items():
        with np.errstate(all="ignore"):
            natural = _evaluated(x.natural, values, len(states)).reshape(len(states), -1).copy()
            for element, marks in own.items():
                # Counted from the last, so that one component's coordinates stay together.
                picks = np.r_[marks[::-1], rng.choice(marks, len(states))]
                natural[:, element] = picks[: len(states)]
            free = _unconstrained(joint, x, natural.reshape(-1, *x.natural.shape), values)
        place = joint.layout[x.leaf.name].slice
        states[:, place] = np.where(np.isfinite(free), free, states[:, place])
    return states


def _landmarks(joint: Joint, nodes: Sequence[Expr]) -> dict[Parameter, dict[int, list[float]]]:
    """For each variable and element, the numbers that it is compared with, in the graph's order."""
    owners = {x.natural: x for x in joint.parameters if not x.variable.is_discrete}
    found: dict[Parameter, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for node in nodes:
        if node in owners:
            continue
        if node.op in VIEWS and node.inputs[0] in owners:
            if all(constant_value(index) is not None for index in node.inputs[1:]):
                owners[node] = owners[node.inputs[0]]
        elif node.op in (ops.subtract, ops.add) and node.size <= _LANDMARK_VALUES:
            for view, other in (node.inputs, node.inputs[::-1]):
                if view in owners and (value := constant_value(other)) is not None:
                    x = owners[view]
                    numbered = np.arange(float(x.natural.size)).reshape(x.natural.shape)
                    (elements,) = evaluate([view], {x.natural: numbered})
                    pairs = np.broadcast_arrays(elements, value * (-1.0) ** (node.op is ops.add))
                    elements, marks = map(np.ravel, pairs)
                    for element in np.unique(elements):
                        own = marks[elements == element]
                        found[x][int(element)] += own[:: 1 + len(own) // MOST_LANDMARKS].tolist()
    return found
