"""`scan`: a recurrence whose body is a graph, and whose derivative is a scan the other way.

Only work that waits for the state is done step by step. Whatever depends on the sequences alone
is done for all steps before the loop, and whatever is not fed back is done after it. Backwards,
all states are known, so the loop is left with a linear recurrence of cotangents.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from autograd.tracer import getval

from ppl.graph.analysis.vectorise import can_vectorise, repeated, vectorise
from ppl.graph.derivative import gradient
from ppl.graph.escapes import escaped
from ppl.graph.evaluator import apply, evaluate, evaluate_batch, run
from ppl.graph.expr import FLOAT, Expr, Shape
from ppl.graph.named import Placeholder
from ppl.graph.op import CONSTANT, Op, constant_value, shape_of
from ppl.graph.ops.elementwise import add, mul_zero_wins, where
from ppl.graph.ops.linalg import matmul
from ppl.graph.ops.structure import concatenate, reshape, slice_, slice_axis, sum_, total, zeros
from ppl.graph.stable_forms import stabilise
from ppl.graph.traits import EVERY
from ppl.graph.walk import dependents, frontier, substitute, toposort

# An array that leaves the loop is held for every step. One larger than this and than the loop's
# own rows stays inside, where it is long enough to be vectorised as it is.
_LARGEST_MOVED = 256
_LARGEST_OUTER_PRODUCT = 100


@dataclass(frozen=True, eq=False)
class Body:
    """One step: the next state, a flat vector, from the last state, rows and fixed values."""

    state: Placeholder
    rows: tuple[Placeholder, ...]
    fixed: tuple[Placeholder, ...]
    next_state: Expr

    @property
    def inputs(self) -> tuple[Placeholder, ...]:
        return self.state, *self.rows, *self.fixed

    @property
    def result(self) -> Expr:
        return self.next_state


class _Scan(Op):
    """Inputs: the first state, the sequences, the fixed values. Result: a state for each row.

    With `backwards`, the steps go from the last row to the first.
    """

    def infer(self, *inputs: Expr, **attrs: Any) -> tuple[Shape, np.dtype]:
        body = attrs["body"]
        rows = len(body.rows)
        for i, (given, expected) in enumerate(zip(inputs, body.inputs, strict=True)):
            if given.shape[1 if 1 <= i <= rows else 0 :] != expected.shape:
                raise ValueError(
                    f"Only the number of steps of a scan can change, but {given!r} now has "
                    f"shape {given.shape}. Build the model again with the new data."
                )
        return (_step_count(inputs[1 : 1 + rows]), body.state.size), FLOAT

    def subgraphs(self, **attrs: Any) -> Sequence[Expr]:
        return (attrs["body"].result,)

    def backward(
        self, positions: Sequence[int], g: Any, result: Any, *inputs: Any, **attrs: Any
    ) -> list[Any]:
        if shape_of(result)[0] == 0:
            return [np.zeros(shape_of(inputs[position])) for position in positions]
        values = g, result, *inputs
        dtypes = FLOAT, FLOAT, *[x.dtype for x in attrs["body"].inputs]
        leaves: list[Expr] = [
            Placeholder("input", tuple(map(int, shape_of(x))), dtype)
            for x, dtype in zip(values, dtypes, strict=True)
        ]
        return replay(_cotangents(positions, *leaves, **attrs), leaves, values)


def replay(outputs: list[Expr], leaves: Sequence[Expr], values: Sequence[Any]) -> list[Any]:
    """A derivative rule that is a graph, run on values that may be nodes, arrays or boxes."""
    is_symbolic = any(isinstance(getval(x), Expr) for x in values)

    def visit(node: Expr, arguments: list[Any]) -> Any:
        if arguments:
            return apply(node, arguments)
        return node if is_symbolic else constant_value(node)

    return run(outputs, dict(zip(leaves, values, strict=True)), visit)


def _step_count(sequences: Sequence[Any], axis: int = 0) -> int:
    lengths = [shape_of(x)[axis] for x in sequences]
    if len(set(lengths)) != 1:
        raise ValueError(f"A scan needs one number of steps, but got {lengths}.")
    return lengths[0]


def step_through(
    evaluator: Callable[..., Any], axis: int, inputs: Sequence[Any], body: Body, backwards: bool
) -> np.ndarray:
    """A scan of arrays whose steps lie along `axis`, with an `evaluator` for its body."""
    state, sequences = inputs[0], inputs[1 : 1 + len(body.rows)]
    fixed = inputs[1 + len(body.rows) :]
    count = _step_count(sequences, axis)
    states = np.empty((count, *np.shape(state)))
    for t in range(count)[:: -1 if backwards else 1]:
        values = state, *[x[(slice(None),) * axis + (t,)] for x in sequences], *fixed
        (state,) = evaluator([body.next_state], dict(zip(body.inputs, values, strict=True)))
        states[t] = state
    return states.swapaxes(0, axis)


scan = _Scan(
    "scan",
    compute=lambda *inputs, **attrs: step_through(evaluate, 0, inputs, **attrs),
    batch=lambda *inputs, **attrs: step_through(evaluate_batch, 1, inputs, **attrs),
    backward_in=EVERY,
)


def iterate(
    state: Placeholder,
    next_state: Expr,
    first: Expr,
    rows: Mapping[Expr, Expr],
    extras: Sequence[Expr] = (),
    backwards: bool = False,
) -> list[Expr]:
    """`next_state` and each of `extras` at every step, stacked along a first axis.

    They are graphs over `state`, which starts as `first`, and over the keys of `rows`, which run
    through the rows of its values.
    """
    _step_count(list(rows.values()))
    next_state, *extras = _stabilised([next_state, *extras], [state, *rows])
    produced, changing = Placeholder("produced", state.shape), dependents([next_state], [state])
    known = {x: part for x, part in _parts(next_state, produced).items() if x in changing}
    movable, changing = _movable(extras, [state, *rows, *known])
    inside = [x for x in dict.fromkeys(extras) if x in changing and x not in movable]

    history = _loop(state, next_state, first, rows, inside, backwards)
    states, *columns = split(history, [x.size for x in (state, *inside)])
    stacks = {**rows, state: states_before(first, states, backwards)}
    for x, column in zip(inside, columns, strict=True):
        stacks[x] = reshape(column, shape=(-1, *x.shape)).astype(x.dtype)
    stacks |= zip(known, vectorise(list(known.values()), {produced: states}), strict=True)
    return [states, *vectorise(extras, stacks)]


def _loop(
    state: Placeholder,
    next_state: Expr,
    first: Expr,
    rows: Mapping[Expr, Expr],
    extras: Sequence[Expr],
    backwards: bool,
) -> Expr:
    """A matrix with a row for each step: its state, and then each of `extras`, flat."""
    if extras:
        next_state = joined([next_state, *extras])
        first = joined([first, zeros((next_state.size - state.size,))])
        own, state = state, Placeholder("state", next_state.shape)
        (next_state,) = substitute([next_state], {own: slice_axis(state, 0, None, own.size)})
    if next_state.size == 0:
        return repeated(next_state, next(iter(rows.values())))

    movable, changing = _movable([next_state], list(rows), staying=[state])
    edge = frontier([next_state], changing - movable)
    moved = [x for x in edge if x in movable] or list(rows)[:1]  # one at least counts the steps
    fixed = [x for x in edge if x not in changing and x.op is not CONSTANT]
    new = {x: Placeholder("input", x.shape, x.dtype) for x in (state, *moved, *fixed)}
    (next_state,) = substitute([next_state], new)
    for node in toposort([next_state]):  # a body is never rebuilt
        for n in node.op.lengths(node.attrs):
            escaped(n, "a shape or a slice within a scan")
    body = Body(
        new[state], tuple([new[x] for x in moved]), tuple([new[x] for x in fixed]), next_state
    )
    return scan(first, *vectorise(moved, rows), *fixed, body=body, backwards=backwards)


def _cotangents(
    positions: Sequence[int], g: Expr, states: Expr, *inputs: Expr, body: Body, backwards: bool
) -> list[Expr]:
    """The cotangents of a scan's inputs at `positions`, given `g`, that of its result."""
    first, count = inputs[0], len(body.rows)
    carried, arriving = (Placeholder("cotangent", body.state.shape) for _ in range(2))
    others = [position for position in positions if position]
    wanted = [body.state, *[body.inputs[position] for position in others]]
    steps = gradient(body.next_state, wanted, carried + arriving)
    if body.state.size == 1:  # with all of its slopes multiplied beforehand, a step is one product
        steps[0] = mul_zero_wins(carried + arriving, gradient(body.next_state, [body.state])[0])

    produced = Placeholder("produced", body.state.shape)
    known = {x: part for x, part in _parts(body.next_state, produced).items() if x.inputs}
    fixed = dict(zip(body.fixed, inputs[1 + count :], strict=True))
    next_carried, *extras = substitute(steps, {**known, **fixed})
    rows: dict[Expr, Expr] = {arriving: g, produced: states}
    rows[body.state] = states_before(first, states, backwards)
    rows |= zip(body.rows, inputs[1:], strict=False)
    terms = [_terms(x) if i > count else [(x,)] for i, x in zip(others, extras, strict=True)]
    factors = list(dict.fromkeys(x for listed in terms for term in listed for x in term))
    start = zeros(first.shape)
    passed, *stacks = iterate(carried, next_carried, start, rows, factors, not backwards)
    stack_of = dict(zip(factors, stacks, strict=True))

    found = {0: slice_(passed, index=(-1 if backwards else 0,))}
    for position, listed in zip(others, terms, strict=True):
        parts = [[stack_of[x] for x in term] for term in listed]
        if position <= count:
            found[position] = parts[0][0]
        else:
            found[position] = reduce(add, [_over_steps(*part) for part in parts])
    return [found[position] for position in positions]


