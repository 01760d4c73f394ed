"""A prior's parameters, from an interval that should hold most of its mass."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ppl.common.arguments import between
from ppl.common.errors import naming
from ppl.distributions.base import Distribution
from ppl.graph import Placeholder, evaluate, stabilise

_TOLERANCE = 1e-4  # of the mass


def find_constrained_prior(
    distribution: type[Distribution],
    lower: float,
    upper: float,
    init_guess: Mapping[str, float],
    mass: float = 0.95,
    fixed_params: Mapping[str, float] | None = None,
    mass_below_lower: float | None = None,
) -> dict[str, float]:
    """The parameters that put `mass` of a distribution above `lower` and up to `upper`.

    Those in `init_guess` are fitted, from those values, and `fixed_params` are kept. As far as the
    fitted ones allow, `mass_below_lower` lies below the interval: by default, half of the rest.

    >>> pm.find_constrained_prior(pm.Gamma, 0.1, 0.4, init_guess={"alpha": 1, "beta": 10})
    """
    from scipy import optimize

    if not (isinstance(distribution, type) and issubclass(distribution, Distribution)):
        raise TypeError(f"distribution must be a class such as pm.Gamma, not {distribution!r}")
    mass, fixed = between("mass", mass, high=1.0), dict(fixed_params or {})
    below = (1 - mass) / 2 if mass_below_lower is None else mass_below_lower
    if not 0 <= below <= 1 - mass + 1e-12:
        raise ValueError(f"mass_below_lower must be from 0 to 1 - mass, not {below!r}")
    if not lower < upper:
        raise ValueError(f"lower must be below upper, but they are {lower!r} and {upper!r}")
    if not init_guess or init_guess.keys() & fixed.keys():
        raise ValueError("init_guess must name the parameters to fit, and none of fixed_params")

    leaves = {name: Placeholder(name) for name in init_guess}
    with naming(None, family=distribution.__name__):
        distribution.dist(**init_guess, **fixed).check_constants()
        candidate = distribution.dist(**leaves, **fixed)
        if candidate.shape:
            raise ValueError("its parameters must be single numbers")
        ends = stabilise([candidate.logcdf([lower, upper])])

    def errors(x: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            (logs,) = evaluate(ends, dict(zip(leaves.values(), x, strict=True)))
        if logs[1] == -np.inf:  # invalid parameters
            return np.full(2, np.nan)
        return np.array([np.exp(logs[1]) - np.exp(logs[0]) - mass, np.exp(logs[0]) - below])

    # Both aims guide the search at first. In the end the mass comes before its place.
    x = np.array(list(init_guess.values()), float)
    for weight in (1.0, 1e-2, 1e-5) if np.isfinite(errors(x)).all() else ():
        settings = {"x_scale": np.maximum(abs(x), 1e-3 * abs(x).max()) + (not x.any())}
        settings |= {"ftol": 1e-12, "gtol": None, "args": (np.array([1.0, weight]),)}
        x = optimize.least_squares(lambda x, weights: errors(x) * weights, x, **settings).x
    if not abs(errors(x)[0]) < _TOLERANCE:
        raise ValueError(
            f"No {distribution.__name__} was found with {mass:g} of its mass between {lower:g} and "
            f"{upper:g}. Give an init_guess that puts some mass there, or fit more parameters."
        )
    return dict(zip(init_guess, x.tolist(), strict=True)) | fixed
