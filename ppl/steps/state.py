"""The memory that a chain shares with the kernels of its steps.

Every step's kernel is `status = step(chain, state)`, with `chain` laid out as CHAIN and
`state` as STEP followed by the step's own fields.
"""

from ppl.native.struct import ADDRESS, DOUBLES, INTEGER, INTEGERS, WORDS

# What a kernel returns. Only after OK is the draw complete.
OK = 0
STOPPED = 1  # the stop flag was set
FAILED = 2  # Python code called from the kernel raised an exception

CHAIN = {
    "position": DOUBLES,  # all free variables, unconstrained
    "size": INTEGER,
    "rng": WORDS,
    "draw": INTEGER,  # draws finished so far, with those of warm-up and those thinned away
    "tune": INTEGER,  # length of the warm-up
    "stale": INTEGER,  # 1 if the position may have changed since this step last ran
    "stop": INTEGERS,  # a flag that another thread sets
    "stats": DOUBLES,  # this draw's statistics, of all steps end to end
    "n_stats": INTEGER,
    "program": INTEGERS,  # the addresses of each step's kernel and state
    "n_steps": INTEGER,
    "thin": INTEGER,  # after warm-up, one draw in so many is recorded
    "lasting": INTEGERS,  # 1 for a statistic that a recorded draw takes over from those before it
    "spent": INTEGER,  # the `cost` of all evaluations so far
}

STEP = {
    "function": ADDRESS,  # the density, with the compiler's calling convention
    "data": ADDRESS,
    "work": DOUBLES,
    "indices": INTEGERS,  # where the step's variables are in the position
    "size": INTEGER,
    "stats": DOUBLES,  # the step's part of the chain's statistics
    "cost": INTEGER,  # of one evaluation
}


# Here `function` takes uniform `noise` and returns the variables' values.
EXACT_DRAW = {**STEP, "noise": DOUBLES, "n_noise": INTEGER, "x": DOUBLES, "is_second": INTEGER}

# A vector `u` that is nearly standard normal. The function `second` takes it, and gives `results`:
# the log-density, its gradient in `u`, and the variables that `u` stands for.
ROTATION = {
    **STEP,
    "second": ADDRESS,
    "second_data": ADDRESS,
    "second_work": DOUBLES,
    "n_latent": INTEGER,  # the length of `u`
    "scratch": DOUBLES,  # four times that, and one
    "gradients": INTEGER,
}

# The last step leaves this in the chain's `stale` if it moved nothing that another step reads.
UNDISTURBED = -1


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