def _terms(cotangent: Expr) -> list[tuple[Expr, ...]]:
    """Its summands, with each large outer product as its two vectors.

    So the cotangent of a matrix that multiplies the state is one matrix product over all steps.
    """
    if cotangent.ndim != 2 or cotangent.size <= _LARGEST_OUTER_PRODUCT:
        return [(cotangent,)]
    if cotangent.op is add and all(x.shape == cotangent.shape for x in cotangent.inputs):
        return [term for x in cotangent.inputs for term in _terms(x)]
    if cotangent.op is mul_zero_wins:
        g, slope = cotangent.inputs
        n, m = cotangent.shape
        slope = where(total(g != 0) > 0, slope, 0.0)  # an unused step may hold NaN
        if {g.shape, slope.shape} == {(n, 1), (m,)}:
            column, row = (g, slope) if g.ndim == 2 else (slope, g)
            return [(reshape(column, shape=(n,)), row)]
    return [(cotangent,)]


def _over_steps(stack: Expr, other: Expr | None = None) -> Expr:
    return sum_(stack, axes=(0,)) if other is None else matmul(stack.T, other)


def joined(parts: Iterable[Expr]) -> Expr:
    """Arrays end to end, as one flat vector of floats."""
    flat = [
        x.astype(FLOAT) if x.ndim == 1 else reshape(x.astype(FLOAT), shape=(-1,)) for x in parts
    ]
    return flat[0] if len(flat) == 1 else concatenate(*flat, axis=0) if flat else zeros((0,))


