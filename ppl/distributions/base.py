"""The base classes of distributions, and how calling one declares a variable."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any, Self

from ppl.common.errors import naming
from ppl.distributions import constraints, context
from ppl.distributions.context import current_model
from ppl.distributions.densities import WithDensity
from ppl.distributions.signatures import CallSignature, with_parameters
from ppl.distributions.simulation import WithDraws
from ppl.distributions.symbolic import are_draws_symbolic, as_draw

if TYPE_CHECKING:
    from ppl.model.variables import RandomVariable

log = logging.getLogger("ppl")


class Distribution(WithDensity, WithDraws):
    """A probability distribution whose parameters may be random.

    `Cls(name, ...)` adds a random variable to the current model, or to `model`, and returns that
    variable. `observed` gives it data, and `dims` names its axes. `Cls.dist(...)` returns the
    distribution alone.

    Both also take `shape`, or `size`, which lacks the axes of one vector or matrix; `initval` (or
    `testval`), where sampling starts; and `transform`, which is "auto", None or one of
    `pm.transforms`. `sd` stands for `sigma`.

    A subclass declares `domains` and `support`, and defines `log_density` and any of `parametrise`,
    `relations`, `draw`, `start`, `log_cdf` and `log_sf`, which get the parameters by name. Or, as
    in PyMC3, it defines `__init__`, `logp` and perhaps `random`.

    >>> pm.Gamma.dist(mu=6, sigma=3).logp([1.0, 5.0]).eval()
    """

    __signature__ = CallSignature()

    def __new__(cls, name: Any = None, *args: Any, **kwargs: Any) -> RandomVariable:  # type: ignore[misc]
        if not isinstance(name, str):
            raise TypeError(
                f"the first argument of {cls.__name__} must be the variable's name, not {name!r}; "
                f"{cls.__name__}.dist(...) gives a distribution without a name"
            )
        options = {key: kwargs.pop(key, None) for key in ("observed", "dims")}
        if (total_size := kwargs.pop("total_size", None)) is not None:
            options["total_size"] = total_size
        if getattr(options["observed"], "is_minibatch", False) and "shape" in kwargs:
            kwargs["shape"] = options["observed"].whole_shape(kwargs["shape"])
        has_start = any(kwargs.get(key) is not None for key in ("initval", "testval"))
        with naming(name, family=cls.__name__):
            model = current_model(kwargs.pop("model", None))
            args, kwargs, options = model.align_arguments(name, cls, args, kwargs, options)
            distribution = cls._build(args, kwargs)
            transform = distribution.transform
        variable = model.add_variable(
            name,
            distribution,
            shape=distribution.given_shape,
            initval=distribution.initval,
            transform=transform,
            **options,
        )
        if has_start and options["observed"] is not None and variable.missing is None:
            log.warning("'%s' is observed, so its initval has no effect.", name)
        return variable

    @with_parameters
    @classmethod
    def dist(cls, *args: Any, **kwargs: Any) -> Self:
        """The distribution itself, outside any model: `pm.Normal.dist(0, 1).logp(0.5)`.

        An invalid constant parameter gives a warning, and a log-density of -inf.
        """
        if are_draws_symbolic():
            return as_draw(cls.dist, args, kwargs)  # type: ignore[return-value]
        with naming(None, family=f"{cls.__name__}.dist"), context.collected_faults() as found:
            distribution = cls._build(args, kwargs)
        if found:
            distribution._fault = found[0]
            log.warning("%s.dist: %s; its logp is -inf.", cls.__name__, found[0])
        return distribution

    @classmethod
    def _build(cls, args: tuple, kwargs: dict[str, Any]) -> Self:
        distribution = object.__new__(cls)
        cls.__init__(distribution, *args, **kwargs)
        distribution._check_shape()
        return distribution

    def __reduce__(self) -> tuple:
        return _blank, (type(self),), vars(self)


class Continuous(Distribution):
    """The base of distributions over real numbers.

    >>> class Rayleigh(pm.Continuous):
    ...     domains, support = {"scale": constraints.positive}, constraints.nonnegative
    ...     def log_density(self, x, scale):
    ...         return np.log(x / scale**2) - 0.5 * (x / scale) ** 2
    """


class PositiveContinuous(Continuous):
    """The base of distributions over positive numbers, which get the log transform.

    >>> class Rayleigh(PositiveContinuous): ...
    """

    support = constraints.nonnegative


class UnitContinuous(Continuous):
    """The base of distributions over the numbers from 0 to 1, with the log-odds transform.

    >>> class Arcsine(UnitContinuous): ...
    """

    support = constraints.unit_interval


class Discrete(Distribution):
    """The base of distributions over whole numbers.

    >>> class Halving(pm.Discrete):
    ...     support = constraints.positive_whole
    ...     def log_density(self, x):
    ...         return -x * np.log(2)
    """

    discrete = True
    support: Any = constraints.whole


def _blank(cls: type[Distribution]) -> Distribution:
    """An instance to unpickle into: calling the class would define a variable."""
    return object.__new__(cls)
