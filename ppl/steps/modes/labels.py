"""Exchangeable labels: finding that a mixture has them, and putting a point in one labelling."""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl.compiler import Function
from ppl.graph import Expr, Placeholder, as_expr, leaves, ops, stabilise, substitute
from ppl.graph.loop import joined
from ppl.model import Joint
from ppl.model.joint.batches import evaluate_draws, evaluate_one
from ppl.model.joint.terms import Parameter
from ppl.steps.modes.screen import moving_nodes
from ppl.steps.modes.search import Search
from ppl.steps.sweep.blocks import compile_on_state
from ppl.structure.repair import Target

MOST_LABELS = 30
MOST_TRIALS = 64
MOST_SWAPPED = 8  # labels, whose orders are searched when they are not exchangeable
ORDERS = 24  # in which a symmetry is tested


class Labelled(NamedTuple):
    """One variable with labels along `axes`, or a variable for each label.

    One variable without axes is the log-odds of the first of two labels.
    """

    names: tuple[str, ...]
    axes: tuple[int, ...] = ()


class Labelling(NamedTuple):
    """The labels of `parts`, ordered so that the elements `key` of the step's vector increase."""

    parts: tuple[Labelled, ...]
    key: tuple[int, ...]

    def expression(self, joint: Joint, vars: Any) -> tuple[Placeholder, Expr]:
        """A point, and that point relabelled and followed by whether it was in order."""
        x = _point(joint, vars)
        key = ops.take(x, as_expr(np.array(self.key)))
        in_order = as_expr(np.all(key[1:] >= key[:-1])).astype(float).reshape(1)
        order: Any = np.argsort(key)
        return x, joined([_permuted(joint, vars, x, self.parts, order), in_order])

    def compile(self, joint: Joint, vars: Any, backend: str) -> Function:
        x, out = self.expression(joint, vars)
        return compile_on_state(joint, [x], [out], backend)

    def apply(self, joint: Joint, vars: Any, points: np.ndarray) -> np.ndarray:
        x, out = self.expression(joint, vars)
        return _at(out, {x: points})[:, :-1]


def find_labelling(
    joint: Joint,
    vars: Any,
    target: Target,
    search: Search,
    points: np.ndarray,
    scale: np.ndarray,
    elsewhere: Sequence[Search] = (),
) -> Labelling | None:
    """The labels of a mixture's components, if no order of them changes the density.

    That is tested round the first of `points`, which is a top, and at the others. The
    searches `elsewhere` have other values of the variables that another step moves.
    """
    merges, labels = _merges(target), [x for x in target.draws.values() if x.dtype.kind != "f"]
    if not merges and not labels:
        return None
    parameters, top, rng = _parameters(joint, vars), points[0], np.random.default_rng(0)
    widths = np.vstack([scale] * ORDERS + [np.maximum(3 * scale, 0.5)] * ORDERS)
    points = np.vstack([top + widths * rng.normal(size=widths.shape), points])
    heights = search.evaluate(points)[0]
    if not np.isfinite(heights).any():
        return None

    def is_symmetry(parts: Sequence[Labelled], orders: np.ndarray) -> bool:
        moved = _reordered(joint, vars, parts, points[: len(orders)], orders)
        return np.allclose(search.evaluate(moved)[0], heights[: len(orders)], 1e-10, 1e-6) and all(
            np.allclose(x.evaluate(moved[:2])[0], x.evaluate(points[:2])[0], 1e-10, 1e-6)
            for x in elsewhere
        )

    for count in _counts(parameters, MOST_LABELS):
        # A swap and a rotation generate every order, but a constraint may show in few of them.
        orders = rng.permuted(np.tile(np.arange(count), (len(points), 1)), axis=1)
        orders[::3], orders[1::3] = np.roll(np.arange(count), 1), np.r_[1, 0, 2:count]
        for parts in itertools.islice(_candidates(parameters, count), MOST_TRIALS):
            if not any(map(len, _keys(joint, vars, parameters, parts))):
                continue
            if not (is_symmetry(parts, orders[:2]) and is_symmetry(parts, orders)):
                continue
            pair = np.vstack([points[0], _reordered(joint, vars, parts, points[:1], orders[:1])])
            mixed = _mixed(joint, vars, target, merges, [x for x in labels if x.size > count], pair)
            for part in parts:  # a variable may be exchangeable on its own account
                rest = tuple(other for other in parts if other != part)
                if mixed.isdisjoint(part.names) and is_symmetry(rest, orders):
                    parts = rest
            own = [part for part in parts if mixed.issuperset(part.names)]
            if keys := list(_keys(joint, vars, parameters, own)):
                gaps = [np.diff(np.sort(top[key])).min() / scale[key].mean() for key in keys]
                # The first that tells the labels well apart, as users declare locations early.
                best = int(np.argmax(np.array(gaps) >= 0.5 * max(gaps)))
                return Labelling(parts, tuple(keys[best].tolist()))
    return None


