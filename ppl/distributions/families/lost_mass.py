"""Unnormalised priors, whose normalising constant may depend on their parents.

`Bound`, and a transform that reaches only part of a support, cut a density without renormalising
it. In the model's joint density, parents that leave more of it therefore weigh more.
"""

from __future__ import annotations

import copy

import numpy as np

from ppl.distributions import transforms
from ppl.distributions.base import Distribution
from ppl.distributions.constraints import always
from ppl.distributions.drawing import Array, Values
from ppl.distributions.families.truncated import Bound
from ppl.distributions.parameters import FROM_SUPPORT
from ppl.graph import Placeholder, evaluate_batch


def may_weigh_parents(distribution: Distribution) -> bool:
    """Whether a free variable's normalising constant may vary with its parameters."""
    return not distribution.is_normalised or _cutting_transform(distribution) is not None


def log_mass_kept(
    distribution: Distribution, rng: np.random.Generator, draws: int, values: Values
) -> Array:
    """For each draw, the log of that integral or of an unbiased estimate, up to a constant."""
    total, shape = distribution.log_total_mass(rng, draws, values), distribution.shape
    if (transform := _cutting_transform(distribution)) is None:
        return total
    whole = copy.copy(distribution)
    whole.transform = FROM_SUPPORT
    if transform.bounds is not None and not whole.event_ndim and whole.is_normalised:
        cut = Bound.dist(whole, *transform.bounds, shape=shape)
        return total + cut.log_total_mass(rng, draws, values)
    drawn, x = whole.draw_batch(rng, draws, values, shape), Placeholder("x", shape)
    if transform.sorts and whole.is_exchangeable():
        drawn = np.sort(drawn, axis=-1)
    (inside,) = evaluate_batch([transform.reaches(x)], {**values, x: drawn}, draws)
    return np.where(inside.reshape(draws, -1).all(axis=1), total, -np.inf)


def _cutting_transform(distribution: Distribution) -> transforms.Transform | None:
    """The transform that it was given, unless that is known to keep a fixed share of it."""
    transform = vars(distribution).get("_transform")
    if transform is None or not distribution.domains:
        return None  # in PyMC3's style, a class states its support by its transform
    if transform is (support := distribution.support).transform():
        return None
    if isinstance(transform, transforms.Ordered) and distribution.is_exchangeable():
        return None
    if transform.bounds is None:
        return transform
    lower, upper = transform.bounds
    keeps_lower = lower is None or (support.lower is not None and always(support.lower >= lower))
    keeps_upper = upper is None or (support.upper is not None and always(support.upper <= upper))
    return None if keeps_lower and keeps_upper else transform
