"""Component distributions of mixtures, truncations and time series: checks and shapes."""

from __future__ import annotations

import copy
import logging
from typing import Any

import numpy as np

from ppl.distributions.arguments import Shape
from ppl.distributions.base import Distribution
from ppl.distributions.constraints import every
from ppl.distributions.parameters import FROM_SUPPORT
from ppl.graph import Expr, Placeholder, is_random

log = logging.getLogger("ppl")


def check_component(name: str, component: Any, scalar: bool = False) -> None:
    """Refuse anything but a distribution, and if `scalar` one of vectors or matrices too."""
    if not isinstance(component, Distribution):
        kind = "the random variable " if hasattr(component, "distribution") else ""
        raise TypeError(
            f"{name} must be a distribution without a name, such as pm.Normal.dist(0, 1), "
            f"not {kind}{component!r}"
        )
    if scalar and component.event_ndim:
        raise ValueError(f"{name} must be univariate, but it is {type(component).__name__}")


def as_component(name: str, component: Any, scalar: bool = False) -> Distribution:
    """A checked component, whose density is the one that it draws from."""
    check_component(name, component, scalar)
    if hasattr(component, "normalised"):
        component = component.normalised()
    if component.domains and vars(component).get("_transform") is not None:
        log.warning("The transform of %s has no effect; give it to the variable.", name)
        component = copy.copy(component)
        component.transform = FROM_SUPPORT
    return component


def as_prior_component(name: str, component: Any, scalar: bool = False) -> Distribution:
    """`as_component`, where a density's constant factor makes no difference."""
    check_component(name, component, scalar)
    if hasattr(component, "normalised") and not any(map(is_random, component.inputs)):
        return component
    return as_component(name, component, scalar)


def has_cdf(distribution: Distribution) -> bool:
    try:
        distribution.logcdf(Placeholder("x"))
    except NotImplementedError:
        return False
    return True


def has_atoms(distribution: Distribution) -> bool:
    """Whether some single values have a probability above zero."""
    return distribution.discrete or distribution.has_point_masses


def conditions_of(name: str, component: Distribution, reduced: int = 0) -> dict[str, Expr]:
    """A component's conditions, each of which must hold all along its last `reduced` axes."""
    return {
        f"in {name}, {message}": every(condition, reduced) if reduced else condition
        for message, condition in component.conditions().items()
    }


def joint_shape(**shapes: Shape) -> Shape:
    """The shape to which these broadcast."""
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError:
        listed = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
        raise ValueError(f"the shapes of the parameters do not match: {listed}") from None
