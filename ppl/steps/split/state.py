"""The state of the step that turns a whitened position about the fitted Gaussian."""

from ppl.native.struct import ADDRESS, DOUBLES, INTEGER, INTEGERS, REAL
from ppl.steps.state import ROTATION

SPLIT = {
    **ROTATION,  # `second` is the density as a function of `u`
    "chain": ADDRESS,
    "u": DOUBLES,
    "results": DOUBLES,
    # The fields of `Gaussian`. Rows of `directions` are padded to `width`, as are the next two.
    "centre": DOUBLES,
    "members": INTEGERS,
    "factors": DOUBLES,
    "n_groups": INTEGER,
    "n_members": INTEGER,  # of a group
    "directions": DOUBLES,
    "width": INTEGER,
    "x": DOUBLES,
    "out": DOUBLES,  # of the density
    "widenings": DOUBLES,
    "group_width": INTEGER,  # of its padded rows, and of the next
    "widths": DOUBLES,
    "steps": INTEGER,  # of a usual draw
    "finer_share": REAL,  # of the draws, which take more
    "settled": INTEGER,  # the draw before which all do
}
