"""Densities and draws as functions of a distribution or a random variable, as in PyMC 5."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.common.memory import check_result_size
from ppl.common.seeds import RandomSeed, generator
from ppl.distributions import drawing
from ppl.distributions.base import Distribution
from ppl.graph import Expr, Placeholder, as_expr, freeze, is_random


def logp(rv: Any, value: Any) -> Expr:
    """The log-density of `rv`, a distribution or random variable, at `value`.

    >>> pm.logp(pm.Normal.dist(0, 1), 0.5).eval()
    """
    return _distribution_of(rv).logp(value)


def logcdf(rv: Any, value: Any) -> Expr:
    """The log probability that `rv`, a distribution or random variable, is at most `value`.

    >>> pm.logcdf(pm.Normal.dist(0, 1), 0.5).eval()
    """
    return _distribution_of(rv).logcdf(value)


def logccdf(rv: Any, value: Any) -> Expr:
    """The log probability that `rv`, a distribution or random variable, is above `value`.

    >>> pm.logccdf(pm.Normal.dist(0, 1), 40).eval()
    """
    return _distribution_of(rv).logsf(value)


def icdf(rv: Any, value: Any) -> Expr:
    """The quantile of `rv`, a distribution or random variable, at the probability `value`.

    >>> pm.icdf(pm.Gamma.dist(2, 1), [0.05, 0.95]).eval()
    """
    return _distribution_of(rv).icdf(value)


def draw(vars: Any, draws: int = 1, random_seed: RandomSeed = None) -> Any:
    """Prior draws of `vars`: a distribution or an expression, or jointly a list of them.

    There are `draws` of them along a first axis, which a single draw does not have. Without a
    `random_seed`, they follow `np.random.seed`.

    >>> pm.draw(pm.Normal.dist(0, 1), draws=100, random_seed=1)
    """
    is_list = isinstance(vars, list | tuple)
    items = [
        x if isinstance(x, Distribution) else as_expr(x) for x in (vars if is_list else [vars])
    ]
    (count,) = drawing.as_size([draws])
    check_result_size("The draws", count, {repr(item): item.shape for item in items})
    inputs = [x for item in items for x in ([item] if isinstance(item, Expr) else item.inputs)]
    models = {drawing.model_of(variable) for variable in drawing.variables_under(inputs)}
    rng = generator(random_seed, "prior" if models else None)
    random = [x for x in inputs if is_random(x)]
    if len(models) == 1 and None not in models:  # the model knows the lengths after set_data
        arrays = models.pop().simulate(random, None, rng, count)
    else:
        arrays = drawing.evaluated(random, drawing.leaf_values(random, None, rng, count), count)
    drawn = dict(zip(random, arrays, strict=True))
    results = [_draws_given(item, drawn, rng, count) for item in items]
    results = [result[0] if count == 1 else result for result in results]
    return results if is_list else results[0]


def _draws_given(
    item: Expr | Distribution, drawn: drawing.Values, rng: np.random.Generator, count: int
) -> np.ndarray:
    """Draws of an expression or a distribution, given those of its random inputs."""
    if isinstance(item, Expr):
        return drawn[item] if item in drawn else drawing.evaluated(freeze([item]), {}, count)[0]
    leaves: dict[Expr, Expr] = {
        x: Placeholder(drawing.name_in_point(x, number), drawn[x].shape[1:], x.dtype)
        for number, x in enumerate(item.inputs)
        if x in drawn
    }
    values = {leaf: drawn[x] for x, leaf in leaves.items()}
    return (item.substitute(leaves) if leaves else item).draw_batch(rng, count, values)


def _distribution_of(rv: Any) -> Distribution:
    distribution = getattr(rv, "distribution", rv)
    if not isinstance(distribution, Distribution):
        raise TypeError(f"expected a distribution or a random variable, not {rv!r}")
    return distribution
