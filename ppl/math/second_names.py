"""Aliases of the same functions, from PyMC and NumPy."""

from ppl.math.elementwise import abs_, power, round, sgn, softplus, sqr, switch
from ppl.math.products import kron
from ppl.math.shapes import constant

abs = abs_
as_tensor = constant
kronecker = kron
log1pexp = softplus
pow = power
sign = sgn
square = sqr
tround = round
where = switch
