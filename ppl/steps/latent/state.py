"""The state of the step that updates hyperparameters and standardised latents in turn.

A point holds, end to end: the hyperparameters, `u`, the cache of what depends on the former alone,
and then the results of the second stage: a log-density, its gradient in `u`, and the latents.
"""

from ppl.native.struct import ADDRESS, DOUBLES, INTEGER, REAL
from ppl.steps.hmc.state import NUTS_STATS
from ppl.steps.state import ROTATION
from ppl.steps.student_mixture_state import STUDENT_MIXTURE

# The start of the cache. The first and the second stage's log-densities add up to the whole.
LOGP, LOG_JACOBIAN = 0, 1

STATS = {**NUTS_STATS, "accept": float}

ALTERNATING = {
    **ROTATION,  # `function` is the first stage
    "standardise": ADDRESS,
    "standardise_data": ADDRESS,
    "standardise_work": DOUBLES,
    "n_cache": INTEGER,
    "is_exact": INTEGER,
    "points": DOUBLES,  # two
    "current": INTEGER,
    # Hyperparameters are proposed from the mixture, and by a walk with its last component's shape.
    **STUDENT_MIXTURE,
    "proposals": INTEGER,  # from the mixture, in each draw
    "walk_scale": REAL,
    "step_size": REAL,
    "target_accept": REAL,
    "learn_until": INTEGER,  # the draw at which warm-up has done its work
}
