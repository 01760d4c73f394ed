"""How an array is held while a graph is lowered, and the conversions between those forms.

Short axes are unrolled into separate values, and long ones become loops. So a scalar model is
straight-line code, and an (N, 3) array is three values of one loop over N.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ppl.compiler.loops.memory import View
from ppl.compiler.loops.program import Program, Value
from ppl.graph import Shape, compact
from ppl.graph.ops.structure import Index

Axes = tuple[int, ...]
SHORT = 4
_MOST_CELLS = 9


@functools.lru_cache(maxsize=1024)
def long_axes(shape: Shape) -> Axes:
    """The axes that become loops, from the outermost to the vector axis, which is the longest."""
    by_length = sorted(range(len(shape)), key=lambda axis: shape[axis])
    cells = 1
    for count, axis in enumerate(by_length):
        cells *= shape[axis]
        if shape[axis] > SHORT or cells > _MOST_CELLS:
            return tuple(by_length[count:])
    return ()


def cell_shape(shape: Shape, long: Axes) -> Shape:
    return tuple([1 if axis in long else n for axis, n in enumerate(shape)])


def positions(shape: Shape, long: Axes) -> Iterator[tuple[int, ...]]:
    return itertools.product(*map(range, cell_shape(shape, long)))


def as_cells(values: list[Value], shape: Shape, long: Axes) -> np.ndarray:
    return np.fromiter(values, object, len(values)).reshape(cell_shape(shape, long))


@dataclass(eq=False)
class Tensor:
    """An array in one or more of four forms.

    `cells` has a value for each position on the short axes, and length one on the `long` ones.
    `pieces` are to be added into zeros at their indices; `tiled` says that they cover it once.
    """

    shape: Shape
    cells: np.ndarray | None = None
    long: Axes = ()
    view: View | None = None
    constant: np.ndarray | None = None
    pieces: list[tuple[Index, Tensor]] | None = None
    tiled: bool = False
    flipped: Tensor | None = None  # a matrix's transpose, once a product has needed it
    _layouts: dict[Axes, View] = field(default_factory=dict)


def in_memory(view: View) -> Tensor:
    return Tensor(view.shape, view=view)


def from_values(values: list[Value], shape: Shape, long: Axes) -> Tensor:
    return Tensor(shape, as_cells(values, shape, long), long)


def values_of(program: Program, tensor: Tensor, shape: Shape, long: Axes) -> list[Value]:
    """`tensor` broadcast to `shape`, as a value for each position on the axes not in `long`."""
    added = len(shape) - len(tensor.shape)
    varying = tuple([a - added for a in long if a >= added and tensor.shape[a - added] != 1])
    cells = tensor.cells
    if tensor.constant is not None:
        array = compact(tensor.constant)
        if all(array.shape[axis] == 1 for axis in varying):
            cells = as_cells([program.datum(x) for x in array.ravel().tolist()], array.shape, ())
            return _spread(cells, shape, long)
    if cells is not None and tensor.long == varying and len(varying) in (0, len(long)):
        return _spread(cells, shape, long)
    view = view_of(program, tensor, varying).broadcast(shape)
    return [program.load(view.cell(at, long)) for at in positions(shape, long)]


def _spread(cells: np.ndarray, shape: Shape, long: Axes) -> list[Value]:
    wanted = cell_shape(shape, long)
    if cells.size == 1:
        return [cells.item()] * math.prod(wanted)
    return (cells if cells.shape == wanted else np.broadcast_to(cells, wanted)).ravel().tolist()


def view_of(program: Program, tensor: Tensor, long: Axes | None = None) -> View:
    """`tensor` in memory. A constant is laid out for loops over `long`."""
    long = long_axes(tensor.shape) if long is None else long
    if tensor.constant is not None:
        if long not in tensor._layouts:
            stored = program.memory.constant(compact(tensor.constant), long)
            tensor._layouts[long] = stored.broadcast(tensor.shape)
        return tensor._layouts[long]
    if tensor.view is None:
        own = long_axes(tensor.shape) if tensor.cells is None else tensor.long
        tensor.view = write(program, tensor, program.memory.scratch(tensor.shape, own))
    return tensor.view


def contiguous(program: Program, tensor: Tensor) -> View:
    """`tensor` in memory in C order, as routines take it."""
    if () not in tensor._layouts or not tensor._layouts[()].is_contiguous:
        if tensor.constant is not None:
            view = program.memory.constant(tensor.constant)
        elif tensor.view is not None and tensor.view.is_contiguous:
            view = tensor.view
        elif tensor.view is None and len(tensor.shape) == 1:
            view = view_of(program, tensor)
        else:
            view = write(program, tensor, program.memory.scratch(tensor.shape))
        tensor._layouts[()] = view
    return tensor._layouts[()]


def write(program: Program, tensor: Tensor, target: View, combine: str | None = None) -> View:
    """Store `tensor`, broadcast, in `target`."""
    if 0 in target.shape:
        return target
    if tensor.pieces is not None and tensor.view is None and tensor.shape == target.shape:
        if not (tensor.tiled or combine):
            fill(program, target, 0.0)
        for index, piece in tensor.pieces:
            write(program, piece, target.sliced(index), combine if tensor.tiled else "add")
        return target
    own = tensor.cells is not None and tensor.shape == target.shape
    long = tensor.long if own else long_axes(target.shape)
    values = values_of(program, tensor, target.shape, long)
    targets = [target.cell(at, long) for at in positions(target.shape, long)]
    program.store_apart(list(zip(targets, values, strict=True)), combine)
    return target


def fill(program: Program, target: View, number: float) -> None:
    write(program, Tensor((), constant=np.array(number)), target)
