"""PyTensor's graphs as ppl's expressions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ppl import math as pmath
from ppl.graph import Expr, Placeholder, as_expr, broadcast_shapes, own_constant, single_value
from ppl.graph.analysis.vectorise import NoRule, vectorise
from ppl.graph.escapes import escaped
from ppl.graph.walk import names_under
from ppl.pymc.arrays import padded, unpadded, whole
from ppl.pymc.operations import OPERATIONS, TAKE_STACKS
from ppl.pymc.reference import Reference
from ppl.pymc.tables import ConversionError, core_of, describe, is_a, look_up
from ppl.pymc.walker import (
    ScanInputs,
    Walker,
    core_node,
    is_array,
    is_draw,
    stored_value,
    wide_dtype,
)

MAX_PATTERNS = 200  # each is compiled by itself


def as_constant(variable: Any, value: Any) -> Any:
    if not is_array(variable):
        return value
    return own_constant(np.array(value, wide_dtype(variable.type.dtype)))


class Translator(Walker):
    """Values are expressions, but for None, slices and SciPy's sparse matrices."""

    def leaf(self, variable: Any) -> Any:
        return as_constant(variable, stored_value(variable))

    def apply(self, node: Any, inputs: list[Any]) -> Sequence[Any]:
        try:
            found = self._outputs(node, inputs)
        except Exception as error:
            if hasattr(error, "operation"):
                raise
            is_told = describe(node.op) in str(error)
            told = ConversionError(error if is_told else f"in {describe(node.op)}, {error}")
            told.operation = node.op  # type: ignore[attr-defined]
            raise told from error
        results = found if isinstance(found, list | tuple) else [found]
        return [_typed(x, result) for x, result in zip(node.outputs, results, strict=True)]

    def _outputs(self, node: Any, inputs: list[Any]) -> Any:
        op = node.op
        if is_draw(op):
            raise ConversionError(f"it draws from a {describe(op)} that the model does not name")
        if is_a(op, "Blockwise"):
            return self._blockwise(node, inputs)
        _, rule = look_up(OPERATIONS, core_of(op))
        if rule is not None:
            is_elementwise = is_a(op, "Elemwise", "XLogY", "XLog1PY", "LogAddExp")
            return rule(core_of(op), *(map(unpadded, inputs) if is_elementwise else inputs))
        if is_a(op, "OpFromGraph"):
            return self.inner(op, inputs)
        if is_a(op, "Scan"):
            return self._scan(op, ScanInputs.read(op, inputs))
        if any(isinstance(x, Expr) and names_under(x) for x in inputs):
            raise ConversionError(
                f"the operation {describe(op)} is unknown; ppl.pymc.OPERATIONS takes a rule for it"
            )
        # Whatever depends on the data alone, PyTensor can work out.
        arrays = [np.asarray(x) if isinstance(x, Expr) else x for x in inputs]
        values = Reference({}, self.lowered).apply(node, arrays)
        return [as_constant(*pair) for pair in zip(node.outputs, values, strict=True)]

    def _blockwise(self, node: Any, inputs: list[Expr]) -> Sequence[Any]:
        core, ndim = core_node(node), node.op.batch_ndim(node)
        varies = [not all(x.type.broadcastable[:ndim]) for x in node.inputs]
        inputs = [
            x if is_stack else _first(x, x.ndim - ndim)
            for x, is_stack in zip(inputs, varies, strict=True)
        ]
        if not any(varies) or is_a(core.op, *TAKE_STACKS):
            return self.apply(core, inputs)

        stacks = [x for x, is_stack in zip(inputs, varies, strict=True) if is_stack]
        shape = broadcast_shapes(*(x.shape[:ndim] for x in stacks))
        batch = tuple(escaped(n, "a Blockwise") for n in shape)
        rows = [
            pmath.broadcast_to(x, batch + x.shape[ndim:]).reshape((-1, *x.shape[ndim:]))
            for x in stacks
        ]

        def of_row(*row: Expr) -> list[Expr]:
            # A position or a length may come as a stack of equal numbers.
            given = (x[0] if _is_one_integer(x) else y for x, y in zip(rows, row, strict=True))
            pairs = zip(inputs, varies, strict=True)
            return list(self.apply(core, [next(given) if v else x for x, v in pairs]))

        blanks: list[Expr] = [Placeholder("a row of a stack", x.shape[1:], x.dtype) for x in rows]
        try:
            results = vectorise(of_row(*blanks), dict(zip(blanks, rows, strict=True)))
        except NoRule:
            results = _listed(pmath.scan(of_row, sequences=rows))
        return [x.reshape(batch + x.shape[1:]) for x in results]

    def _scan(self, op: Any, given: ScanInputs) -> list[Expr]:
        if op.info.as_while:
            raise ConversionError("a Scan that stops early has no fixed shape")
        try:
            return self._loop(op, given)
        except ConversionError:
            has_data = not all(map(names_under, given.sequences))
            if given.buffers or given.carried or not has_data:
                raise
            return self._by_patterns(op, given)

    def _by_patterns(self, op: Any, given: ScanInputs) -> list[Expr]:
        """Independent steps whose shapes depend on their data: a loop for each distinct row."""
        steps = int(given.steps)
        sequences = [x[:steps] for x in given.sequences]
        data = {i: np.asarray(x) for i, x in enumerate(sequences) if not names_under(x)}
        table = np.concatenate([x.reshape(steps, -1) for x in data.values()], axis=1)
        pattern = np.unique(table, axis=0, return_inverse=True)[1].ravel()
        if (count := pattern.max() + 1) > MAX_PATTERNS:
            raise ConversionError(
                f"the shapes in a Scan depend on its data, which have {count:,} distinct rows, and "
                f"the limit is {MAX_PATTERNS}"
            )

        def loop(members: np.ndarray) -> list[Expr]:
            def step(*row: Expr) -> list[Expr]:
                now = [as_expr(data[i][members[0]]) if i in data else x for i, x in enumerate(row)]
                return self.inner(op, [*now, *given.fixed])

            return _listed(pmath.scan(step, sequences=[x[members] for x in sequences]))

        groups = [np.flatnonzero(pattern == k) for k in range(count)]
        places = np.argsort(np.concatenate(groups))
        return [pmath.concatenate(list(x))[places] for x in zip(*map(loop, groups), strict=True)]

    def _loop(self, op: Any, given: ScanInputs) -> list[Expr]:
        pasts = [x[: -min(taps)] for x, taps in zip(given.buffers, given.taps, strict=True)]
        fed = [
            {"initial": past[0] if taps == (-1,) else past, "taps": list(taps)}
            for past, taps in zip(pasts, given.taps, strict=True)
        ]
        outputs = _listed(
            pmath.scan(
                lambda *now: self.inner(op, [*now, *given.fixed]),
                sequences=given.sequences,
                outputs_info=[*fed, *[None] * given.unfed, *given.carried],
                n_steps=whole(given.steps),
            )
        )
        traced = len(pasts) + given.unfed
        return [
            *(pmath.concatenate([past, x]) for past, x in zip(pasts, outputs, strict=False)),
            *outputs[len(pasts) : traced],
            *(x[-1] for x in outputs[traced:]),
        ]


def _listed(outputs: Any) -> list[Expr]:
    return outputs if isinstance(outputs, list) else [outputs]


def _is_one_integer(rows: Expr) -> bool:
    return rows.dtype.kind == "i" and single_value(rows) is not None


def _first(x: Expr, ndim: int) -> Expr:
    """The one member, with `ndim` axes, of a stack."""
    x = unpadded(x, ndim)
    return x[(0,) * (x.ndim - ndim)] if x.ndim > ndim else x


def _typed(variable: Any, result: Any) -> Any:
    if not is_array(variable):
        return result
    result, dtype = as_expr(result), wide_dtype(variable.type.dtype)
    result = result if result.dtype == dtype else result.astype(dtype)
    return padded(result, getattr(variable.type, "ndim", 0))
