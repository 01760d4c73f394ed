"""Whether a log-density is of data or of a variable, which its graph alone cannot tell.

`Normal(mu, 1)` at 5 and `Normal(5, 1)` at `mu` are one function: a likelihood, and a prior.
"""

from __future__ import annotations

from weakref import WeakValueDictionary

from ppl.distributions.special import is_random
from ppl.graph import Expr, toposort

_of_data: WeakValueDictionary[int, Expr] = WeakValueDictionary()
_of_variables: WeakValueDictionary[int, Expr] = WeakValueDictionary()


def noted(density: Expr, value: Expr) -> Expr:
    """`density`, which is remembered as that of `value`."""
    if density.inputs:  # equal constants are one node, so a -inf would mark every other
        (_of_variables if is_random(value) else _of_data)[density.serial] = density
    return density


def is_density_of_data(expression: Expr) -> bool:
    """Whether it is made of distributions' densities, and all of them are of given values."""
    densities = {
        x for x in toposort([expression]) if x.serial in _of_data or x.serial in _of_variables
    }
    outermost = [x for x in toposort([expression], stop=densities) if x in densities]
    return bool(outermost) and all(x.serial in _of_data for x in outermost)
