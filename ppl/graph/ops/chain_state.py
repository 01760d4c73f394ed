"""One step of the forward algorithm, as its kernels read it."""

from ppl.native.struct import INTEGER

# A step joins one element, with `count` values, to one of `before` states. Its weight is that of
# the move (a matrix, `before` by `count`) times the evidence for the value (a vector).
STEP = {
    "before": INTEGER,
    "count": INTEGER,
    "after": INTEGER,
    # Offsets into the weights.
    "moves": INTEGER,
    "evidence": INTEGER,
    # The offset, from the first step, of the state that each move leads to; 0 if that is the value.
    "targets": INTEGER,
}
