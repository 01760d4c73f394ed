"""The state of a Metropolis step."""

from ppl.native.struct import ADDRESS, DOUBLES, INTEGER, INTEGERS, REAL
from ppl.steps.state import STEP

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


BLOCKED = {
    **STEP,
    "x": DOUBLES,
    "logp": DOUBLES,  # at the position, then at the proposal
    "scaling": REAL,
    "acceptance": REAL,  # summed since the last tuning
    "tune_interval": INTEGER,  # 0: no tuning
}

BINARY = {**BLOCKED, "lowest": DOUBLES}

DIFFERENTIAL = {
    **BLOCKED,
    "kind": INTEGER,
    "spread": DOUBLES,
    "lamb": REAL,
    "tunes_lamb": INTEGER,
    "drop_fraction": REAL,
    "history": DOUBLES,  # every `stride`-th position
    "capacity": INTEGER,
    "stored": INTEGER,
    "stride": INTEGER,
    "scouting": DOUBLES,  # the scale of each element's walk in early warm-up
}
