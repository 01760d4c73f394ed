"""What the solver's kernels share with the Python that prepares them: layouts and tableaux."""

import numpy as np

from ppl.native.struct import DOUBLES, INTEGER, REAL

# The outcome of a solve. A failure less 1 is its place in the tally.
OK, STALLED, NOT_FINITE, OUT_OF_STEPS, CHATTERS, BAD_TIME = range(6)
AUTO, RK45, RADAU = range(3)
FINEST_RTOL = 1e-13  # that rounding allows
METHODS = {"auto": AUTO, "rk45": RK45, "radau": RADAU}

# What a call gives: the states, those with their sensitivities, or the cotangents of the inputs.
STATES, WHOLE_ROWS, COTANGENTS = range(3)

# The compiled functions: see `functions.py`.
PREPARE, RATE, STEP, JACOBIAN, GAPS, GAP_BACK, JUMP, JUMP_BACK, ADJOINT = range(9)
N_FUNCTIONS = 9
# Their frame starts with these numbers. Then come the states, the modes, the scales and the cache.
TIME, LENGTH, UNIT, AMOUNT, TARGET, HEADER = range(6)

# A point is four arrays of `size`: the values, their rates, and of the step that ended there the
# highest coefficient of its polynomial and its error.
# The values are `n` states and then `n * columns` sensitivities or, going backwards, `n` adjoints
# and then the cotangents of the `n_params` moving parameters.
PLAN = {
    **dict.fromkeys(["n", "size", "columns", "row_stride", "column_stride"], INTEGER),
    **dict.fromkeys(
        ["used_columns", "width", "n_params", "n_moving", "n_switches", "n_signs"], INTEGER
    ),
    **dict.fromkeys(["n_rows", "n_doses", "n_subjects", "n_inputs", "shares_doses"], INTEGER),
    **dict.fromkeys(["times_move", "t0_moves", "dose_times_move", "amounts_move"], INTEGER),
    **dict.fromkeys(
        ["method", "max_steps", "is_fused", "is_series", "is_forced", "is_adjoint"], INTEGER
    ),
    **dict.fromkeys(["kept_width", "tape_size", "tally"], INTEGER),
    **dict.fromkeys(["rtol", "implicit_cost"], REAL),
    "scales_atol": INTEGER,
}
# In the plan these are offsets: into the inputs, into the plan itself, and into the workspace.
INPUTS = [
    *("times", "dose_times", "amounts", "t0"),
    *("subjects", "dose_subjects", "dose_states", "own", "shared"),
]
TABLES = ["functions", "places", "atol"]
ARRAYS = [
    *("here", "there", "stages", "trial", "weights", "floors", "first_rates"),
    *("frame", "modes", "scales", "cache", "scratch", "gaps", "probe", "pulled", "before"),
    *("jacobian", "real_lu", "complex_lu", "pivots", "peaks", "tape"),
]
RUNNING = {
    **dict.fromkeys(["t", "h", "last_t", "last_h", "span", "longest", "peak"], REAL),
    **dict.fromkeys(["credit", "explicit_reach", "radius", "factorised_h", "stride"], REAL),
    **dict.fromkeys(["switch_before", "switch_after", "origin", "strictness"], REAL),
    **dict.fromkeys(["steps", "most_steps", "patience", "waited", "flips"], INTEGER),
    **dict.fromkeys(["is_implicit", "is_backward", "has_past", "jacobian_age"], INTEGER),
    **dict.fromkeys(["is_taping", "n_taped", "n_events", "cursor", "first_step"], INTEGER),
}
SOLVER = {**PLAN, **dict.fromkeys([*INPUTS, *TABLES, *ARRAYS], DOUBLES), **RUNNING}
TABLES_AT = len(PLAN) + len(INPUTS)
INPUTS_AT, ARRAYS_AT, RUNNING_AT = len(PLAN), TABLES_AT + len(TABLES), len(SOLVER) - len(RUNNING)

# A step on the adjoint's tape: three numbers, two arrays of its first point and three of its last.
TAPED_TIME, TAPED_LENGTH, TAPED_STRICTNESS, TAPED_VALUES = range(4)

# Dormand and Prince's pair of orders 5 and 4. The last stage is at the new point.
NODES = 1 / 5, 3 / 10, 4 / 5, 8 / 9, 1.0, 1.0
STAGES = (
    (1 / 5, 0.0, 0.0, 0.0, 0.0, 0.0),
    (3 / 40, 9 / 40, 0.0, 0.0, 0.0, 0.0),
    (44 / 45, -56 / 15, 32 / 9, 0.0, 0.0, 0.0),
    (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729, 0.0, 0.0),
    (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656, 0.0),
    (35 / 384, 0.0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84),
)
ERROR = 71 / 57600, 0.0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40
# Its dense output is the cubic Hermite polynomial, plus this sum times h s²(1 - s)².
BULGE = (
    -12715105075 / 11282082432,
    0.0,
    87487479700 / 32700410799,
    -10690763975 / 1880347072,
    701980252875 / 199316789632,
    -1453857185 / 822651844,
    69997945 / 29380423,
)

# A linear system steps by so many terms of its matrix exponential's series. That has no dense
# output, so its steps end at the rows.
TERMS = 16

# Radau IIA of order 5: a cubic through 0 whose slope is the rate at three nodes.
RADAU_NODES = (4 - 6**0.5) / 10, (4 + 6**0.5) / 10, 1.0
RADAU_CHECK = 0.86  # where the error of that cubic peaks, in a stiff system
_POWERS = np.arange(1, 4)
_TO_POWERS = np.linalg.inv(np.array(RADAU_NODES)[:, None] ** _POWERS)


def _slope_at(s: float) -> tuple[float, ...]:
    """The weights of the cubic's values at the nodes."""
    return tuple((_POWERS * s ** (_POWERS - 1) @ _TO_POWERS).tolist())


SLOPE_AT_START, SLOPE_AT_CHECK, SLOPE_AT_END = map(_slope_at, (0.0, RADAU_CHECK, 1.0))
VALUE_AT_CHECK = tuple((RADAU_CHECK**_POWERS @ _TO_POWERS).tolist())
# In the eigenvectors of the slopes at the nodes, Newton's system is a real and a complex one.
_roots, _vectors = np.linalg.eig(np.array([_slope_at(s) for s in RADAU_NODES]))
_real, _complex = np.argmin(np.abs(_roots.imag)), np.argmax(_roots.imag)
REAL_ROOT, COMPLEX_ROOT = float(_roots[_real].real), complex(_roots[_complex])
TO_REAL = tuple(np.linalg.inv(_vectors)[_real].real.tolist())
TO_COMPLEX = tuple(np.linalg.inv(_vectors)[_complex].tolist())
FROM_REAL = tuple(_vectors[:, _real].real.tolist())
FROM_COMPLEX = tuple((2 * _vectors[:, _complex]).tolist())
