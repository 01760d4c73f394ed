"""Densities and draws as functions of a distribution or a random variable, as in PyMC 5."""

from __future__ import annotations

from typing import Any

from ppl.common.memory import check_result_size
from ppl.common.seeds import generator
from ppl.distributions import drawing
from ppl.distributions.base import Distribution
from ppl.graph import Expr, as_expr


def logp(rv: Any, value: Any) -> Expr:
    """The log-density of a distribution or a random variable at `value`.

    >>> pm.logp(pm.Normal.dist(0, 1), 0.5).eval()
    """
    return _distribution_of(rv).logp(value)


def logcdf(rv: Any, value: Any) -> Expr:
    """The log probability that a distribution or a random variable is at most `value`.

    >>> pm.logcdf(pm.Normal.dist(0, 1), 0.5).eval()
    """
    return _distribution_of(rv).logcdf(value)


def draw(vars: Any, draws: int = 1, random_seed: Any = None) -> Any:
    """Prior draws of a distribution or an expression, or joint draws of a list of them.

    Draws are along the first axis, which a single draw does not have.

    >>> pm.draw(pm.Normal.dist(0, 1), draws=100, random_seed=1)
    """
    is_list = isinstance(vars, list | tuple)
    items = [
        x if isinstance(x, Distribution) else as_expr(x) for x in (vars if is_list else [vars])
    ]
    (count,), rng = drawing.as_size([draws]), generator(random_seed)
    check_result_size("The draws", count, {repr(item): item.shape for item in items})
    inputs = [x for item in items for x in ([item] if isinstance(item, Expr) else item.inputs)]
    values = drawing.leaf_values(inputs, None, rng, count)
    results = [
        drawing.evaluated([item], values, count)[0]
        if isinstance(item, Expr)
        else item.draw_batch(rng, count, values)
        for item in items
    ]
    results = [result[0] if count == 1 else result for result in results]
    return results if is_list else results[0]


def _distribution_of(rv: Any) -> Distribution:
    distribution = getattr(rv, "distribution", rv)
    if not isinstance(distribution, Distribution):
        raise TypeError(f"expected a distribution or a random variable, not {rv!r}")
    return distribution