def swaps(joint: Joint, vars: Any) -> list[Callable[[np.ndarray], np.ndarray]]:
    """Functions that swap two neighbours among what may be labels, in rows of points."""
    parameters, found = _parameters(joint, vars), []
    for count in _counts(parameters, MOST_SWAPPED):
        for parts in filter(None, itertools.islice(_candidates(parameters, count), 2)):
            for i in range(count - 1):
                order = np.r_[:i, i + 1, i, i + 2 : count]
                found.append(functools.partial(_reordered, joint, vars, parts, orders=order))
    return found  # type: ignore[return-value]


def _parameters(joint: Joint, vars: Any) -> list[Parameter]:
    return [x for x in joint.parameters if x.leaf.name in {v.value_name for v in vars}]


def _counts(parameters: Sequence[Parameter], most: int) -> list[int]:
    sizes = {int(n) for p in parameters for n in p.natural.shape} | {*map(len, _alike(parameters))}
    return sorted((n for n in sizes if 2 <= n <= most), reverse=True)


def _merges(target: Target) -> list[Expr]:
    """Where several rows may each sum over components: a stable log-sum-exp takes a maximum."""
    nodes = [x for x in moving_nodes(target.logps) if x.size > 1]
    logged = [x.inputs[0] for x in nodes if x.op is ops.log]
    sums = [x for x in logged if x.op in (ops.add, ops.sum_, ops.matmul)]
    return sums + [x for x in nodes if x.op in (ops.maximum, ops.max_)]


def _mixed(
    joint: Joint,
    vars: Any,
    target: Target,
    merges: Sequence[Expr],
    labels: Sequence[Expr],
    pair: np.ndarray,
) -> set[str]:
    """The variables of the components that change places between a pair of points.

    Their terms change and the sum does not, or the `labels` that are drawn afterwards change.
    """
    states = np.tile(joint.start_state(), (2, 1))
    states[:, joint.layout.indices(vars)] = pair
    values = joint.split(states)
    values |= {x: np.full((2, *x.shape), 0.5) for x in target.noise}
    nodes = list({*merges, *labels, *(x for merge in merges for x in merge.inputs)})
    with np.errstate(all="ignore"):
        found = evaluate_draws({str(i): x for i, x in enumerate(nodes)}, values, (2,))
    changed = {
        node
        for node, (before, after) in zip(nodes, found.values(), strict=True)
        if not np.allclose(before, after, 1e-8, 0.0, equal_nan=True)
    }
    mixing = [x for x in merges if x not in changed and changed.intersection(x.inputs)]
    return {leaf.name for leaf in leaves([*mixing, *changed.intersection(labels)])}


def _reordered(
    joint: Joint, vars: Any, parts: Sequence[Labelled], points: np.ndarray, orders: np.ndarray
) -> np.ndarray:
    """Each point with its labels in the same row of `orders`, or all in one order."""
    x, order = _point(joint, vars), Placeholder("order", orders.shape[-1:], orders.dtype)
    given = {x: points, order: np.broadcast_to(orders, (len(points), order.size))}
    return _at(_permuted(joint, vars, x, parts, order), given)


