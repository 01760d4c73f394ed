"""Conditions that an expression carries, so that they follow it into any model that uses it.

Neither operation changes a value, and `stabilise` removes both before anything is compiled.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.common.arrays import first_offender
from ppl.graph.expr import Expr
from ppl.graph.op import Op
from ppl.graph.size import new_node
from ppl.graph.stable_forms import stabilise
from ppl.graph.traits import FIRST, sign_of_first


class _Annotation(Op):
    def infer(self, *inputs: Expr, **attrs: Any) -> Any:
        return inputs[0].shape, inputs[0].dtype

    def compute(self, *inputs: Any, **attrs: Any) -> Any:
        return inputs[0]

    def __reduce__(self) -> Any:
        return self.name  # as a global, so that loading imports this module


class _Checked(_Annotation):
    def node(self, inputs: tuple[Expr, ...], attrs: dict[str, Any]) -> Expr:
        return new_node(self, inputs, attrs, *self.infer(*inputs))  # constants are judged too


class _Required(_Annotation):
    def fold(self, *values: np.ndarray, **attrs: Any) -> Any:
        holds, shown = values
        if not holds.all():
            offender = first_offender(~holds, shown)
            raise ValueError(f"{attrs['what']} holds {offender}, {attrs['why']}.")
        return holds


# `checked(value, *watched, judge=..., subject=...)` is `value`. After a fit, `judge` gets the
# draws of each of `watched`, and returns warnings for the fit. `subject` names what is checked.
checked = _Checked(
    "checked",
    rules=[lambda g, result, *inputs, **attrs: g],
    batch=lambda value, *watched, **attrs: value,
    linear_in=FIRST,
    sign=sign_of_first,
)
# `required(holds, shown, what=..., why=...)` is the condition `holds`. As soon as the data decide
# it, at once or when they are next used after `set_data`, a false element is an error.
required = _Required("required", batch=lambda holds, shown, **attrs: holds, has_derivative=False)


@stabilise.rule(checked, required)
def without_annotation(node: Expr) -> Expr | None:
    return node.inputs[0]
