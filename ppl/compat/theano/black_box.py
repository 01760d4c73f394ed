"""`Op`: Theano's class for a Python function inside a model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ppl.graph import Expr, as_expr
from ppl.math import as_op


class Op:
    """A subclass sets `itypes` and `otypes`, and defines `perform(node, inputs, outputs)`.

    `perform` stores each result in `outputs[i][0]`. With `grad(inputs, output_gradients)`, which
    returns an expression for each input, NUTS can sample through it. `pm.as_op` does the same
    with less ceremony.
    """

    itypes: Sequence[Any] | None = None
    otypes: Sequence[Any] | None = None

    def perform(self, node: None, inputs: Sequence[Any], outputs: list[list[Any]]) -> None:
        """Store the result for the arrays `inputs` in `outputs[0][0]`, and so on for others."""
        raise NotImplementedError(f"{type(self).__name__} defines no perform.")

    def __call__(self, *inputs: Any) -> Expr:
        name, otypes = type(self).__name__, self.otypes
        if otypes is None:
            raise TypeError(f"{name} needs itypes and otypes; ppl does not read make_node.")

        def compute(*values: Any) -> Any:
            outputs: list[list[Any]] = [[None] for _ in otypes]
            self.perform(None, list(values), outputs)
            return tuple(x[0] for x in outputs) if len(outputs) > 1 else outputs[0][0]

        def slopes(g: Any, *values: Any) -> list[Any]:
            cotangents = [as_expr(x) for x in (g if len(otypes) > 1 else [g])]
            found = self.grad([as_expr(x) for x in values], cotangents)  # type: ignore[attr-defined]
            return [as_expr(x).eval() for x in found]

        compute.__name__ = name
        gradient = slopes if hasattr(self, "grad") else None
        return as_op(compute, otypes, itypes=self.itypes, gradient=gradient)(*inputs)
