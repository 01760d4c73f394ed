"""The state of a step that follows Hamiltonian trajectories.

Momenta live in a whitened space. A move of y there moves the position by `scale * (W y)`, where
the symmetric matrix W is the identity but for `rank` orthonormal `directions`, along which it
multiplies by `1 + stretch`. Vectors are padded with zeros to `width`.
"""

from ppl.native.struct import ADDRESS, DOUBLES, INTEGER, INTEGERS, REAL
from ppl.steps.centring.state import CENTRING
from ppl.steps.state import CLIMB

# A point of a trajectory is a header and then five vectors. The density writes its value and
# gradient straight into it, so the header ends with the value.
HEADER = 4
ENERGY, JACOBIAN, LOGP = 0, 1, 3  # LOGP includes the JACOBIAN of centring
GRADIENT, POSITION, TRAVEL, MOMENTUM, FORCE = range(5)
VECTORS = 5

# What warm-up learns of the metric.
FIXED, DIAGONAL, AUTOMATIC, FULL = range(4)

HAMILTONIAN = {
    **CLIMB,
    **CENTRING,
    "width": INTEGER,
    "points": DOUBLES,
    "current": INTEGER,  # the point that the chain is at
    "temporary": DOUBLES,  # two vectors
    "max_energy_error": REAL,
    "step_size": REAL,
    # The metric. Where 2 * rank >= size, `matrix` is W.
    "scale": DOUBLES,
    "rank": INTEGER,
    "directions": DOUBLES,
    "stretch": DOUBLES,
    "matrix": DOUBLES,
    # What a transition tells warm-up, which is a kernel with the signature of a step.
    "warm_up": ADDRESS,
    "climb": ADDRESS,
    "acceptance": REAL,
    "symmetric_acceptance": REAL,
    "informative": INTEGER,  # whether the draw says anything new about the posterior's shape
    # Dual averaging of the step size.
    "adapt_step_size": INTEGER,
    "target_accept": REAL,
    "gamma": REAL,
    "kappa": REAL,
    "t0": REAL,
    "averaged": INTEGER,
    "shortfall": REAL,
    "log_centre": REAL,
    "log_average": REAL,
    # Learning the metric.
    "learn": INTEGER,
    "begun": INTEGER,  # the draw at which warm-up began; -1 before that
    "next_fit": INTEGER,
    "counts": INTEGERS,  # of draws in the older and the newer window
    "moments": DOUBLES,  # for each window: mean and sum of squares of position and gradient
    "history": DOUBLES,  # a ring of positions and gradients
    "capacity": INTEGER,
    "stored": INTEGER,
    "max_rank": INTEGER,
    "scratch": DOUBLES,
    "cutoff": REAL,  # a direction is kept if its variance is off by more than this factor
    # Learning the length of trajectories, once the metric is fixed.
    "gradients_before": INTEGER,
    "least_depth": INTEGER,  # smaller trees are not tested for a U-turn
}

MAX_TREEDEPTH = 20  # a bit in one word marks each point that the tree holds
SQUARES = 5  # matrices of max_rank x max_rank in `scratch`, after max_rank vectors

NUTS = {
    **HAMILTONIAN,
    "max_treedepth": INTEGER,
    "early_max_treedepth": INTEGER,
    "refine_steps": INTEGER,
    "spare": INTEGER,  # a point that no tree uses
    "subtrees": INTEGERS,  # a stack: first, last and candidate point, and the points in use
    "weights": DOUBLES,
}

# The trajectory of one NUTS transition, while it grows.
TREE = {
    "step_size": REAL,
    "start_energy": REAL,
    "refines": INTEGER,
    "least_depth": INTEGER,
    "leaves": INTEGER,
    "acceptance": REAL,  # summed over the leaves, as is the next
    "symmetric_acceptance": REAL,
    "worst_error": REAL,
    "diverged": INTEGER,
    "turned": INTEGER,
}

NUTS_STATS = {
    "depth": int,
    "step_size": float,
    "tune": bool,
    "mean_tree_accept": float,
    "step_size_bar": float,
    "tree_size": int,
    "diverging": bool,
    "energy_error": float,
    "energy": float,
    "max_energy_error": float,
    "model_logp": float,
    "reached_max_treedepth": bool,
}

HMC = {**HAMILTONIAN, "path_length": REAL, "max_steps": INTEGER}

HMC_STATS = {
    "step_size": float,
    "n_steps": int,
    "tune": bool,
    "step_size_bar": float,
    "accept": float,
    "diverging": bool,
    "energy_error": float,
    "energy": float,
    "path_length": float,
    "accepted": bool,
    "model_logp": float,
}