def split(x: Expr, sizes: Sequence[int]) -> list[Expr]:
    """The consecutive parts of these sizes along the last axis."""
    if len(sizes) == 1:
        return [x]
    edges = np.cumsum([0, *sizes]).tolist()
    return [slice_axis(x, x.ndim - 1, edges[i], edges[i + 1]) for i in range(len(sizes))]


def states_before(first: Expr, states: Expr, backwards: bool) -> Expr:
    start = slice_(first, index=(None,))
    if backwards:
        return slice_axis(concatenate(states, start, axis=0), 0, 1, None)
    return slice_axis(concatenate(start, states, axis=0), 0, None, -1)


def _parts(next_state: Expr, produced: Expr) -> dict[Expr, Expr]:
    """The nodes that `next_state` merely lays out, each as read back from its value `produced`."""
    parts = {next_state: produced}
    if next_state.op is concatenate:
        pieces = split(produced, [x.size for x in next_state.inputs])
        parts |= zip(next_state.inputs, pieces, strict=True)
    for node, value in list(parts.items()):
        while node.op is reshape:
            (node,) = node.inputs
            parts[node] = reshape(value, shape=node.shape)
    return {node: value for node, value in parts.items() if node.dtype == FLOAT and node.size}


def _stabilised(outputs: list[Expr], sources: list[Expr]) -> list[Expr]:
    """Stable forms within a step. Outer graphs are hidden, as their data may yet change."""
    changing = dependents(outputs, sources)
    outer = [x for x in frontier(outputs, changing) if x.op is not CONSTANT]
    hidden = {x: Placeholder("outer", x.shape, x.dtype) for x in outer}
    stable = stabilise(substitute(outputs, hidden))
    return substitute(stable, {placeholder: x for x, placeholder in hidden.items()})


def _movable(
    outputs: Sequence[Expr], known: Sequence[Expr], staying: Sequence[Expr] = ()
) -> tuple[set[Expr], set[Expr]]:
    """The nodes that can be computed for all steps from those `known`, and all that change."""
    changing = dependents(outputs, [*known, *staying])
    movable, largest = set(known), max(_LARGEST_MOVED, *[x.size for x in known])
    for node in toposort(outputs):
        if node in changing and node.inputs and node.size <= largest:
            varying = [x in changing for x in node.inputs]
            ready = all(x in movable for x in node.inputs if x in changing)
            if ready and can_vectorise(node, varying):
                movable.add(node)
    return movable, changing
