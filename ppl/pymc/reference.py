"""PyMC's graphs as numbers, by PyTensor's own Python code and in double precision."""

from __future__ import annotations

import functools
import inspect
import pkgutil
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from ppl.pymc.tables import converting, core_of, is_a, look_up
from ppl.pymc.walker import (
    ScanInputs,
    Walker,
    core_node,
    is_array,
    is_draw,
    stored_value,
    wide_dtype,
)

# The common scalar operations that PyTensor would evaluate by a Python loop over the elements.
_ON_ARRAYS: dict[str, Any] = {
    "Add": lambda *terms: functools.reduce(np.add, terms),
    "Mul": lambda *factors: functools.reduce(np.multiply, factors),
    "Second": lambda a, b: np.broadcast_arrays(a, b)[1],
    "Cast": lambda x: x,
    "Identity": lambda x: x,
    "Reciprocal": lambda x: 1.0 / x,
    "Clip": lambda x, low, high: np.where(x < low, low, np.where(x > high, high, x)),
    "Softplus": lambda x: np.logaddexp(0, x),
    "Log1mexp": lambda x: np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
}


def _widened(variable: Any, value: Any) -> Any:
    if not is_array(variable):
        return value
    return np.asarray(value).astype(wide_dtype(variable.type.dtype), copy=False)


def perform(node: Any, inputs: Sequence[Any]) -> list[Any]:
    """The outputs of a node that holds no inner graph."""
    op = node.op
    if is_a(op, "Elemwise", "ScalarOp"):
        results = _elementwise(core_of(op), inputs, node.outputs)
    else:
        storage: list[list[Any]] = [[None] for _ in node.outputs]
        op.perform(node, list(inputs), storage)
        results = [cell[0] for cell in storage]
    return [_widened(*pair) for pair in zip(node.outputs, results, strict=True)]


def _elementwise(op: Any, inputs: Sequence[Any], outputs: Sequence[Any]) -> Sequence[Any]:
    if outputs[0].type.dtype != "bool":
        inputs = [x.astype(np.int64) if x.dtype == bool else x for x in inputs]
    _, function = look_up(_ON_ARRAYS, op)
    if function is None:
        name, arity, _ = getattr(op, "nfunc_spec", None) or ("", None, None)
        if arity == len(inputs):
            function = pkgutil.resolve_name(name if "." in name else f"numpy.{name}")
        else:
            function = np.vectorize(op.impl, [wide_dtype(x.type.dtype) for x in outputs])
    results = function(*inputs)
    return [results] if len(outputs) == 1 else results


def _made_by(variable: Any, name: str) -> bool:
    return variable.owner is not None and is_a(core_of(variable.owner.op), name)


class Reference(Walker):
    """The numbers that PyMC's compiled functions would give."""

    def leaf(self, variable: Any) -> Any:
        return _widened(variable, stored_value(variable))

    def apply(self, node: Any, inputs: list[Any]) -> Sequence[Any]:
        op = node.op
        if is_a(op, "CheckParameterValue"):
            value, *conditions = inputs
            return [value if all(map(np.all, conditions)) else np.full(value.shape, -np.inf)]
        if is_a(op, "CAReduce") and not inputs[0].ndim:  # PyMC's CAR sums a scalar along an axis
            return [_widened(node.outputs[0], inputs[0])]
        if is_a(op, "AllocEmpty"):
            return [np.zeros(tuple(map(int, inputs)), wide_dtype(op.dtype))]
        if is_a(op, "OpFromGraph"):
            return self.inner(op, inputs)
        if is_a(op, "Scan"):
            return self._scan(op, ScanInputs.read(op, inputs))
        if is_a(op, "Blockwise"):
            return self._blockwise(node, inputs)
        if is_a(core_of(op), "Log") and (stable := self._log_of_sum(node.inputs[0])) is not None:
            return [stable]
        return perform(node, inputs)

    def _log_of_sum(self, total: Any) -> np.ndarray | None:
        """PyTensor 2 writes `logsumexp` out, and leaves it to its compiler to make that safe."""
        if not (_made_by(total, "Sum") or _made_by(total, "Add")):
            return None
        terms = total.owner.inputs
        if not all(_made_by(x, "Exp") and x.owner.inputs[0] in self.values for x in terms):
            return None
        logs = [self.values[x.owner.inputs[0]] for x in terms]
        if _made_by(total, "Add"):
            return np.asarray(functools.reduce(np.logaddexp, logs))
        return np.asarray(special.logsumexp(logs[0], axis=total.owner.op.axis))

    def _blockwise(self, node: Any, inputs: list[Any]) -> Sequence[Any]:
        op = node.op
        if op.gufunc_spec or getattr(op.core_op, "gufunc_spec", None):
            return perform(node, inputs)
        # `perform` would compile the core operation.
        core, ndim = core_node(node), op.batch_ndim(node)
        batch = np.broadcast_shapes(*(x.shape[:ndim] for x in inputs))
        stacks = [np.broadcast_to(x, batch + x.shape[ndim:]) for x in inputs]
        rows = [self.apply(core, [x[(*i, ...)] for x in stacks]) for i in np.ndindex(batch)]
        return [np.reshape(each, batch + each[0].shape) for each in zip(*rows, strict=True)]

    def _scan(self, op: Any, given: ScanInputs) -> Sequence[Any]:
        traced = [list(x[: -min(taps)]) for x, taps in zip(given.buffers, given.taps, strict=True)]
        traced += [[] for _ in range(given.unfed)]
        carried = given.carried
        for step in range(int(given.steps)):
            now = [x[step] for x in given.sequences]
            now += [x[tap] for x, taps in zip(traced, given.taps, strict=False) for tap in taps]
            results = self.inner(op, [*map(np.asarray, now), *carried, *given.fixed])
            for rows, result in zip(traced, results, strict=False):
                rows.append(result)
            carried = results[len(traced) : len(traced) + len(carried)]
            if op.info.as_while and results[-1]:
                break
        return [*map(np.array, traced), *carried]


