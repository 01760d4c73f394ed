"""Lowering of views, reductions, gathers and scatters."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ppl.compiler.loops.formulas import FORMULAS
from ppl.compiler.loops.lowering import Lowering, lowers
from ppl.compiler.loops.memory import View
from ppl.compiler.loops.program import Program, Value
from ppl.compiler.loops.tensors import (
    SHORT,
    Axes,
    Tensor,
    as_cells,
    cell_shape,
    contiguous,
    fill,
    from_values,
    in_memory,
    long_axes,
    positions,
    values_of,
    view_of,
)
from ppl.compiler.routines import ARRAYS
from ppl.graph import Expr, Shape, ops
from ppl.graph.ops.structure import ALL, Index, python_index

# Runs of one index at least this long, on average, are summed as vectors.
_SEGMENT_LENGTH = 6


def cells_of(program: Program, tensor: Tensor, long: Axes) -> np.ndarray:
    return as_cells(values_of(program, tensor, tensor.shape, long), tensor.shape, long)


def _kept_whole(shape: Shape, index: Index, long: Axes) -> tuple[Axes, tuple[Any, ...]] | None:
    """If `index` keeps the `long` axes whole: their places after it, and its form for cells."""
    places, for_cells, axis, place = {}, [], 0, 0
    for entry in (*index, *[ALL] * (len(shape) - sum(entry is not None for entry in index))):
        if entry is not None and axis in long:
            if not isinstance(entry, tuple) or slice(*entry).indices(shape[axis]) != (
                0,
                shape[axis],
                1,
            ):
                return None
            places[axis], entry = place, ALL
        for_cells.append(entry)
        axis += entry is not None
        place += entry is None or isinstance(entry, tuple)
    return tuple([places[axis] for axis in long]), (*python_index(tuple(for_cells)), ...)


@lowers(ops.slice_)
def _slice(lowering: Lowering, node: Expr, x: Tensor) -> Tensor:
    index = node.attrs["index"]
    if x.cells is not None and (kept := _kept_whole(x.shape, index, x.long)):
        return Tensor(node.shape, x.cells[kept[1]], kept[0])
    return in_memory(view_of(lowering.program, x).sliced(index))


def transposed(program: Program, x: Tensor, axes: Axes) -> Tensor:
    shape = tuple([x.shape[axis] for axis in axes])
    if x.constant is not None:
        return Tensor(shape, constant=x.constant.transpose(axes))
    if x.cells is not None:
        return Tensor(shape, x.cells.transpose(axes), tuple([axes.index(axis) for axis in x.long]))
    return in_memory(view_of(program, x).transposed(axes))


@lowers(ops.transpose)
def _transpose(lowering: Lowering, node: Expr, x: Tensor) -> Tensor:
    return transposed(lowering.program, x, node.attrs["axes"])


def reshaped(program: Program, x: Tensor, shape: Shape) -> Tensor:
    if x.shape == shape:
        return x
    if x.constant is not None:
        return Tensor(shape, constant=x.constant.reshape(shape))
    if x.cells is not None:
        old, new = ([a for a, n in enumerate(s) if n != 1] for s in (x.shape, shape))
        if not x.long or [x.shape[a] for a in old] == [shape[a] for a in new]:
            long = tuple([new[old.index(axis)] for axis in x.long])
            return Tensor(shape, x.cells.reshape(cell_shape(shape, long)), long)
    view = (x.view and x.view.reshaped(shape)) or contiguous(program, x).reshaped(shape)
    assert view
    return in_memory(view)


@lowers(ops.reshape)
def _reshape(lowering: Lowering, node: Expr, x: Tensor) -> Tensor:
    return reshaped(lowering.program, x, node.shape)


@lowers(ops.broadcast_to)
def _broadcast(lowering: Lowering, node: Expr, x: Tensor) -> Tensor:
    long = long_axes(node.shape)
    return from_values(values_of(lowering.program, x, node.shape, long), node.shape, long)


def _assemble(
    program: Program, shape: Shape, pieces: Sequence[tuple[Index, Tensor]], tiled: bool
) -> Tensor:
    """Zeros with `pieces` written in: as values if they part only short axes, else in memory."""
    long = long_axes(shape)
    pieces = [(index, piece) for index, piece in pieces if 0 not in piece.shape]
    places = [_kept_whole(shape, index, long) for index, _ in pieces]
    if all(places):
        cells = np.full(cell_shape(shape, long), program.number(0.0), object)
        for (_, piece), place in zip(pieces, places, strict=True):
            assert place
            cells[place[1]] = cells_of(program, piece, place[0])
        return Tensor(shape, cells, long)
    for _, piece in pieces:
        if piece.pieces is not None:
            view_of(program, piece)  # pieces of pieces would be written by recursion
    return Tensor(shape, pieces=pieces, tiled=tiled)


@lowers(ops.unslice)
def _unslice(lowering: Lowering, node: Expr, x: Tensor) -> Tensor:
    return _assemble(lowering.program, node.shape, [(node.attrs["index"], x)], tiled=False)


@lowers(ops.concatenate)
def _concatenate(lowering: Lowering, node: Expr, *parts: Tensor) -> Tensor:
    axis = node.attrs["axis"]
    edges = np.cumsum([0, *[part.shape[axis] for part in parts]]).tolist()
    pieces = [((*[ALL] * axis, (edges[i], edges[i + 1], 1)), part) for i, part in enumerate(parts)]
    return _assemble(lowering.program, node.shape, pieces, tiled=True)


def reduced(program: Program, combine: str, x: Tensor, axes: Axes) -> Tensor:
    """The sum ("add") or maximum ("max") of `x` over `axes`."""
    shape = tuple([n for axis, n in enumerate(x.shape) if axis not in axes])
    if 0 in x.shape:
        return Tensor(shape, constant=np.zeros(shape))
    long = long_axes(x.shape) if x.cells is None else x.long
    short = [axis for axis in axes if axis not in long]
    cells = np.moveaxis(cells_of(program, x, long), short, range(len(short)))
    groups = cells.reshape(math.prod(cells.shape[: len(short)]), -1).T.tolist()
    pair = FORMULAS[ops.add if combine == "add" else ops.maximum]
    values: list[Value] = [functools.reduce(pair, group) for group in groups]

    kept = [axis for axis in range(len(x.shape)) if axis not in axes]
    still_long = tuple([kept.index(axis) for axis in long if axis in kept])
    domain = tuple([x.shape[axis] for axis in long])
    if len(still_long) == len(long):
        return from_values(values, shape, still_long)
    if not still_long:
        return from_values([program.reduce(combine, v, domain) for v in values], shape, ())
    result = program.memory.scratch(shape, still_long)
    fill(program, result, 0.0 if combine == "add" else -math.inf)
    strides = tuple([result.strides[kept.index(axis)] if axis in kept else 0 for axis in long])
    targets = [
        result.cell(at, still_long)._replace(shape=domain, strides=strides)
        for at in positions(shape, still_long)
    ]
    program.store_apart(list(zip(targets, values, strict=True)), combine)
    return in_memory(result)


@lowers(ops.sum_, ops.max_)
def _reduce(lowering: Lowering, node: Expr, x: Tensor) -> Tensor:
    return reduced(lowering.program, "add" if node.op is ops.sum_ else "max", x, node.attrs["axes"])


@lowers(ops.take)
def _take(lowering: Lowering, node: Expr, x: Tensor, index: Tensor) -> Tensor:
    program, n, long = lowering.program, x.shape[0], long_axes(node.shape)
    if n == 0:
        return Tensor(node.shape, constant=np.full(node.shape, np.nan))
    source = view_of(program, x)
    first_row = source.sliced((0,)).broadcast(node.shape)
    rows = [first_row.cell(at, long) for at in positions(node.shape, long)]
    index = reshaped(program, index, index.shape + (1,) * (len(x.shape) - 1))
    if index.constant is not None:
        own = tuple([axis for axis in long if index.shape[axis] != 1])
        offsets = index.constant % n * source.strides[0]
        if not own:
            moves = np.broadcast_to(offsets, cell_shape(node.shape, long)).ravel().tolist()
            moved = [
                row._replace(offset=row.offset + d) for row, d in zip(rows, moves, strict=True)
            ]
            return from_values([program.load(row) for row in moved], node.shape, long)
        stored = in_memory(program.memory.constant(offsets, own, indices=True))
        indices = values_of(program, stored, node.shape, long)
        values = [program.load(row, i, 1) for row, i in zip(rows, indices, strict=True)]
        return from_values(values, node.shape, long)

    def checked(row: View, i: Value) -> Value:
        length = program.datum(n)
        i = (i < 0.0).select(i + length, i)
        safe = (i > 0.0).select((i < length).select(i, length - 1.0), 0.0)
        value = program.load(row, safe, source.strides[0])
        return safe.apply("==", i).select(value, math.nan) if node.dtype.kind == "f" else value

    indices = values_of(program, index, node.shape, long)
    return from_values(list(map(checked, rows, indices)), node.shape, long)


@lowers(ops.scatter_add)
def _scatter_add(lowering: Lowering, node: Expr, values: Tensor, index: Tensor) -> Tensor:
    """A vector scatter would lose repeated indices, so a routine does one column at a time."""
    program, count, length = lowering.program, math.prod(index.shape), node.shape[0]
    if count == 0:
        return Tensor(node.shape, constant=np.zeros(node.shape))
    rank, extra = len(index.shape), len(node.shape) - 1
    columns = contiguous(
        program, transposed(program, values, (*range(rank, rank + extra), *range(rank)))
    )
    result = program.memory.scratch((*node.shape[1:], length))
    sizes = [math.prod(node.shape[1:]), count, length]
    if index.constant is None:
        routine, indices = "scatter_checked", [contiguous(program, index)]
    else:
        flat = index.constant.ravel() % length
        starts = np.flatnonzero(np.diff(flat, prepend=-1, append=-1))
        routine, tables = "scatter", [flat]
        if len(starts) * _SEGMENT_LENGTH <= count:
            routine, tables = "scatter_segments", [starts, flat[starts[:-1]]]
            sizes.append(len(starts) - 1)
        indices = [program.memory.constant(table, indices=True) for table in tables]
    program.call(ARRAYS.address(routine), [columns, *indices, *sizes], result)
    return in_memory(result.transposed((extra, *range(extra))))


@lowers(ops.cumsum, ops.argsort)
def _along_rows(lowering: Lowering, node: Expr, x: Tensor) -> Tensor:
    program, long, n = lowering.program, long_axes(x.shape), x.shape[-1]
    if node.op is ops.cumsum and n <= SHORT and len(x.shape) - 1 not in long:
        return Tensor(node.shape, np.cumsum(cells_of(program, x, long), axis=-1), long)
    return lowering.by_routine(node, ARRAYS.address(node.op.name), x, node.size // n, n)
