"""The state of an exact draw from a conjugate conditional."""

from ppl.native.struct import ADDRESS, DOUBLES, INTEGER
from ppl.steps.state import STEP

GAMMA, INVERSE_GAMMA, BETA, DIRICHLET, NORMAL, MULTIVARIATE_NORMAL = range(6)

# Here `function` takes `probe` and returns the two parameters of `ppl.structure.conjugacy`.
CONJUGATE = {
    **STEP,
    "family": INTEGER,
    "count": INTEGER,  # of elements on the natural scale
    "row_length": INTEGER,  # of a Dirichlet
    "probe": DOUBLES,
    "parameters": DOUBLES,
    "factor": DOUBLES,  # of a multivariate normal's precision
    "value": DOUBLES,
    "x": DOUBLES,
    "encode": ADDRESS,  # from `value` to the unconstrained `x`
    "encode_data": ADDRESS,
    "encode_work": DOUBLES,
    "complain": ADDRESS,  # raises the error for an improper conditional
}
