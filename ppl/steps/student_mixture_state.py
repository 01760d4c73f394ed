"""The fields of a step that proposes from a mixture of Student t distributions."""

from ppl.native.struct import DOUBLES, INTEGER

FREEDOM = 7  # the proposal's tails must outlast the posterior's

# A component's row: these, then its centre, then the lower Cholesky factor of its scale matrix.
SHARE, LOG_HEIGHT, CENTRE = range(3)

STUDENT_MIXTURE = {"components": DOUBLES, "n_components": INTEGER, "n_proposed": INTEGER}
