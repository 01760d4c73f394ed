"""Constants that remember the labels of the Series or table that they were made from."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

from ppl.common.labels import permutation
from ppl.graph.expr import Expr, Shape

_alive: weakref.WeakValueDictionary[int, Expr] = weakref.WeakValueDictionary()


class LabelledConstant(Expr):
    """A constant like any other, except that a model reads its labels when it is declared."""

    is_numbered = False

    def __init__(self, plain: Expr, labels: Sequence[Any]) -> None:
        super().__init__(plain.op, (), plain.attrs, plain.shape, plain.dtype)
        self.labels = tuple(labels)  # for each axis, or None
        _alive[self.serial] = self


class _NumberedConstant(Expr):
    is_numbered = True


def numbered(node: Expr) -> Expr:
    """The constant `node`, marked as having had pandas' default index."""
    if not isinstance(node, LabelledConstant):
        return _NumberedConstant(node.op, (), node.attrs, node.shape, node.dtype)
    node.is_numbered = True
    return node


def with_labels(plain: Expr, labels: Sequence[Any]) -> Expr:
    """The constant `plain`, labelled if any of its axes is."""
    return LabelledConstant(plain, labels) if any(x is not None for x in labels) else plain


def any_labelled_constants() -> bool:
    """Whether one exists. If not, no graph needs to be searched for them."""
    return bool(_alive)


def out_of_order(inputs: Sequence[LabelledConstant]) -> bool:
    """Whether two have the same labels in different orders, which folding would mispair."""
    return any(
        a is not None and b is not None and permutation(a, b) is not None
        for first, second in itertools.combinations(inputs, 2)
        for a, b in itertools.product(first.labels, second.labels)
    )


def folded_labels(
    op: Any, inputs: Sequence[LabelledConstant], attrs: Mapping[str, Any], shape: Shape
) -> list[Any]:
    """The labels of a folded result, for operations that keep each axis whole and in order."""
    labels: list[Any] = [None] * len(shape)
    first = inputs[0]
    if op.name == "transpose":
        return [first.labels[axis] for axis in attrs["axes"]]
    if op.name == "reshape" and [n for n in shape if n != 1] == [n for n in first.shape if n != 1]:
        kept = (x for x, n in zip(first.labels, first.shape, strict=True) if n != 1)
        return [None if n == 1 else next(kept) for n in shape]
    if op.is_elementwise or op.name == "broadcast_to":
        for node in reversed(inputs):
            for axis in range(-node.ndim, 0):
                if node.labels[axis] is not None and node.shape[axis] == shape[axis]:
                    labels[axis] = node.labels[axis]
    return labels
