"""The state of learnt centring, as part of a Hamiltonian step's.

A block is one variable z with a location m and a scale s. Warm-up sums up what the rest of the
model says of each element as a Gaussian, exp(pull * z - precision * z**2 / 2). The sampler moves
u, the element's standard score under that Gaussian times Normal(m, s). With no precision that is
the non-centred form, and with much the centred one. Any values give the exact posterior.
"""

import numpy as np

from ppl.native.struct import ADDRESS, DOUBLES, INTEGER, INTEGERS

# A row of `blocks`. Blocks are sorted by level: parameters depend on lower levels only.
START, COUNT = 0, 1  # in the step's vector
OFFSET = 2  # in the rows of `sheet`, `learnt` and `evidence`
LEVEL = 3
FAMILY = 4
LAG = 5  # of a series: the distance to the element one time earlier. Otherwise 0.
OWN_SCALES = 6  # 1 unless the scale is constant, or one element of the step's vector sets it
PARAMETERS = 7  # then each parameter's place in the compiled function's output, and its size there
BLOCK = PARAMETERS + 3 * 2  # a size is 0 for a constant, 1 for a scalar, or else COUNT

# STANDARDISED is a normal z that the user wrote non-centred: the model's variable is (z - m) / s.
NORMAL, STUDENT, LAPLACE, STANDARDISED = range(4)

# Rows have NumPy numbers, as numba compiles a callee anew for each Python one that it is given.
# The rows of `sheet`. EXTRA is Student's degrees of freedom, or a series' slope on its past.
LOCATION, SCALE, EXTRA = np.arange(3)
COTANGENTS = 3  # one row for each parameter; the scale's is that of its logarithm
VARIANCE, SHRINKAGE, MEAN, SD, DEVIATION, SLOPE_IN_Z, ALL_PRECISION, ALL_PULL = np.arange(6, 14)
# Where a scale is lost to rounding: what stands in for it, which is 0 elsewhere, and its own value.
STAND_IN, LOST_SCALE = np.arange(14, 16)
SHEET_ROWS = 16

# The rows of `learnt`. The prior's variance is taken as FOLLOWS * s**2 + FLOOR. MAGNITUDE is the
# usual size of the location.
PRECISION, PULL, FOLLOWS, FLOOR, MAGNITUDE = np.arange(5)
LEARNT_ROWS = 5

# The rows of `evidence`: means over warm-up draws, and sums of products about them.
MEAN_Z, MEAN_FORCE, MEAN_LOCATION, MEAN_SCALE, SQUARES_Z, SQUARES_FORCE, PRODUCTS = range(7)
MEAN_MAGNITUDE, FORCES = 7, 8  # FORCES counts the draws whose force showed through rounding
EVIDENCE_ROWS = 9

CENTRING = {
    "recentred": INTEGER,  # how many blocks are active; with none, the sampler moves z itself
    # Kernels with the arguments (chain, state, point).
    "evaluate_recentred": ADDRESS,
    "to_natural": ADDRESS,
    "from_natural": ADDRESS,
    "leave_necks": ADDRESS,
    "observe_centring": ADDRESS,
    "refit_centring": ADDRESS,
    "n_blocks": INTEGER,
    "blocks": INTEGERS,
    "active": INTEGERS,
    "lost": INTEGERS,  # for each block, whether some of its scales have stand-ins
    "row_length": INTEGER,
    "sheet": DOUBLES,
    "learnt": DOUBLES,
    "evidence": DOUBLES,
    "observed": INTEGER,  # draws in `evidence`
    # The compiled function takes `natural`, which is z and then its parameters' cotangents. It
    # gives the parameters, and then the gradient in the elements `parents`.
    "natural": DOUBLES,
    "compiled": ADDRESS,
    "compiled_data": ADDRESS,
    "compiled_work": DOUBLES,
    "compiled_out": DOUBLES,
    "n_compiled": INTEGER,
    "parents": INTEGERS,
    "n_parents": INTEGER,
    # The density with floors on the scales (`steps/floors.py`). It is given the position and then
    # the row STAND_IN. `compile_floored` fills these fields when a chain first needs them.
    "compile_floored": ADDRESS,
    "floored": ADDRESS,
    "floored_data": ADDRESS,
    "floored_work": DOUBLES,
    "floored_given": DOUBLES,
}
