"""The state of the exact draw of variables that were summed out."""

from ppl.native.struct import DOUBLES, INTEGER
from ppl.steps.kernels.layout import STEP

# Here `function` takes uniform `noise` and returns the variables' values.
EXACT_DRAW = {**STEP, "noise": DOUBLES, "n_noise": INTEGER, "x": DOUBLES, "is_second": INTEGER}

# The last step leaves this in the chain's `stale` if it moved nothing that another step reads.
UNDISTURBED = -1
