"""The operations that solve a system and differentiate the solution.

Their inputs are those of `state.INPUTS`. Rows and doses are sorted by subject and then by time, and
`own` has each subject's initial states and theta. Doses without subjects go to every subject.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from autograd.tracer import getval

from ppl.compiler import Function
from ppl.compiler.cost import cost_of
from ppl.compiler.machine_code import compiled
from ppl.graph import FLOAT, Expr, Op, Placeholder, Shape, constant_value, ops
from ppl.graph.op import OPS, shape_of
from ppl.graph.tally import reporting_failures
from ppl.graph.traits import EVERY
from ppl.ode import solver
from ppl.ode.schedule import check_schedule
from ppl.ode.solver import Directions
from ppl.ode.system import System

STEP_OVERHEAD = 150  # in the units of `cost_of`
# A second derivative is a central difference of this relative length, at these tolerances.
DIFFERENCE, FINE_RTOL = 1e-4, 1e-11


class _Solving(Op):
    """Its value always comes from compiled code. `first` inputs precede those of the solve."""

    first = 0
    solves_ode = True

    def __reduce__(self) -> tuple[Any, ...]:
        return _operation, (self.name,)  # loading it imports this module

    def subgraphs(self, **attrs: Any) -> Sequence[Expr]:
        return attrs["system"].rates, attrs["system"].jump

    def differentiates(self, position: int) -> bool:
        return position - self.first not in (-1, *range(solver.SUBJECTS, solver.OWN))

    def own_cost(self, node: Expr) -> int:
        system, inputs = node.attrs["system"], node.inputs[self.first :]
        rows, steps = solver.rows_and_steps(inputs)
        cost = solver.subject_count(inputs) * steps
        cost *= STEP_OVERHEAD + 6 * cost_of([system.rates]) + 10 * system.n
        if "directions" in node.attrs:
            cost *= solver.gradient_cost(system, node.attrs["directions"], rows)
        return int(cost)

    def compute(self, *inputs: Any, **attrs: Any) -> np.ndarray:
        return self._each(*[np.asarray(x)[None] for x in inputs], **attrs)[0]

    def _each(self, *inputs: np.ndarray, **attrs: Any) -> np.ndarray:
        shapes = tuple([x.shape[1:] for x in inputs])
        function, shape = _compiled(self, shapes, tuple(attrs.items()))
        work, results = function.new_workspace(), np.empty((len(inputs[0]), *shape))
        for i, result in enumerate(results):
            row = np.concatenate([x[i].ravel() for x in inputs], dtype=float)
            result[...] = function(row, work=work).reshape(shape)
        return results

    def fold(self, *values: np.ndarray, **attrs: Any) -> np.ndarray:
        with reporting_failures([Expr(self, (), attrs, (), FLOAT)], "Its states are NaN."):
            return self.compute(*values, **attrs)


def _operation(name: str) -> Op:
    return OPS[name]


@functools.lru_cache(maxsize=64)
def _compiled(op: Op, shapes: tuple[Shape, ...], attrs: tuple[Any, ...]) -> tuple[Function, Shape]:
    leaves = [Placeholder("input", shape) for shape in shapes]
    node = op(*leaves, **dict(attrs))
    return compiled(leaves, [], [node]), node.shape


def _parts(flat: Any, inputs: Sequence[Any], positions: Sequence[int]) -> list[Any]:
    edges = np.cumsum([0, *[np.prod(shape_of(x), dtype=int) for x in inputs]]).tolist()
    return [
        ops.reshape(ops.slice_axis(flat, 0, edges[i], edges[i + 1]), shape=shape_of(inputs[i]))
        for i in positions
    ]


def _directions(system: System, inputs: Sequence[Any], positions: Sequence[int]) -> Directions:
    nodes = [
        x if isinstance(x, Expr) else Placeholder("input", np.shape(x)) for x in map(getval, inputs)
    ]
    return solver.directions_of(system, nodes, positions)


class _Solve(_Solving):
    """The states, with a row for each time."""

    def infer(self, *inputs: Expr, **attrs: Any) -> tuple[Shape, np.dtype]:
        known = map(constant_value, inputs[: solver.OWN])
        check_schedule(*known, n_subjects=inputs[solver.OWN].shape[0], n_states=attrs["system"].n)
        return (inputs[solver.TIMES].shape[0], attrs["system"].n), FLOAT

    def backward(
        self, positions: Sequence[int], g: Any, result: Any, *inputs: Any, **attrs: Any
    ) -> list[Any]:
        directions = _directions(attrs["system"], inputs, positions)
        return _parts(
            pull_back(g, result, *inputs, **attrs, directions=directions), inputs, positions
        )


class _PullBack(_Solving):
    """From the cotangent of the states and the states themselves: those of all inputs, flat."""

    first = 2

    def infer(self, *inputs: Expr, **attrs: Any) -> tuple[Shape, np.dtype]:
        return (int(sum(x.size for x in inputs[self.first :])),), FLOAT

    def backward(
        self, positions: Sequence[int], g: Any, result: Any, *inputs: Any, **attrs: Any
    ) -> list[Any]:
        """By symmetry, a central difference along `g`, of solves at finer tolerances."""
        of_states, inputs, system = inputs[0], inputs[self.first :], attrs["system"]
        rtol = min(system.settings.rtol, FINE_RTOL)
        atol = system.settings.atol and tuple([x * 1e-3 for x in system.settings.atol])
        fine = system._replace(settings=system.settings._replace(rtol=rtol, atol=atol))
        moved = [i - self.first for i in positions if i]
        directions = _directions(system, inputs, moved)
        smooth = [i for i in range(len(inputs)) if solve.differentiates(i)]
        changes = dict(zip(smooth, _parts(g, inputs, smooth), strict=True))
        reach: Any = 1e-100
        for i, change in changes.items():
            size = ops.where(ops.equal(inputs[i], 0.0), 1.0, ops.abs_(inputs[i]))
            reach = reach + ops.total(ops.abs_(change) / size)
        length, sides = ops.stop_gradient(DIFFERENCE / reach), []
        for step in length, -length:
            at = [x + step * changes[i] if i in changes else x for i, x in enumerate(inputs)]
            states = solve(*at, system=fine, tally=attrs["tally"])
            slopes = self(
                of_states, states, *at, system=fine, tally=attrs["tally"], directions=directions
            )
            sides.append((states, slopes))
        of_first, flat = ((up - down) / (2 * length) for up, down in zip(*sides, strict=True))
        return [of_first] * (0 in positions) + _parts(flat, inputs, moved)


class _Sensitivities(_Solving):
    """Of shape (rows, states, directions)."""

    def infer(self, *inputs: Expr, **attrs: Any) -> tuple[Shape, np.dtype]:
        rows = inputs[solver.TIMES].shape[0]
        return (rows, attrs["system"].n, attrs["directions"].columns), FLOAT

    def backward(self, positions: Sequence[int], *values: Any, **attrs: Any) -> list[Any]:
        raise TypeError(
            "The sensitivities of return_sens=True have no gradient, so a model's density cannot "
            "depend on them. Use them in a pm.Deterministic."
        )


solve = _Solve("ode_solve", backward_in=EVERY)
pull_back = _PullBack("ode_pull_back", backward_in=EVERY)
sensitivities = _Sensitivities("ode_sensitivities", backward_in=EVERY)
for _op in solve, pull_back, sensitivities:
    _op.batch = _op._each
