"""The state of a Metropolis step."""

from ppl.native.struct import ADDRESS, DOUBLES, INTEGER, INTEGERS
from ppl.steps.kernels.layout import STEP

# Kinds of proposal.
NORMAL, UNIFORM, CAUCHY, LAPLACE, POISSON, CORRELATED, CALLBACK = range(7)

METROPOLIS = {
    **STEP,
    "x": DOUBLES,
    "logp": DOUBLES,  # at the position, then at the proposal
    "jump": DOUBLES,
    "discrete": INTEGERS,
    "kind": INTEGER,
    "spread": DOUBLES,  # of each element, or for CORRELATED a Cholesky factor
    "propose": ADDRESS,  # for CALLBACK: fills `jump`
    "n_blocks": INTEGER,  # a block is a run of elements that are accepted together
    "edges": INTEGERS,
    "scaling": DOUBLES,  # of each element
    "acceptance": DOUBLES,  # of each block, summed since the last tuning
    "tune_interval": INTEGER,  # 0: no tuning
}
