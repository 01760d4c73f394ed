"""Lowering of the operations in `ops.py`, each to a call of the solver's kernel."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from ppl.compiler.loops.lowering import Lowering, lowers
from ppl.compiler.loops.memory import View
from ppl.compiler.loops.program import Arguments, Call
from ppl.compiler.loops.tensors import Tensor, contiguous, in_memory, write
from ppl.graph import Expr, Shape
from ppl.native import Library
from ppl.ode.ops import pull_back, sensitivities, solve
from ppl.ode.solver import Directions, Solver
from ppl.ode.state import COTANGENTS, STATES, WHOLE_ROWS

KERNELS = Library("ppl.ode.kernels")
_INPUTS, _KEPT = 1, 3  # among the kernel's arguments


class _Caller:
    """A node's solver, with its memory."""

    def __init__(self, lowering: Lowering, node: Expr, inputs: Sequence[Expr]) -> None:
        directions = node.attrs.get("directions", Directions())
        self.solver = Solver(node.attrs["system"], inputs, directions, node.attrs["tally"])
        lowering.callbacks.append(self.solver)
        self.program, memory = lowering.program, lowering.program.memory
        self.plan = memory.constant(self.solver.plan, indices=True)
        self.work = memory.scratch((self.solver.work_size,))
        self.kept = memory.scratch(self.solver.kept_shape)

    def end_to_end(self, inputs: Sequence[Tensor]) -> View:
        edges = [0, *itertools.accumulate(math.prod(x.shape) for x in inputs)]
        flat = self.program.memory.scratch((edges[-1],))
        for x, start, stop in zip(inputs, edges, edges[1:], strict=False):
            if stop > start and (target := flat.sliced(((start, stop, 1),)).reshaped(x.shape)):
                write(self.program, x, target)
        return flat

    def arguments(self, flat: View | int, task: int, *states_and_g: View) -> Arguments:
        return [self.plan, flat, self.work, self.kept, *(states_and_g or [self.kept] * 2), task]

    def call(self, shape: Shape, flat: View | int, task: int, *states_and_g: View) -> View:
        arguments, result = (
            self.arguments(flat, task, *states_and_g),
            self.program.memory.scratch(shape),
        )
        return self.program.call(KERNELS.address("solve"), arguments, result)

    def plain_solve(self, states: View) -> Call | None:
        """The call that gives `states`, if it is in this program and keeps nothing else."""
        for call in self.program.statements:
            if isinstance(call, Call) and call.arguments[-1] is states:
                kept = call.routine == KERNELS.address("solve") and call.arguments[_KEPT]
                return call if isinstance(kept, View) and kept.shape == states.shape else None
        return None


@lowers(solve)
def _solve(lowering: Lowering, node: Expr, *inputs: Tensor) -> Tensor:
    caller = _Caller(lowering, node, node.inputs)
    return in_memory(caller.call(node.shape, caller.end_to_end(inputs), STATES))


@lowers(sensitivities)
def _sensitivities(lowering: Lowering, node: Expr, *inputs: Tensor) -> Tensor:
    caller = _Caller(lowering, node, node.inputs)
    rows = caller.call(caller.kept.shape, caller.end_to_end(inputs), WHOLE_ROWS)
    strides = rows.strides[0], *caller.solver.strides
    return in_memory(View(rows.buffer, node.shape[1], node.shape, strides))


@lowers(pull_back)
def _pull_back(
    lowering: Lowering, node: Expr, g: Tensor, states: Tensor, *inputs: Tensor
) -> Tensor:
    """The solve that gave the states is made to find their sensitivities too, if it is at hand."""
    caller = _Caller(lowering, node, node.inputs[pull_back.first :])
    solved = contiguous(caller.program, states)
    plain, needs_more = caller.plain_solve(solved), caller.kept.shape != solved.shape
    flat = plain.arguments[_INPUTS] if plain else caller.end_to_end(inputs)
    if needs_more and plain:
        plain.arguments = [*caller.arguments(flat, STATES), solved]
    elif needs_more:
        solved = caller.call(solved.shape, flat, STATES)
    return in_memory(
        caller.call(node.shape, flat, COTANGENTS, solved, contiguous(caller.program, g))
    )
