"""The state of the search for modes, and of the step that moves between them."""

from ppl.native.struct import ADDRESS, DOUBLES, INTEGER, INTEGERS, REAL
from ppl.steps.state import CLIMB, STEP
from ppl.steps.student_mixture_state import STUDENT_MIXTURE

# A row of `tops`: these, then the point, then each element's conditional standard deviation.
HEIGHT, HITS, POINT = range(3)

SEARCH = {
    **CLIMB,
    "tops": DOUBLES,
    "n_tops": INTEGER,
    "capacity": INTEGER,
    "climbs": INTEGER,  # finished so far, whether or not at a top
    "held": INTEGERS,  # for each element, whether it keeps its value in the chain's position
    "moved": DOUBLES,
}

# The `vectors` of MODAL, each of `size + 1` numbers.
HERE, TRIAL, WHITE, OUT, START, VECTORS = range(6)
# Before the components' log-densities at a point: the highest mode, and two logs of sums.
LIKELIEST, OF_MODES, OF_ALL, SUMMARIES = -3, -2, -1, 3
# Places among the statistics of NUTS.
DEPTH, TUNE, TREE_SIZE, DIVERGING, MODEL_LOGP = 0, 2, 5, 6, 10

MODAL = {
    **STEP,
    **STUDENT_MIXTURE,  # a component for each mode, and then a wide one
    "gradients": INTEGER,
    "n_modes": INTEGER,
    "n_local": INTEGER,  # the first modes have a NUTS each
    "local_draws": INTEGER,  # of the chain's warm-up, over which theirs are spread
    "local_kernel": ADDRESS,  # of NUTS
    "local_states": INTEGERS,  # the address of each mode's NUTS state...
    "local_chains": INTEGERS,  # ...and of its chain, which counts its own warm-up
    "local_stats": INTEGER,  # how many statistics NUTS reports
    "hidden": DOUBLES,  # the position of those chains, in whichever labelling
    "homes": DOUBLES,  # a typical point of each mode
    "signs": DOUBLES,  # for each mode, -1 for the elements in which it mirrors another
    "n_jumps": INTEGERS,  # of each kind, in a draw
    "changes": INTEGERS,  # of mode, by each kind
    "ideal_rate": REAL,  # of changes, between independent draws
    "follows": INTEGER,  # whether to go on from where another step has left the chain
    "is_begun": INTEGER,
    "vectors": DOUBLES,
    "logs": DOUBLES,
    # If set, a compiled function that gives a point in the chosen labelling.
    "relabel": ADDRESS,
    "relabel_data": ADDRESS,
    "relabel_work": DOUBLES,
}
