"""Reading the arguments that users give to a distribution."""

from __future__ import annotations

import inspect
from typing import Any, TypeAlias

import numpy as np

from ppl.distributions.constraints import checked, positive
from ppl.graph import Expr, Shape, as_expr, escaped
from ppl.graph.walk import following_data, names_under

Component: TypeAlias = Any  # made by `.dist`; some families also take a variable or a list


def bind(signature: inspect.Signature, args: tuple, kwargs: dict) -> inspect.BoundArguments:
    """Match arguments to parameters. `sd` stands for `sigma` wherever there is a `sigma`."""
    names = signature.parameters
    if "sd" in kwargs and "sigma" in names and "sd" not in names:
        kwargs = dict(kwargs)
        if (sd := kwargs.pop("sd")) is not None:
            if kwargs.get("sigma") is not None or "sigma" in list(names)[: len(args)]:
                raise ValueError("give only one of sigma and sd")
            kwargs["sigma"] = sd
    try:
        return signature.bind(*args, **kwargs)
    except TypeError as error:
        unknown = [name for name in kwargs if name not in names]
        cause = f"unknown keyword {unknown[0]!r}" if unknown else error
        raise TypeError(f"{cause}; the parameters are ({', '.join(names)})") from None


def one_of(**options: Any) -> tuple[str, Any]:
    """The name and value of the only option that is not None."""
    given = [name for name, value in options.items() if value is not None]
    if not given:
        names = _listed(list(options))
        raise ValueError(f"give one of {names}" if len(options) > 1 else f"{names} is required")
    if len(given) > 1:
        raise ValueError(f"give only one of {_listed(given)}")
    return given[0], options[given[0]]


def one_group(*groups: dict[str, Any]) -> dict[str, Any]:
    """The only group of arguments that was given, which must have been given whole."""
    used = [group for group in groups if any(value is not None for value in group.values())]
    if len(used) == 1 and all(value is not None for value in used[0].values()):
        return used[0]
    choices = ", or ".join(_listed(list(group)) for group in groups)
    given = [name for group in groups for name, value in group.items() if value is not None]
    raise ValueError(f"give either {choices}; got {_listed(given) or 'neither'}")


def scale_from(**options: Any) -> Expr:
    """The scale, from `sigma` or `sd`, or from a precision `tau` or `lam`; 1 by default."""
    if all(value is None for value in options.values()):
        return as_expr(1.0)
    name, value = one_of(**options)
    parameter = checked(name, value, positive)
    return parameter if name in ("sigma", "sd") else parameter**-0.5


def as_shape(shape: Any, name: str = "shape") -> Shape:
    """A length or a sequence of lengths as a tuple of ints."""
    lengths = []
    for length in map(following_data, shape if isinstance(shape, tuple | list) else [shape]):
        if isinstance(length, int) and not isinstance(length, bool) and length >= 0:
            lengths.append(length)  # as it is, since it may follow the length of a pm.Data
            continue
        if isinstance(length, Expr) and (random := names_under(length)):
            raise TypeError(
                f"{name} must be fixed, but it depends on {random}. Use the largest length, and "
                "select with pm.math.switch(np.arange(largest) < length, x, 0)"
            )
        value = np.asarray(escaped(length, "a shape that is no whole number"))
        if value.dtype.kind not in "iuf" or value.ndim > 1:
            raise TypeError(f"{name} must be a whole number or a tuple of them, not {shape!r}")
        if not np.all(np.isfinite(value) & (value >= 0) & (value == np.floor(value))):
            raise ValueError(f"{name} must hold whole numbers of at least 0, not {shape!r}")
        lengths += [int(n) for n in value.ravel()]
    return tuple(lengths)


def fits(shape: Shape, target: Shape) -> bool:
    """Whether an array of `shape` broadcasts to exactly `target`."""
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(n in (1, wanted) for n, wanted in pairs)


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
