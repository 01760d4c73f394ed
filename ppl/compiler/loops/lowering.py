"""The walk that turns a graph into a loop program, by one rule for each operation."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ppl.compiler.function import Failures
from ppl.compiler.loops.formulas import FORMULAS, call
from ppl.compiler.loops.program import Program, Value
from ppl.compiler.loops.tensors import (
    Tensor,
    contiguous,
    from_values,
    in_memory,
    long_axes,
    values_of,
)
from ppl.graph import FLOAT, Expr, Op, all_values, constant_value, ops, toposort
from ppl.graph.analysis.values import NonFinite, finiteness
from ppl.graph.named import Named

Rule = Callable[..., Tensor]
RULES: dict[Op, Rule] = {}

_STEPS = {ops.floor, ops.ceil, ops.rint, ops.trunc, ops.floor_divide, ops.remainder, ops.sign}


def lowers(*operations: Op) -> Callable[[Rule], Rule]:
    """Register `rule(lowering, node, *inputs)`, which gives the tensor for `node`."""

    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(operations, rule))
        return rule

    return register


def _times_reciprocal(a: Value, b: Value) -> Value:
    return a * (1.0 / b)


def has_lowering(op: Op) -> bool:
    return op in RULES or op in FORMULAS or getattr(op, "routine", None) is not None


class Lowering:
    """Adds graphs to a program. `callbacks` keeps alive the Python functions that it calls."""

    def __init__(self, program: Program, failures: Failures, callbacks: list[Any]) -> None:
        self.program, self.failures, self.callbacks = program, failures, callbacks

    def run(
        self, outputs: Sequence[Expr], inputs: Mapping[Expr, Tensor], finite: Sequence[Expr] = ()
    ) -> list[Tensor]:
        order = toposort(outputs)
        self._exact, self._plain = feeding_steps(order), plain_products(order, finite)
        tensors = dict(inputs)
        for node in order:
            if node not in tensors:
                tensors[node] = self._lower(node, [tensors[x] for x in node.inputs])
        return [tensors[node] for node in outputs]

    def by_routine(
        self, node: Expr, routine: int, *arguments: Any, checked: bool = False
    ) -> Tensor:
        """`node`'s value from `routine(*arguments, result)`, which reads tensors in C order."""
        program = self.program
        passed = [contiguous(program, x) if isinstance(x, Tensor) else x for x in arguments]
        return in_memory(program.call(routine, passed, program.memory.scratch(node.shape), checked))

    def _lower(self, node: Expr, inputs: list[Tensor]) -> Tensor:
        if (value := constant_value(node)) is not None:
            return Tensor(node.shape, constant=value)
        if node.size == 0:
            return Tensor(node.shape, constant=np.empty(node.shape))
        if isinstance(node, Named) and not node.inputs:
            raise ValueError(f"{node!r} is not among the inputs of the function being compiled.")
        if not has_lowering(node.op):
            raise NotImplementedError(
                f"The operation `{node.op}` has no lowering, so {node!r} cannot be compiled. "
                "Give it a row in `FORMULAS` if it is elementwise, and else a rule with `@lowers`."
            )
        if node.op.is_elementwise:
            return self._elementwise(node, node.op, inputs)
        return RULES[node.op](self, node, *inputs)

    def _elementwise(self, node: Expr, op: Any, inputs: list[Tensor]) -> Tensor:
        if op is ops.add and all(x.pieces is not None and x.shape == node.shape for x in inputs):
            return Tensor(node.shape, pieces=[piece for x in inputs for piece in x.pieces or ()])
        formula = FORMULAS.get(op) or partial(call, op.routine())
        if node in self._plain:
            formula = FORMULAS[ops.multiply]
        elif op is ops.power and node in self._exact:
            formula = partial(call, "pow")
        elif op is ops.divide and node not in self._exact:
            # The gradient needs the reciprocal anyway, and that of data is known beforehand.
            formula = _times_reciprocal
            if (divisor := inputs[1].constant) is not None:
                with np.errstate(divide="ignore"):
                    inverse = Tensor(
                        inputs[1].shape, constant=ops.divide.fold(np.ones(()), divisor)
                    )
                formula, inputs = FORMULAS[ops.multiply], [inputs[0], inverse]
        long = long_axes(node.shape)
        operands = [values_of(self.program, x, node.shape, long) for x in inputs]
        return from_values(list(map(formula, *operands)), node.shape, long)


def feeding_steps(order: Sequence[Expr]) -> set[Expr]:
    """The nodes whose last bit may decide a comparison or a rounding, as in floor(49 / 49)."""
    exact: set[Expr] = set()
    for node in reversed(order):
        if node.op is ops.guard or (node.dtype != FLOAT and _tests_infinity(node)):
            continue
        if node.op in _STEPS or node.dtype != FLOAT or node in exact:
            exact.update(node.inputs)
    return exact


def _tests_infinity(node: Expr) -> bool:
    return node.op is ops.isfinite or any(
        not x.shape and all_values(x, np.isinf) for x in node.inputs
    )


def plain_products(order: Sequence[Expr], finite: Sequence[Expr]) -> set[Expr]:
    """The `mul_zero_wins` nodes in which no zero can meet NaN or infinity, given `finite` inputs.

    Overflow counts only beside a `where`, whose unselected branch may well overflow.
    """
    risk = finiteness(order, finite)
    masked: set[Expr] = set()
    plain: set[Expr] = set()
    for node in order:
        if node.op is ops.where or not masked.isdisjoint(node.inputs):
            masked.add(node)
        if node.op is ops.mul_zero_wins:
            allowed = NonFinite.NEVER if node.inputs[0] in masked else NonFinite.BY_OVERFLOW
            if risk[node] <= allowed or any(map(_is_plain_factor, node.inputs)):
                plain.add(node)
    return plain


def _is_plain_factor(node: Expr) -> bool:
    return all_values(node, lambda value: np.isfinite(value) & (value != 0))
