"""The functions that the solver's kernels call, derived from a system and compiled.

Each reads its own argument and a frame: see `state.py`. What depends on the parameters alone is
computed once for each subject, by PREPARE, and lies at the end of the frame.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ppl.compiler import Function, compile_function
from ppl.compiler.stages import worth_caching
from ppl.graph import (
    Expr,
    Pass,
    Placeholder,
    Shape,
    as_expr,
    gradient,
    ops,
    stabilise,
    substitute,
    toposort,
)
from ppl.graph.analysis.degree import degrees
from ppl.graph.analysis.vectorise import NoRule, vectorise
from ppl.graph.loop import joined
from ppl.ode import state
from ppl.ode.schemes import Scheme, dormand_prince, exponential_series
from ppl.ode.switches import find_switches
from ppl.ode.system import System, as_vector

DEFAULT_ATOL = 1e-12
MOST_FUSED = 3600  # nodes in all the stages of a step, up to which they are written out
FEW_STATES = 4

Job = tuple[list[Expr], list[Expr]]  # a function's argument and its results

_unpack = Pass("unpack")


@_unpack.rule(ops.slice_)
def element_of_a_list(node: Expr) -> Expr | None:
    """[a, b][1] -> b, so that a function of scalars never builds their vector."""
    (vector,), index = node.inputs, node.attrs["index"]
    if vector.ndim != 1 or node.ndim:
        return None
    if vector.op is ops.slice_ and not vector.inputs[0].ndim:
        return vector.inputs[0]
    if vector.op is ops.concatenate:
        position = index[0] % vector.size
        for part in vector.inputs:
            if position < part.size:
                return ops.slice_(part, index=(position,))
            position -= part.size
    return None


def is_by_elements(system: System) -> bool:
    """Whether each state is a scalar of its own, so that vectors run over the sensitivities."""
    rates = system.rates
    return system.n <= FEW_STATES or (rates.op is ops.concatenate and len(rates.inputs) == system.n)


class Functions(NamedTuple):
    compiled: dict[int, Function]
    n_switches: int
    n_signs: int
    is_forced: bool  # whether the rates change smoothly with the time
    is_series: bool


def _like(parts: Sequence[Expr], *leading: int) -> list[Expr]:
    return [Placeholder("value", (*leading, *x.shape)) for x in parts]


def _inner(a: Sequence[Expr], b: Sequence[Expr]) -> Expr:
    return sum((ops.total(x * y) for x, y in zip(a, b, strict=True)), as_expr(0.0))


class _Graphs:
    """The states are `y`: a list of scalars, or of one vector.

    `places` are the moving parameters, as indices into theta and the shared inputs end to end.
    """

    def __init__(self, system: System, places: Sequence[int], columns: int) -> None:
        self.system, self.places, self.columns = system, np.array(places, int), columns
        y, self.t, self.theta, self.amount, target = system.arguments
        rates, self.y = [system.rates], [y]
        self.jump = system.jump
        if is_by_elements(system):
            self.y = [Placeholder("state") for _ in range(system.n)]
            vector, self.jump = substitute([system.rates, system.jump], {y: as_vector(self.y)})
            rates = _unpack([ops.slice_(vector, index=(i,)) for i in range(system.n)])
        self.switches = find_switches(rates, self.t, self.y)
        self.rates = self.switches.rates
        self.length, self.unit = Placeholder("length"), Placeholder("unit")
        self.scales = Placeholder("scales", (columns,))
        header = self.t, self.length, self.unit, self.amount, target
        self.frame: list[Expr] = [*header, *self.y, *self.switches.modes, self.scales]
        self.parameters = [self.theta, *system.shared]

    def _moving(self) -> dict[Expr, np.ndarray]:
        """The parameters that move, each with the direction of each element, or -1."""
        directions = np.full(sum(x.size for x in self.parameters), -1)
        directions[self.places] = np.arange(len(self.places))
        edges = np.cumsum([x.size for x in self.parameters])[:-1]
        parts = zip(self.parameters, np.split(directions, edges), strict=True)
        return {x: part.reshape(x.shape) for x, part in parts if (part >= 0).any()}

    def _pushed(self, tangents: Mapping[Expr, Expr]) -> list[Expr]:
        """The rates' derivatives along rows of `tangents`, by transposing the reverse pass."""
        cotangents, one = _like(self.rates), _like(list(tangents))
        pulled = gradient(_inner(cotangents, self.rates), list(tangents))
        pushed = gradient(_inner(pulled, one), cotangents)
        pushed = stabilise(substitute(pushed, {x: ops.zeros(x.shape) for x in cotangents}))
        rows = dict(zip(one, tangents.values(), strict=True))
        try:
            return vectorise(pushed, rows)
        except NoRule:
            count = next(iter(rows.values())).shape[0]
            each = [substitute(pushed, {x: rows[x][k] for x in one}) for k in range(count)]
            return [
                ops.concatenate(*[x[None] for x in xs], axis=0) for xs in zip(*each, strict=True)
            ]

    def jacobian(self) -> list[Expr]:
        eye = np.eye(self.system.n)
        seeds = [eye] if self.y[0].ndim else list(eye)
        return [x.T for x in self._pushed(dict(zip(self.y, map(as_expr, seeds), strict=True)))]

    def with_sensitivities(self) -> Job:
        """The values that are integrated, and their rates."""
        values: list[Expr] = [*self.y]
        rates = self.rates
        if self.columns:
            tangents: dict[Expr, Expr] = dict(zip(self.y, _like(self.y, self.columns), strict=True))
            values = [*self.y, *tangents.values()]
            for x, directions in self._moving().items():
                tangents[x] = as_expr(np.equal.outer(np.arange(self.columns), directions) * 1.0)
            rates = [*rates, *self._pushed(tangents)]
        own = _like(values)  # those in the frame serve the other functions
        return own, substitute(rates, dict(zip(values, own, strict=True)))

    def pulled(self, outputs: Sequence[Expr], *first: Expr) -> Job:
        """From the outputs' cotangents, those of `first`, the states and the moving parameters."""
        cotangents, moving = _like(outputs), self._moving()
        found = gradient(_inner(cotangents, outputs), [*first, *self.y, *moving])
        count = len(first) + len(self.y)
        for i, directions in enumerate(moving.values(), count):
            if (directions < 0).any():
                found[i] = ops.take(joined([found[i]]), np.flatnonzero(directions >= 0))
        return cotangents, found

    def is_linear(self) -> bool:
        """With coefficients that are constant in time."""
        degree = degrees(self.rates, self.y)
        is_affine = all(degree.get(x, 0) <= 1 for x in self.rates)
        return is_affine and not self.switches.gaps and self.t not in set(toposort(self.rates))

    def step(self, values: list[Expr], rates: list[Expr], scheme: Scheme) -> Job:
        """An explicit step in one piece, so that its stages stay in registers."""

        def rates_at(share: float, point: list[Expr]) -> list[Expr]:
            at = zip([self.t, *values], [self.t + share * self.length, *point], strict=True)
            return substitute(rates, dict(at))

        first = _like(values)
        new, last, bulges, errors = scheme(rates_at, values, first, self.length)
        atol, half = absolute_tolerances(self.system), 0.5 * self.system.settings.rtol
        floors = [self.unit * x for x in ([atol] if self.y[0].ndim else atol.tolist())]
        scales = self.scales[:, None] if self.y[0].ndim else self.scales
        powers: dict[Shape, Expr] = {}
        for i, error in enumerate(errors):
            tolerance = floors[i] + half * (abs(values[i]) + abs(new[i]))
            floors.append(tolerance * scales)  # of this state's sensitivities, which come later
            power = ops.square(ops.square(error / tolerance))
            powers[power.shape] = powers[power.shape] + power if power.shape in powers else power
        excess = sum(map(ops.total, powers.values()), as_expr(0.0))
        return [*values, *first], [*new, *last, *bulges, excess]


