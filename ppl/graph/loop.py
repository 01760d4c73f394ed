"""`scan`: a recurrence whose body is a graph, and whose derivative is a scan run backwards."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ppl.graph.derivative import gradient
from ppl.graph.evaluator import evaluate, evaluate_batch
from ppl.graph.expr import FLOAT, Expr, Shape
from ppl.graph.named import Placeholder
from ppl.graph.op import CONSTANT, Op, as_expr, shape_of
from ppl.graph.stable_forms import stabilise
from ppl.graph.structure import ALL, concatenate, flip, reshape, slice_, slice_axis
from ppl.graph.walk import dependents, substitute, toposort


@dataclass(frozen=True, eq=False)
class Body:
    """One step: the next state, a flat vector, from the last state, rows and fixed values."""

    state: Placeholder
    rows: tuple[Placeholder, ...]
    fixed: tuple[Placeholder, ...]
    next_state: Expr
    _reversed: dict[tuple[int, ...], Body] = field(default_factory=dict, repr=False)

    @property
    def inputs(self) -> tuple[Placeholder, ...]:
        return self.state, *self.rows, *self.fixed

    def reversed(self, positions: tuple[int, ...]) -> Body:
        """The step of the backward scan for the inputs at `positions`, which start with 0.

        Its rows are the cotangent, the earlier state and this body's rows. Its state is, end to
        end, the cotangents of the state and of each row, and the running sums for fixed values.
        """
        if positions not in self._reversed:
            wanted = [self.inputs[position] for position in positions]
            state = Placeholder("cotangents", (sum(x.size for x in wanted),))
            arriving = Placeholder("cotangent", self.state.shape)
            carried = _split(state, 0, [x.size for x in wanted])
            cotangents = gradient(self.next_state, wanted, carried[0] + arriving)
            parts = [
                reshape(g, shape=(-1,)) + (before if position > len(self.rows) else 0.0)
                for position, g, before in zip(positions, cotangents, carried, strict=True)
            ]
            (next_state,) = stabilise([concatenate(*parts, axis=0)])
            rows = arriving, self.state, *self.rows
            self._reversed[positions] = Body(state, rows, self.fixed, next_state)
        return self._reversed[positions]


def _split(x: Any, axis: int, sizes: Sequence[int]) -> list[Any]:
    edges = np.cumsum([0, *sizes]).tolist()
    return [slice_axis(x, axis, edges[i], edges[i + 1]) for i in range(len(sizes))]


def _step_count(sequences: Sequence[Any], steps: int | None, axis: int = 0) -> int:
    lengths = [shape_of(x)[axis] for x in sequences] + ([] if steps is None else [steps])
    if len(set(lengths)) != 1:
        raise ValueError(f"A scan needs one number of steps, but got {lengths}.")
    return lengths[0]


class _Scan(Op):
    """Inputs: the first state, the sequences, the fixed values. Result: a state for each step."""

    def infer(self, *inputs: Expr, **attrs: Any) -> tuple[Shape, np.dtype]:
        body = attrs["body"]
        rows = len(body.rows)
        for i, (given, expected) in enumerate(zip(inputs, body.inputs, strict=True)):
            if given.shape[1 if 1 <= i <= rows else 0 :] != expected.shape:
                raise ValueError(
                    f"Only the number of steps of a scan can change, but {given!r} now has "
                    f"shape {given.shape}. Build the model again with the new data."
                )
        return (_step_count(inputs[1 : 1 + rows], attrs["steps"]), body.state.size), FLOAT

    def differentiates(self, position: int) -> bool:
        return True

    def backward(
        self, positions: Sequence[int], g: Any, result: Any, *inputs: Any, **attrs: Any
    ) -> list[Any]:
        body, first = attrs["body"], inputs[0]
        if shape_of(result)[0] == 0:
            return [np.zeros(shape_of(inputs[position])) for position in positions]
        wanted = tuple(sorted({0, *positions}))
        back, rows = body.reversed(wanted), len(body.rows)
        earlier = concatenate(slice_(first, index=(None,)), slice_axis(result, 0, None, -1), axis=0)
        sequences = [flip(x, 0) for x in (g, earlier, *inputs[1 : 1 + rows])]
        start = np.zeros(back.state.shape)
        states = self(start, *sequences, *inputs[1 + rows :], body=back, steps=None)
        parts = _split(states, 1, [body.inputs[position].size for position in wanted])
        cotangents = {
            position: flip(part, 0) if 1 <= position <= rows else slice_(part, index=(-1, ALL))
            for position, part in zip(wanted, parts, strict=True)
        }
        return [reshape(cotangents[i], shape=shape_of(inputs[i])) for i in positions]


def _run(
    evaluator: Callable[..., Any], axis: int, inputs: Sequence[Any], body: Body, steps: int | None
) -> np.ndarray:
    state, sequences = inputs[0], inputs[1 : 1 + len(body.rows)]
    fixed = inputs[1 + len(body.rows) :]
    count = _step_count(sequences, steps, axis)
    states = np.empty((count, *np.shape(state)))
    for t in range(count):
        values = state, *[x[(slice(None),) * axis + (t,)] for x in sequences], *fixed
        (state,) = evaluator([body.next_state], dict(zip(body.inputs, values, strict=True)))
        states[t] = state
    return states.swapaxes(0, axis)


scan = _Scan(
    "scan",
    compute=lambda *inputs, body, steps: _run(evaluate, 0, inputs, body, steps),
    batch=lambda *inputs, body, steps: _run(evaluate_batch, 1, inputs, body, steps),
)


def recurrence(
    step: Callable[..., Any], first: Any, sequences: Sequence[Any] = (), steps: int | None = None
) -> Expr:
    """The states `step(state, *rows)`, one for each row of `sequences`, as a matrix.

    States are flat float vectors, and `first` is not among the result. `step` may use any outer
    expression: whatever does not change from step to step is computed once, outside the loop.
    """
    first, sequences = as_expr(first).astype(FLOAT), [as_expr(x) for x in sequences]
    state = Placeholder("state", first.shape)
    rows = tuple(Placeholder("row", x.shape[1:], x.dtype) for x in sequences)
    next_state = as_expr(step(state, *rows)).astype(FLOAT)
    if next_state.shape != state.shape:
        raise ValueError(f"A step turned a state of shape {state.shape} into {next_state.shape}.")

    changing = dependents([next_state], [state, *rows])
    used = [x for node in toposort([next_state]) if node in changing for x in node.inputs]
    outer = [x for x in dict.fromkeys([*used, next_state]) if x not in changing]
    fixed = {x: Placeholder("fixed", x.shape, x.dtype) for x in outer if x.op is not CONSTANT}
    (next_state,) = stabilise(substitute([next_state], fixed))
    body = Body(state, rows, tuple(fixed.values()), next_state)
    return scan(first, *sequences, *fixed, body=body, steps=steps)
