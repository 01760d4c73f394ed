"""What an operation is, and how one call serves graphs, arrays and autograd's boxes."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from autograd.extend import defvjp_argnums, primitive
from autograd.tracer import box_types, getval

from ppl.common.arrays import Labelled, axes_of, is_numbered, read_array, read_labelled
from ppl.graph.expr import FLOAT, INT, Expr, Shape
from ppl.graph.folds import note_fold
from ppl.graph.labelled import LabelledConstant, folded_labels, numbered, out_of_order, with_labels
from ppl.graph.lengths import Length, Live, key_of, live_numbers, plain, recomputed, sources_of
from ppl.graph.size import Size, new_node
from ppl.graph.traits import Traits

OPS: dict[str, Op] = {}
_interned: weakref.WeakValueDictionary[tuple[Any, ...], Expr] = weakref.WeakValueDictionary()
# Larger constants have identity instead: hashing them would cost more than sharing saves.
_LARGEST_INTERNED = 512
# A larger result of constants stays a node, so that limits can refuse it before it takes memory.
LARGEST_FOLDED = 10**8


class Op(Traits):
    """A core operation: its shape, value and derivative, and its `Traits` as keywords.

    Called on any `Expr` it builds a node, on arrays it computes, and on autograd's boxes it is
    a primitive. So a derivative rule, written once, gives both numbers and gradient graphs.

    `infer(*nodes, **attrs)` gives shape and dtype. `compute(*arrays, **attrs)` gives the value.
    `rules[i](g, result, *inputs, **attrs)` gives input `i`'s cotangent; None means that it has
    none. `batch(*arrays, **attrs)`, where given, is `compute` over a leading axis of every input.
    """

    is_elementwise = False
    solves_ode = False

    def __init__(
        self,
        name: str,
        infer: Callable[..., tuple[Shape, np.dtype]] | None = None,
        compute: Callable[..., Any] | None = None,
        rules: Sequence[Callable[..., Any] | None] = (),
        batch: Callable[..., Any] | None = None,
        **traits: Any,
    ) -> None:
        super().__init__(**traits)
        self.name, self.rules = name, rules
        self.batch = self._batch_by_attrs if self.batch_attrs else batch
        if self.takes_stacks:
            self.batch = self.compute
        self._infer, self._compute = infer, compute
        OPS[name] = self

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return _op_named, (self.name,)

    def __call__(self, *inputs: Any, **attrs: Any) -> Any:
        symbolic = False
        for value in inputs:
            if type(value) in box_types:
                return self._trace(inputs, attrs)
            symbolic = symbolic or isinstance(value, Expr)
        if symbolic:
            return self.node(tuple([as_expr(value) for value in inputs]), attrs)
        return self.compute(*inputs, **attrs)

    def infer(self, *inputs: Expr, **attrs: Any) -> tuple[Shape, np.dtype]:
        assert self._infer, f"{self} is a leaf"
        return self._infer(*inputs, **attrs)

    def compute(self, *inputs: Any, **attrs: Any) -> Any:
        assert self._compute, f"{self} is a leaf"
        return self._compute(*inputs, **attrs)

    def _batch_by_attrs(self, x: np.ndarray, **attrs: Any) -> Any:
        assert self.batch_attrs
        return self.compute(x, **self.batch_attrs(**attrs))

    def fold(self, *values: np.ndarray, **attrs: Any) -> Any:
        """The value for constant inputs."""
        return self.compute(*values, **attrs)

    def subgraphs(self, **attrs: Any) -> Sequence[Expr]:
        """The results of the graphs that a node holds in its attributes, such as a loop's body."""
        return ()

    def own_cost(self, node: Expr) -> int | None:
        """For an operation that iterates, its work in computed elements, which no size shows."""
        return None

    def lengths(self, attrs: dict[str, Any]) -> list[Live]:
        """The numbers in a node's attributes that follow data."""
        return live_numbers(attrs.values())

    def resized(self, attrs: dict[str, Any], read: Callable[[Length], int]) -> dict[str, Any]:
        """The attributes, with those numbers computed from the lengths that `read` gives."""
        return {name: recomputed(value, read) for name, value in attrs.items()}

    def differentiates(self, position: int) -> bool:
        """Whether a change in this input moves the result smoothly."""
        has_rule = position < len(self.rules) and self.rules[position] is not None
        return has_rule or position in self.backward_in

    def backward(
        self, positions: Sequence[int], g: Any, result: Any, *inputs: Any, **attrs: Any
    ) -> list[Any]:
        """The cotangents of the inputs at `positions`."""
        rules: Any = self.rules
        return [rules[position](g, result, *inputs, **attrs) for position in positions]

    def node(self, inputs: tuple[Expr, ...], attrs: dict[str, Any]) -> Expr:
        """The one node for these inputs and attributes, folded if they are all constant."""
        is_live = bool(attrs and self.lengths(attrs))
        key = (self, *[node.serial for node in inputs], *attrs.values())
        if is_live:
            key += _keys(tuple(attrs.values()))
        found = _interned.get(key)
        if found is not None:
            return found
        shape, dtype = self.infer(*inputs, **attrs)
        folds = not is_live and all(x.op is CONSTANT for x in inputs) and _fits(shape, inputs)
        labelled = [x for x in inputs if isinstance(x, LabelledConstant)] if folds else []
        if folds and not (labelled and out_of_order(labelled)):
            with np.errstate(all="ignore"):
                value = self.fold(*[node.attrs["value"] for node in inputs], **attrs)
            made = own_constant(np.asarray(value, dtype))
            if labelled:
                made = with_labels(made, folded_labels(self, labelled, attrs, made.shape))
            note_fold(made, self, inputs, attrs)
        else:
            made = new_node(self, inputs, attrs, shape, dtype)
        _interned[key] = made
        return made

    def _trace(self, inputs: tuple[Any, ...], attrs: dict[str, Any]) -> Any:
        kept = [x if self.differentiates(i) else getval(x) for i, x in enumerate(inputs)]
        if any(type(value) in box_types for value in kept):
            return _primitive(*kept, op=self, attrs=attrs)
        return self(*kept, **attrs)