def absolute_tolerances(system: System) -> np.ndarray:
    return np.full(system.n, system.settings.atol or DEFAULT_ATOL)


@functools.lru_cache(maxsize=32)
def functions_of(
    system: System,
    places: tuple[int, ...],
    columns: int,
    is_adjoint: bool,
    has_doses: bool,
    has_few_rows: bool,
) -> Functions:
    graphs = _Graphs(system, places, columns)
    gaps, has_gradient = graphs.switches.gaps, is_adjoint or columns > 0
    jobs = {state.RATE: graphs.with_sensitivities()}
    most_stages = MOST_FUSED // len(toposort(jobs[state.RATE][1]))
    is_series = system.settings.method == "auto" and has_few_rows and not is_adjoint
    is_series = is_series and most_stages >= state.TERMS and graphs.is_linear()
    if system.settings.method != "radau" and most_stages >= len(state.STAGES):
        scheme = exponential_series if is_series else dormand_prince
        jobs[state.STEP] = graphs.step(*jobs[state.RATE], scheme)
    if system.settings.method != "rk45":
        jobs[state.JACOBIAN] = [], graphs.jacobian()
    if gaps:
        jobs[state.GAPS] = [], gaps
    if has_doses:
        jobs[state.JUMP] = [], [graphs.jump]
    if gaps and has_gradient:
        jobs[state.GAP_BACK] = graphs.pulled(gaps, graphs.t, graphs.amount)
    if has_doses and has_gradient:
        jobs[state.JUMP_BACK] = graphs.pulled([graphs.jump], graphs.t, graphs.amount)
    if is_adjoint:
        jobs[state.ADJOINT] = graphs.pulled(graphs.rates)
    is_forced = graphs.t in set(toposort(graphs.rates))
    n_switches = sum(gap.size for gap in gaps)
    return Functions(
        _compile(graphs, jobs), n_switches, graphs.switches.n_signs, is_forced, is_series
    )


def _compile(graphs: _Graphs, jobs: Mapping[int, Job]) -> dict[int, Function]:
    outputs = [x for _, results in jobs.values() for x in results]
    late = [*graphs.frame, *(x for own, _ in jobs.values() for x in own)]
    cache = {x: Placeholder("cached", x.shape, x.dtype) for x in worth_caching(outputs, late)}
    frame = [*graphs.frame, *cache.values()]
    compiled = {state.PREPARE: compile_function([graphs.theta], list(cache), graphs.system.shared)}
    for key, (own, results) in jobs.items():
        compiled[key] = compile_function(own, substitute(results, cache), frame)
    return compiled
