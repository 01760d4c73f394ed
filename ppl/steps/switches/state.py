"""The state of the step that moves switches together with the variables that they govern."""

from ppl.native.struct import DOUBLES, INTEGER, INTEGERS, REAL
from ppl.steps.state import STEP

# Here `function` returns the log-density of each group, and then the gradient in `x`.
JUMPS = {
    **STEP,
    "gradients": INTEGER,
    "n_groups": INTEGER,
    "groups": DOUBLES,  # a GROUP for each
    "width": INTEGER,  # the most members of a group
    "members": INTEGERS,  # their places in `x`, in a row for each group
    "counts": INTEGERS,  # of each group's members
    "switch_starts": INTEGERS,  # the switches' elements come group by group
    # A switch's range is divided into cells, each with the weight by which it is proposed.
    "places": INTEGERS,  # in the chain's position
    "lowest": DOUBLES,
    "spacing": DOUBLES,
    "is_continuous": INTEGERS,
    "cell_starts": INTEGERS,
    "weights": DOUBLES,
    "totals": DOUBLES,
    "most_cells": INTEGER,
    # Newton's method.
    "reference": DOUBLES,  # where it starts
    "precisions": DOUBLES,  # of the prior, for where the density has no curvature
    "x": DOUBLES,
    "base": DOUBLES,
    "direction": DOUBLES,
    "white": DOUBLES,
    "stretches": DOUBLES,  # of each member's axis, downwards and upwards
    "out": DOUBLES,
    "other_out": DOUBLES,
    "factors": DOUBLES,  # the lower Cholesky factor of each group's curvature
    "rate": REAL,  # jumps for each draw
    "credit": REAL,
    "jumps": INTEGER,
}

GROUP = {
    "switch": INTEGER,  # the element that moves
    "before": REAL,  # its value
    "log_ratio": REAL,
    "height": REAL,
    "share": REAL,  # of the Newton step
    "is_climbing": INTEGER,
    "is_searching": INTEGER,
    "cell": INTEGER,
}
