"""Exchangeable labels: finding that a mixture has them, and putting a point in one labelling."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl.compiler import Function
from ppl.graph import Expr, Placeholder, as_expr, leaves, ops, stabilise, substitute
from ppl.model import Joint
from ppl.model.joint.batches import evaluate_draws
from ppl.model.joint.terms import Parameter
from ppl.steps.modes.search import Search
from ppl.steps.sweep.blocks import compile_on_state

MOST_LABELS = 30
MOST_TRIALS = 64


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
        return x, _joined([_permuted(joint, vars, x, self.parts, order), in_order])

    def compile(self, joint: Joint, vars: Any, backend: str) -> Function:
        x, out = self.expression(joint, vars)
        return compile_on_state(joint, [x], [out], backend)

    def apply(self, joint: Joint, vars: Any, points: np.ndarray) -> np.ndarray:
        return _at(*self.expression(joint, vars), points)[:, :-1]


def find_labelling(
    joint: Joint, vars: Any, search: Search, top: np.ndarray, scale: np.ndarray
) -> Labelling | None:
    """A permutation of labels that leaves the density as it is, near a top and far from it."""
    parameters = [x for x in joint.parameters if x.leaf.name in {v.value_name for v in vars}]
    noise = np.random.default_rng(0).normal(size=(6, len(top)))
    points = top + noise * np.vstack([scale] * 3 + [np.maximum(3 * scale, 0.5)] * 3)
    heights, x = search.evaluate(points)[0], _point(joint, vars)
    if not np.isfinite(heights).any():
        return None

    def is_symmetry(parts: Sequence[Labelled], order: np.ndarray) -> bool:
        moved = _at(x, _permuted(joint, vars, x, parts, as_expr(order)), points)
        return np.allclose(search.evaluate(moved)[0], heights, rtol=1e-9, atol=1e-6)

    sizes = {int(n) for p in parameters for n in p.natural.shape} | {*map(len, _alike(parameters))}
    for count in sorted((n for n in sizes if 2 <= n <= MOST_LABELS), reverse=True):
        # A swap and a rotation generate every permutation.
        swap, rotation = np.r_[1, 0, 2:count], np.roll(np.arange(count), 1)
        for parts in itertools.islice(_candidates(parameters, count), MOST_TRIALS):
            keys = list(_keys(joint, vars, parameters, parts))
            if keys and is_symmetry(parts, swap) and is_symmetry(parts, rotation):
                gaps = [np.diff(np.sort(top[key])).min() / scale[key].mean() for key in keys]
                # The first that tells the labels well apart, as users declare locations early.
                best = int(np.argmax(np.array(gaps) >= 0.5 * max(gaps)))
                return Labelling(parts, tuple(keys[best].tolist()))
    return None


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
    return _joined([value.reshape(-1) for value in values.values()])


def _joined(vectors: list[Any]) -> Expr:
    return as_expr(np.concatenate(vectors))


def _at(x: Placeholder, out: Expr, points: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return evaluate_draws({"out": stabilise([out])[0]}, {x: points}, (len(points),))["out"]
