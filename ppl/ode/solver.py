"""The plan that the kernels follow for one node: its sizes, its functions and its workspace."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ppl.compiler.function import LINE
from ppl.graph import Expr, constant_value, leaves
from ppl.graph.analysis.dependence import follow_labels
from ppl.graph.tally import Tally
from ppl.native import vector_width
from ppl.native.struct import REAL
from ppl.ode import state
from ppl.ode.functions import absolute_tolerances, functions_of, is_by_elements
from ppl.ode.system import System

TIMES, DOSE_TIMES, AMOUNTS, T0, SUBJECTS, DOSE_SUBJECTS, DOSE_STATES, OWN, SHARED = range(9)
USUAL_STEPS, STEPS_FOR_A_DOSE = 80, 20
SERIES_COST = 2.5  # of a step, in those of the explicit pair
LONGEST_TAPE = 2**25  # doubles, of which only those in use take memory
# In solves without a gradient: an adjoint, and what each row adds by restarting it. Then a column
# of sensitivities, which costs less where the states are scalars and the columns fill vectors.
ADJOINT_COST, ROW_COST, COLUMN_COST, SCALAR_COLUMN_COST = 5.0, 0.06, 0.5, 0.22


class Directions(NamedTuple):
    """What a gradient is taken in.

    `places` index one subject's initial states and theta, followed by the shared inputs. Those of
    the states come last. `doses` is the most that a subject has.
    """

    places: tuple[int, ...] = ()
    times: bool = False
    dose_times: bool = False
    amounts: bool = False
    t0: bool = False
    doses: int = 0
    is_adjoint: bool = False

    @property
    def columns(self) -> int:
        return len(self.places) + self.t0 + self.doses * (self.dose_times + self.amounts)


def directions_of(system: System, inputs: Sequence[Expr], positions: Sequence[int]) -> Directions:
    """For the inputs at `positions`, by the method that costs less."""
    n, codes = system.n, constant_value(inputs[DOSE_SUBJECTS])
    moves = [
        _moving(x) if i in positions else np.zeros(x.shape, bool)
        for i, x in enumerate(inputs[OWN:], OWN)
    ]
    flat = np.flatnonzero(np.concatenate([moves[0].any(axis=0), *map(np.ravel, moves[1:])]))
    places = tuple([*flat[flat >= n].tolist(), *flat[flat < n].tolist()])
    doses = int(inputs[DOSE_TIMES].size)
    if codes is not None and codes.size:
        doses = int(np.unique(codes, return_counts=True)[1].max())
    times, dose_times, amounts, t0 = (i in positions for i in (TIMES, DOSE_TIMES, AMOUNTS, T0))
    found = Directions(places, times, dose_times, amounts, t0, doses)
    if system.settings.gradient != "auto":
        return found._replace(is_adjoint=system.settings.gradient == "adjoint")
    rows, _ = rows_and_steps(inputs)
    forward, adjoint = (
        gradient_cost(system, found._replace(is_adjoint=x), rows) for x in (False, True)
    )
    return found._replace(is_adjoint=bool(adjoint < forward))


def subject_count(inputs: Sequence[Expr]) -> int:
    codes = constant_value(inputs[SUBJECTS])
    return max(int(inputs[OWN].shape[0]) if codes is None else len(np.unique(codes)), 1)


def rows_and_steps(inputs: Sequence[Expr]) -> tuple[float, float]:
    """A subject's rows, on average, and a guess at its steps."""
    subjects = subject_count(inputs)
    doses = inputs[DOSE_TIMES].size / (subjects if inputs[DOSE_SUBJECTS].size else 1)
    return int(inputs[TIMES].size) / subjects, float(USUAL_STEPS + STEPS_FOR_A_DOSE * doses)


def gradient_cost(system: System, directions: Directions, rows: float) -> float:
    """In solves without a gradient, for a subject with so many rows."""
    if directions.is_adjoint:
        return ADJOINT_COST + ROW_COST * rows
    return 1 + directions.columns * (SCALAR_COLUMN_COST if is_by_elements(system) else COLUMN_COST)


def _moving(x: Expr) -> np.ndarray:
    """Which of its elements are not plain numbers."""
    tables = follow_labels([x], {leaf: np.ones(leaf.shape) for leaf in leaves([x])})
    return np.ones(x.shape, bool) if tables is None else np.asarray(tables[0].any(axis=0))