def _keys(values: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple([_keys(x) if type(x) is tuple else key_of(x) for x in values])


def _fits(shape: Shape, constants: tuple[Expr, ...]) -> bool:
    size = math.prod(shape)
    return size <= LARGEST_FOLDED or any(size <= compact(x.attrs["value"]).size for x in constants)


def _op_named(name: str) -> Op:
    return OPS[name]


@primitive
def _primitive(*inputs: Any, op: Op, attrs: dict[str, Any]) -> Any:
    return op(*inputs, **attrs)


def _vjp(positions: Sequence[int], result: Any, inputs: Any, kwargs: Any) -> Callable[..., Any]:
    def backward(g: Any) -> list[Any]:
        with np.errstate(all="ignore"):
            return kwargs["op"].backward(positions, g, result, *inputs, **kwargs["attrs"])

    return backward


defvjp_argnums(_primitive, _vjp)

CONSTANT = Op("constant")

length = Op(
    "length",
    lambda x, axis: ((), INT),
    lambda x, axis: np.int64(np.shape(x)[axis]),
    has_derivative=False,
)
# A number that is computed from the lengths of its inputs. Rebuilding the node computes it again.
_from_lengths = Op(
    "from_lengths",
    lambda *sources, number: ((), INT if isinstance(number, int) else FLOAT),
    lambda *sources, number: np.array(plain(number)),
    has_derivative=False,
)


def as_array(value: Any) -> np.ndarray:
    """A float64, int64 or bool copy of a user's numbers; masked and missing entries are NaN."""
    return read_array("The data", value)


def own_constant(array: np.ndarray) -> Expr:
    """A constant that holds `array` itself, which nobody may change afterwards."""
    if array.size > _LARGEST_INTERNED:
        return Expr(CONSTANT, (), {"value": array}, array.shape, array.dtype)
    # Rewrites treat a broadcast array differently. If it shared a node with its dense equal, the
    # code, and so a seed's draws, would depend on which of the two the process had made first.
    key = (array.dtype.kind, array.shape, compact(array).shape, array.tobytes())
    found = _interned.get(key)
    if found is None:
        found = _interned[key] = Expr(CONSTANT, (), {"value": array}, array.shape, array.dtype)
    return found


def labelled_constant(data: Labelled) -> Expr:
    """`own_constant`, with the labels of its axes."""
    return with_labels(own_constant(data.values), data.labels)


def constant(value: Any) -> Expr:
    """A constant that holds a copy of `value`."""
    node = labelled_constant(read_labelled("The data", value))
    return numbered(node) if is_numbered(value) else node


def constant_value(node: Expr) -> np.ndarray | None:
    """The array that a constant holds, not to be changed; None for any other node."""
    return node.attrs["value"] if node.op is CONSTANT else None


def as_expr(value: Any) -> Expr:
    """`value` as a node. Lists and object arrays may hold nodes, which are stacked."""
    if isinstance(value, Expr):
        return value
    if type(value) is float:
        return own_constant(np.array(value))
    if isinstance(value, Size):
        value = value.number
    if isinstance(value, Length) and value.axis is not None:
        return length(value.source, axis=value.axis)
    if isinstance(value, Live):
        return _from_lengths(*sources_of([value]), number=value)
    if isinstance(getattr(value, "data", None), Expr):  # `DataArray * x` wraps the product
        return _unwrapped(value)
    if holds_nodes(value):
        if isinstance(value, np.ndarray) and not value.shape:
            return value.item()
        return OPS["concatenate"](*[as_expr(row)[None] for row in value], axis=0)
    return constant(value)


def _unwrapped(wrapper: Any) -> Expr:
    """The node in a DataArray, with its labels back on the array that xarray took out of it."""
    root, (labels, _) = wrapper.data, axes_of(wrapper)
    paths: list[tuple[Expr, ...]] = [(root,)]
    for path in paths:  # breadth first, since xarray's own operations are the last few
        node = path[-1]
        if type(node) is Expr and node.op is CONSTANT and node.shape == root.shape and labels:
            new = with_labels(node, labels)
            for parent, child in zip(path[-2::-1], path[:0:-1], strict=True):
                inputs = tuple([new if x is child else x for x in parent.inputs])
                new = parent.op.node(inputs, parent.attrs)
            return new
        if node.op.is_elementwise and len(paths) < 1000:
            paths += [(*path, x) for x in node.inputs]
    return root


def holds_nodes(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype.kind == "O" and any(isinstance(item, Expr) for item in value.flat)
    if not isinstance(value, list | tuple):
        return isinstance(value, Expr | Size)
    return not set(map(type, value)) <= {int, float} and any(map(holds_nodes, value))


def compact(array: np.ndarray) -> np.ndarray:
    """The smallest view that broadcasts back to `array`: repeated axes get length one."""
    if 0 not in array.strides:
        return array
    return array[tuple([slice(None) if stride else slice(1) for stride in array.strides])]


def shape_of(value: Any) -> Shape:
    """The shape of a node, an array, a number or a box around one."""
    return getattr(getval(value), "shape", ())
