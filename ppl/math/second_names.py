"""Aliases of the same functions, from PyMC3 and NumPy."""

from ppl.math.elementwise import abs_, power, round, sgn, softplus, sqr, switch
from ppl.math.products import kron

abs = abs_
kronecker = kron
log1pexp = softplus
pow = power
sign = sgn
square = sqr
tround = round
where = switch
