"""The likelihoods of generalised linear models, each with its link and its other parameters."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Collection, Mapping
from typing import Any, Self

from ppl import distributions
from ppl import math as pmath
from ppl.distributions import Distribution, HalfCauchy
from ppl.glm.defaults import Scales
from ppl.graph import Expr
from ppl.model import Model, modelcontext
from ppl.model.declare import read_expression

__all__ = [
    "Binomial",
    "Family",
    "NegativeBinomial",
    "Normal",
    "Poisson",
    "StudentT",
    "exp",
    "identity",
    "inverse",
    "logit",
]

# As in PyMC3, a "link" goes from the linear predictor to the parameter.
logit, exp = pmath.sigmoid, pmath.exp


def identity(x: Any) -> Any:
    """The predictor itself."""
    return x


def inverse(x: Any) -> Any:
    """The reciprocal of the predictor."""
    return 1 / x


_SCALES = {"sd", "sigma", "tau", "lam"}  # ways to give one parameter


class Family:
    """A `likelihood` whose parameter `parent` is `link(predictor)`.

    `priors` gives its other parameters, each as a `.dist(...)`, which becomes a variable of that
    name, or as a value. `link` maps the linear predictor to the parameter.

    >>> pm.glm.families.StudentT(priors={"nu": pm.Gamma.dist(2, 0.1)})
    """

    likelihood: Any = None
    parent = "mu"
    link: Any = identity
    priors: Mapping[str, Any] = {}
    _taken: Collection[str] = ()

    def __init__(
        self, *, priors: Mapping[str, Any] | None = None, link: Callable[..., Any] | None = None
    ) -> None:
        if link is not None and not callable(link):
            raise TypeError(f"link must be a function, such as pm.math.invprobit, not {link!r}.")
        self.link = type(self).link if link is None else link
        given = dict(priors or {})
        if self.parent in given:
            raise ValueError(f"{self.parent!r} comes from the predictor, so it takes no prior.")
        replaced = _SCALES if _SCALES & set(given) else set()
        self.priors = {k: v for k, v in self.priors.items() if k not in replaced} | given

    def default_priors(self, scales: Scales) -> dict[str, Any]:
        """The priors that follow the scale of the data."""
        return {}

    def suited_to(self, scales: Scales, labels: Collection[str]) -> Self:
        """A copy for these data, whose variables avoid the names of the coefficients."""
        other = copy.copy(self)
        defaults = {} if _SCALES & set(self.priors) else self.default_priors(scales)
        other.priors, other._taken = {**defaults, **self.priors}, labels
        return other

    def create_likelihood(
        self, name: str, y_est: Any, y_data: Any, model: Model | None = None
    ) -> Any:
        """Add the other parameters, and the observed variable `y`; a `name` prefixes them."""
        model, named = modelcontext(model), functools.partial(self._named, name)
        family = self.suited_to(Scales.of_response(y_data), self._taken)  # if no GLM has done so
        parameters = {
            key: model.Var(named(key), prior) if isinstance(prior, Distribution) else prior
            for key, prior in family.priors.items()
        }
        parameters[self.parent] = self.link(y_est)
        return self.likelihood(named("y"), observed=y_data, model=model, **parameters)

    def _named(self, name: str, key: str) -> str:
        prefixed = f"{name}_{key}" if name else key
        return f"response_{key}" if prefixed in self._taken else prefixed

    def parameters(self, glm: Model) -> dict[str, Expr]:
        """The other parameters, as the GLM that this family was suited to has them."""
        return {
            key: glm[self._named("", key)]
            if isinstance(x, Distribution)
            else read_expression(key, x)
            for key, x in self.priors.items()
        }


class Normal(Family):
    """Normal errors, with `sd ~ HalfCauchy(10 * y.std())`.

    >>> pm.GLM(x, y, family=pm.glm.families.Normal(priors={"sd": pm.HalfNormal.dist(1)}))
    """

    likelihood = distributions.Normal

    def default_priors(self, scales: Scales) -> dict[str, Any]:
        return {"sd": HalfCauchy.dist(10 * scales.noise(), initval=scales.noise())}


class StudentT(Family):
    """Student-t errors, with `nu = 1` and the precision `lam ~ HalfCauchy(10 / residual**2)`.

    >>> pm.GLM(x, y, family=pm.glm.families.StudentT(priors={"nu": 4}))
    """

    likelihood = distributions.StudentT
    priors = {"nu": 1}

    def default_priors(self, scales: Scales) -> dict[str, Any]:
        return {
            "lam": HalfCauchy.dist(10 / scales.typical_error() ** 2, initval=scales.noise() ** -2)
        }


class Binomial(Family):
    """Successes out of `n = 1` trials, with `p = sigmoid(predictor)`.

    >>> pm.GLM(x, successes, family=pm.glm.families.Binomial(priors={"n": 10}))
    """

    likelihood = distributions.Binomial
    parent, link = "p", logit
    priors = {"n": 1}


class Poisson(Family):
    """Counts with mean `exp(predictor)`.

    >>> pm.GLM(x, counts, family=pm.glm.families.Poisson())
    """

    likelihood = distributions.Poisson
    link = exp


class NegativeBinomial(Family):
    """Overdispersed counts with mean `exp(predictor)` and `alpha ~ HalfCauchy(10)`.

    >>> pm.GLM(x, counts, family=pm.glm.families.NegativeBinomial())
    """

    likelihood = distributions.NegativeBinomial
    link = exp
    priors = {"alpha": HalfCauchy.dist(10, initval=1.0)}


_BY_NAME = {
    "normal": Normal,
    "student": StudentT,
    "binomial": Binomial,
    "poisson": Poisson,
    "negative_binomial": NegativeBinomial,
}


def read_family(family: Any) -> Family:
    """A family from its name, its class or itself."""
    family = _BY_NAME.get(family.lower(), family) if isinstance(family, str) else family
    family = family() if isinstance(family, type) and issubclass(family, Family) else family
    if not isinstance(family, Family):
        raise ValueError(
            f"family must be one of {', '.join(_BY_NAME)} or of pm.glm.families, not {family!r}."
        )
    return family
