"""The state of Metropolis steps that move all their elements at once."""

from ppl.native.struct import DOUBLES, INTEGER, REAL
from ppl.steps.kernels.layout import STEP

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