class Solver:
    """`plan` is the kernels' table. It holds addresses, so this object must outlive its use."""

    def __init__(
        self, system: System, inputs: Sequence[Expr], directions: Directions, tally: Tally
    ) -> None:
        system = system.resized([x.shape for x in inputs[SHARED:]])
        n, settings, is_scalar = system.n, system.settings, is_by_elements(system)
        sizes = [int(x.size) for x in inputs]
        columns = used_columns = 0 if directions.is_adjoint else directions.columns
        if is_scalar and columns > 2 and settings.method != "radau":
            columns += -columns % vector_width()
        parameters = tuple([place - n for place in directions.places if place >= n])
        rows, steps = rows_and_steps(inputs)
        functions = functions_of(
            system, parameters, columns, directions.is_adjoint, sizes[DOSE_TIMES] > 0, rows < steps
        )
        self._owned = functions, tally.counts

        size, switches, compiled = n * (1 + columns), functions.n_switches, functions.compiled
        room, square = max(size, n + len(parameters)), n * n * (settings.method != "rk45")
        self.strides = (columns, 1) if is_scalar else (1, n)
        self.kept_shape = sizes[TIMES], size + n * directions.times
        event = 4 + 3 * n + switches
        tape = min(
            (settings.max_steps + sizes[DOSE_TIMES] + 1) * (state.TAPED_VALUES + 5 * n + event),
            LONGEST_TAPE,
        )
        lengths = {
            **dict.fromkeys(["here", "there"], 4 * room + 1),
            **dict.fromkeys(["trial", "weights", "floors"], room),
            **dict.fromkeys(["first_rates", "peaks"], n),
            **dict.fromkeys(["jacobian", "real_lu"], square),
            "stages": 9 * room,
            "frame": state.HEADER + n + switches + columns + compiled[state.PREPARE].output_size,
            "scratch": max(function.work_size for function in compiled.values()) + 2 * LINE,
            "gaps": 3 * switches,
            "probe": max(n, switches),
            "pulled": 2 + n + len(parameters),
            "before": event,
            "complex_lu": 2 * square,
            "pivots": 2 * n,
            "tape": tape * directions.is_adjoint,
        }
        fields: dict[str, float] = {}
        self.work_size = len(state.SOLVER)
        for name, length in lengths.items():
            fields[name] = start = self.work_size + -self.work_size % LINE
            self.work_size = start + length
        fields["modes"] = fields["frame"] + state.HEADER + n
        fields["scales"] = fields["modes"] + switches
        fields["cache"] = fields["scales"] + columns
        fields |= zip(state.INPUTS, itertools.accumulate([0, *sizes]), strict=False)

        addresses = np.zeros((state.N_FUNCTIONS, 2), np.int64)
        for key, function in compiled.items():
            addresses[key] = function.address, function.data_address
        atol = absolute_tolerances(system).view(np.int64)
        tables = addresses.ravel(), np.array(directions.places, np.int64), atol
        starts = itertools.accumulate([state.RUNNING_AT, *map(len, tables)])
        fields |= zip(state.TABLES, starts, strict=False)
        fields |= {
            "n": n,
            "size": size,
            "columns": columns,
            "used_columns": used_columns,
            "row_stride": self.strides[0],
            "column_stride": self.strides[1],
            "width": n + system.arguments.theta.size,
            "n_params": len(parameters),
            "n_moving": len(directions.places),
            "n_switches": switches,
            "n_signs": functions.n_signs,
            "n_rows": sizes[TIMES],
            "n_doses": sizes[DOSE_TIMES],
            "n_subjects": sizes[T0],
            "n_inputs": sum(sizes),
            "shares_doses": sizes[DOSE_SUBJECTS] == 0,
            "times_move": directions.times,
            "t0_moves": directions.t0,
            "dose_times_move": directions.dose_times,
            "amounts_move": directions.amounts,
            "method": state.METHODS[settings.method],
            "max_steps": settings.max_steps,
            "is_fused": state.STEP in compiled,
            "is_series": functions.is_series,
            "is_forced": functions.is_forced,
            "is_adjoint": directions.is_adjoint,
            "kept_width": self.kept_shape[1],
            "tape_size": tape,
            "tally": tally.counts.ctypes.data,
            "rtol": settings.rtol,
            "implicit_cost": _implicit_cost(n, columns)
            / (SERIES_COST if functions.is_series else 1),
            "scales_atol": settings.atol is None,
        }
        head = [
            np.float64(fields[name]).view(np.int64) if kind == REAL else int(fields[name])
            for name, kind in itertools.islice(state.SOLVER.items(), state.RUNNING_AT)
        ]
        self.plan = np.concatenate([np.array(head, np.int64), *tables])


def _implicit_cost(n: int, columns: int) -> float:
    """Roughly how many explicit steps take as long as an implicit one."""
    return (10 + n) * (1 + math.sqrt(columns) / 2)
