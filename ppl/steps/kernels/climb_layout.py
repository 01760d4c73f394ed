"""The state of a climb, with which that of a Hamiltonian step begins."""

from ppl.native.struct import ADDRESS, DOUBLES, INTEGER
from ppl.steps.kernels.layout import STEP

PAIRS = 8  # that L-BFGS remembers
# The rows of `climb_work`, each of `size + 1` numbers. A row of output is the log-density and then
# its gradient. The pairs of steps and changes in the gradient come last.
BEST_X, BEST_SCALE, X, SCALE, OUT, TRIAL_X, TRIAL_OUT, OTHER_OUT, DIRECTION, FIRST_PAIR = range(10)
ROWS = FIRST_PAIR + 2 * PAIRS

MOST_GRADIENTS = 5000

CLIMB = {
    **STEP,
    "gradients": INTEGER,  # evaluations so far
    "climb_limit": INTEGER,  # the climb ends soon after `gradients` has reached this
    "climb_through": ADDRESS,  # if set, a kernel (chain, state, x, out) to call for the density
    "climb_work": DOUBLES,
    "was_far": INTEGER,  # whether the start, or a scale of 1, was too far off to begin from
}
