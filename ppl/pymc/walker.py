"""Interpreting a PyTensor graph, node by node, without rewriting or compiling it.

A labelled tensor stands for the plain one that has its axes in the order of its `dims`.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ppl.graph import BOOL, FLOAT, INT
from ppl.pymc.tables import ConversionError, describe, is_a

_WIDEST = {"b": BOOL, "i": INT, "u": INT, "f": FLOAT}


def wide_dtype(dtype: Any) -> np.dtype:
    if (kind := np.dtype(dtype).kind) not in _WIDEST:
        raise ConversionError(f"ppl has no values of type {dtype}")
    return _WIDEST[kind]


def is_array(variable: Any) -> bool:
    """Whether it is dense numbers, and not a generator, a slice, None or a sparse matrix."""
    kind = variable.type
    return is_a(kind, "TensorType", "ScalarType", "XTensorType") and not is_a(
        kind, "sparse.SparseTensorType"
    )


def is_draw(op: Any) -> bool:
    return is_a(op, "RandomVariable", "SymbolicRandomVariable", "DimSymbolicRandomVariable")


def is_identity(op: Any) -> bool:
    return is_a(op, "TypeCastingOp", "DeepCopyOp", "TensorFromScalar", "ScalarFromTensor")


def stored_value(variable: Any) -> Any:
    """That of a constant or a shared variable."""
    if is_a(variable, "SharedVariable"):
        return variable.get_value(borrow=True)
    if is_a(variable, "Constant"):
        return variable.data
    raise ConversionError(f"it depends on '{variable}', which is not a variable of the model")


@functools.cache
def _lowerings(kind: type) -> list[Any]:
    from pytensor.graph.rewriting.basic import NodeRewriter
    from pytensor.xtensor.rewriting.utils import lower_xtensor_db

    rewriters = dict.fromkeys(x for group in lower_xtensor_db.__db__.values() for x in group)
    return [
        x
        for x in rewriters
        if isinstance(x, NodeRewriter)
        and any(isinstance(t, type) and issubclass(kind, t) for t in x.tracks() or ())
    ]


class Walker:
    """Gives each variable a value, once. Subclasses say what a leaf and an operation mean."""

    def __init__(self, values: dict[Any, Any], lowered: dict[Any, list[Any]]) -> None:
        self.values = values
        self.lowered = lowered  # shared by the walkers of one conversion

    def leaf(self, variable: Any) -> Any:
        raise NotImplementedError

    def apply(self, node: Any, inputs: list[Any]) -> Sequence[Any]:
        raise NotImplementedError

    def is_known(self, variable: Any) -> bool:
        return variable in self.values

    def __call__(self, variable: Any) -> Any:
        pending = [variable]
        while pending:
            top = pending[-1]
            if self.is_known(top):
                pending.pop()
            elif (node := top.owner) is None:
                self.values[top] = self.leaf(top)
            else:
                is_labelled = is_a(node.op, "XOp")
                sources = self.lower(node) if is_labelled else node.inputs
                if missing := [x for x in sources if not self.is_known(x)]:
                    pending += reversed(missing)
                    continue
                found = [self.values[x] for x in sources]
                results = found if is_labelled or is_identity(node.op) else self.apply(node, found)
                for output, result in zip(node.outputs, results, strict=True):
                    self.values.setdefault(output, result)
        return self.values[variable]

    def lower(self, node: Any) -> list[Any]:
        """The outputs of an operation on labelled tensors, by PyTensor's own plain equivalent."""
        if node not in self.lowered:
            attempts = (x.transform(None, node) for x in _lowerings(node.op.__class__))
            if not (found := next(filter(None, attempts), None)):
                raise ConversionError(f"the operation {describe(node.op)} is unknown")
            self.lowered[node] = list(found)
        return self.lowered[node]

    def child(self, values: dict[Any, Any]) -> Self:
        return type(self)(values, self.lowered)

    def inner(self, op: Any, inputs: Sequence[Any]) -> list[Any]:
        """The outputs of the graph inside `op`."""
        walker = self.child(dict(zip(op.inner_inputs, inputs, strict=True)))
        return [walker(x) for x in op.inner_outputs]


def core_node(node: Any) -> Any:
    """What a `Blockwise` node does for one index of its batch."""
    return node.op._create_dummy_core_node(node.inputs)


@dataclass
class ScanInputs:
    """The inputs of a `Scan` by their roles. Its step takes and returns them in this order."""

    steps: Any
    sequences: list[Any]
    buffers: list[Any]  # of the outputs that are fed back; they begin with the initial values
    taps: list[tuple[int, ...]]
    carried: list[Any]  # states of which only the last is kept
    unfed: int  # the number of outputs that are not fed back
    fixed: list[Any]

    @classmethod
    def read(cls, op: Any, inputs: list[Any]) -> ScanInputs:
        info = op.info
        if info.n_mit_mot:
            raise ConversionError("the operation Scan is unknown as the gradient of another Scan")
        return cls(
            inputs[0],
            list(op.outer_seqs(inputs)),
            [*op.outer_mitsot(inputs), *op.outer_sitsot(inputs)],
            [*info.mit_sot_in_slices, *info.sit_sot_in_slices],
            list(op.outer_untraced_sit_sot(inputs)),
            info.n_nit_sot,
            list(op.outer_non_seqs(inputs)),
        )