class PriorDraws(Reference):
    """Random variables are drawn, from a generator that leaves the model's own alone."""

    rng: np.random.Generator

    def child(self, values: dict[Any, Any]) -> PriorDraws:
        other = super().child(values)
        other.rng = self.rng
        return other

    def leaf(self, variable: Any) -> Any:
        return self.rng.spawn(1)[0] if is_a(variable.type, "RandomType") else super().leaf(variable)


class SupportPoints(PriorDraws):
    """Random variables take the central values at which PyMC starts them, or else a draw."""

    def apply(self, node: Any, inputs: list[Any]) -> Sequence[Any]:
        if not is_draw(node.op):
            return super().apply(node, inputs)
        from pymc.distributions.distribution import support_point

        # A support point is built from its variable's shape, so zeros hold the place meanwhile.
        blanks = dict(zip(node.outputs, self._blanks(node, inputs), strict=True))
        walker = self.child(self.values | blanks)
        try:
            return [walker(support_point(x)) if is_array(x) else blanks[x] for x in node.outputs]
        except NotImplementedError:
            drawing = PriorDraws(self.values, self.lowered)
            drawing.rng = self.rng
            return drawing.apply(node, inputs)

    def _blanks(self, node: Any, inputs: list[Any]) -> Sequence[Any]:
        if any(is_a(x.type, "XTensorType") for x in node.outputs):
            return self.inner(node.op, inputs)
        from pytensor.tensor import constant

        shapes = [
            tuple(constant(n, dtype="int64") for n in x.shape) if hasattr(x, "shape") else None
            for x in inputs
        ]
        infer = node.op.infer_shape
        takes_graph = len(inspect.signature(infer).parameters) == 3  # in PyTensor 2
        return [
            np.zeros([int(self(n)) for n in shape], wide_dtype(x.type.dtype))
            if is_array(x)
            else self.rng
            for x, shape in zip(
                node.outputs, infer(*[None] * takes_graph, node, shapes), strict=True
            )
        ]


def initial_values(
    model: Any, given: dict[str, Any], rng: np.random.Generator, lowered: dict[Any, list[Any]]
) -> dict[Any, np.ndarray]:
    """Where PyMC starts each free variable, on its natural scale. `given` overrides the model."""
    points = SupportPoints({}, lowered)
    points.rng = rng
    for rv in model.observed_RVs:
        with converting(rv.name):
            points.values[rv] = points(model.rvs_to_values[rv])
    for rv in model.free_RVs:
        start = given.get(rv.name, model.rvs_to_initial_values.get(rv))
        with converting(rv.name):
            if isinstance(start, str) and start == "prior":
                named = {x: points.values[x] for x in model.basic_RVs if x in points.values}
                drawing = PriorDraws({x: named[x] for x in named if x is not rv}, lowered)
                drawing.rng = rng
                points.values[rv] = drawing(rv)
            elif isinstance(start, str) and start != "support_point":
                raise ValueError(f"its initval is {start!r}, not 'support_point' or 'prior'")
            value = points(rv)
            if start is not None and not isinstance(start, str):
                start = points(start) if is_a(start, "Variable") else np.asarray(start)
                points.values[rv] = np.broadcast_to(start, value.shape).astype(value.dtype)
    return {rv: points.values[rv] for rv in model.free_RVs}
