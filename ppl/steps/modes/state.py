"""The state of the search for modes, and of the step that moves between them."""

from ppl.native.struct import ADDRESS, DOUBLES, INTEGER, INTEGERS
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

MODAL = {
    **STEP,
    **STUDENT_MIXTURE,  # a component for each mode, and then a wide one
    "gradients": INTEGER,
    "n_modes": INTEGER,
    "local_kernel": ADDRESS,  # of NUTS
    "local_states": INTEGERS,  # the address of each mode's NUTS state...
    "local_chains": INTEGERS,  # ...and of its chain, which counts its own warm-up
    "local_stats": INTEGER,  # how many statistics NUTS reports
    "hidden": DOUBLES,  # the position of those chains, in whichever labelling
    "homes": DOUBLES,  # a typical point of each mode
    "signs": DOUBLES,  # for each mode, -1 for the elements in which it mirrors another
    "n_jumps": INTEGER,  # in each draw
    "is_begun": INTEGER,
    "vectors": DOUBLES,  # four, each of `size + 1` numbers
    "shares": DOUBLES,  # of the modes, at one point
    # If set, a compiled function that gives a point in the chosen labelling.
    "relabel": ADDRESS,
    "relabel_data": ADDRESS,
    "relabel_work": DOUBLES,
}
