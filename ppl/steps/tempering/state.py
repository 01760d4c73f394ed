"""The state of parallel tempering.

Rung i samples reference**(1 - beta[i]) * posterior**beta[i], where the reference is a Gaussian.
A replica is a row: the log-posterior, its gradient, the point, and then where it has last been.
"""

from ppl.native.struct import DOUBLES, INTEGER
from ppl.steps.state import STEP

# The end of the ladder that a replica touched last.
NEITHER, REFERENCE = range(2)

TEMPERING = {
    **STEP,
    "gradients": INTEGER,
    "n_rungs": INTEGER,
    "n_leapfrogs": INTEGER,
    "centre": DOUBLES,
    "spread": DOUBLES,
    "betas": DOUBLES,
    "replicas": DOUBLES,  # one for each rung, and one for a proposal
    "momentum": DOUBLES,
    "log_scales": DOUBLES,  # for each rung and element
    "scale": DOUBLES,
    "log_steps": DOUBLES,
    "rejections": DOUBLES,  # of the swap above each rung, summed since the schedule was fitted
    "new_betas": DOUBLES,
    "next_fit": INTEGER,
    "is_apart": INTEGER,  # whether the ladder ignores what other steps do with its draws
    "is_begun": INTEGER,
    "round_trips": INTEGER,
}