def _alike(parameters: Sequence[Parameter]) -> list[tuple[str, ...]]:
    """Groups of variables with one family and shape, and then with the same parameters too."""
    groups: dict[Any, list[str]] = defaultdict(list)
    for x in parameters:
        kind = type(x.distribution), x.leaf.shape
        groups[kind].append(x.leaf.name)
        groups[kind, *x.distribution.inputs].append(x.leaf.name)
    return list(dict.fromkeys(map(tuple, groups.values())))


def _candidates(parameters: Sequence[Parameter], count: int) -> Iterator[tuple[Labelled, ...]]:
    """Sets of variables that might carry `count` labels, the largest first."""
    choices: list[list[Labelled | None]] = []
    for x in parameters:
        name, axes = (x.leaf.name,), [i for i, n in enumerate(x.natural.shape) if n == count]
        if _is_elementwise(x) or leaves([x.natural]) == [x.leaf]:
            ways = [(axis,) for axis in axes] + [tuple(axes)] * (len(axes) > 1)
            choices += [[*(Labelled(name, way) for way in ways), None]] if ways else []
        is_bounded = x.transform is not None and x.distribution.support.upper is not None
        if count == 2 and x.leaf.size == 1 and is_bounded:
            choices.append([Labelled(name), None])
    choices += [[Labelled(names), None] for names in _alike(parameters) if len(names) == count]
    for chosen in itertools.islice(itertools.product(*choices), 16 * MOST_TRIALS):
        parts = tuple(filter(None, chosen))
        names = [name for part in parts for name in part.names]
        if len(set(names)) == len(names):
            yield parts


def _is_elementwise(x: Parameter) -> bool:
    return x.transform is None or not x.transform.event_ndim


def _keys(
    joint: Joint, vars: Any, parameters: Sequence[Parameter], parts: Sequence[Labelled]
) -> Iterator[np.ndarray]:
    """The ways to pick one element for each label, as places in the step's vector."""
    indices = joint.layout.indices(vars)
    elementwise = {x.leaf.name for x in parameters if _is_elementwise(x)}
    for names, axes in parts:
        slots = [joint.layout[name] for name in names]
        places = [np.searchsorted(indices, x.indices).reshape(x.shape) for x in slots]
        if len(names) > 1:
            yield from np.reshape(places, (len(names), -1)).T
        elif len(axes) == 1 and names[0] in elementwise:
            yield from np.moveaxis(places[0], axes[0], -1).reshape(-1, slots[0].shape[axes[0]])


def _point(joint: Joint, vars: Any) -> Placeholder:
    return Placeholder("point", (len(joint.layout.indices(vars)),), np.dtype(float))


def _permuted(joint: Joint, vars: Any, x: Expr, parts: Sequence[Labelled], order: Expr) -> Expr:
    values: dict[str, Any] = {}
    start, parameters = 0, {p.leaf.name: p for p in joint.parameters}
    for slot in joint.layout.select(vars):
        values[slot.name] = x[start : start + slot.size].reshape(slot.shape)
        start += slot.size
    for names, axes in parts:
        own, value = parameters[names[0]], values[names[0]]
        if len(names) > 1:
            stacked = np.stack([values[name] for name in names])[order]
            values |= {name: stacked[i] for i, name in enumerate(names)}
        elif not axes:
            values[names[0]] = ops.where(order[0] > 0, -value, value)
        else:
            transform = None if _is_elementwise(own) else own.transform
            if transform is not None:
                (value,) = substitute([own.natural], {own.leaf: value})
            for axis in axes:
                value = np.take(value, order, axis=axis)
            if transform is not None:
                (value,) = joint.resolve([transform.forward(value)])
            values[names[0]] = value
    return joined(list(values.values()))


def _at(out: Expr, given: dict[Placeholder, np.ndarray]) -> np.ndarray:
    rows = len(next(iter(given.values())))
    with np.errstate(all="ignore"):
        return evaluate_one(stabilise([out])[0], given, (rows,))
