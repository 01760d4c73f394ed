"""Putting ppl behind `pymc.sample`. PyMC has no hook for a sampler that it does not list."""

from __future__ import annotations

import functools
import importlib
import warnings
from collections.abc import Callable
from typing import Any, Self

from ppl.common.extras import import_extra
from ppl.pymc import sampling
from ppl.pymc.tables import ConversionError, FallbackWarning

_HOMES = ("pymc", "pymc.sampling", "pymc.sampling.mcmc")


class Activation:
    """What `activate` returns. At the end of a `with` block, `pymc.sample` is as it was before."""

    def __init__(self, replaced: dict[Any, Any]) -> None:
        self._replaced = replaced

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for module, function in self._replaced.items():
            module.sample = function


def activate(*, check: bool = True) -> Activation:
    """Make `pymc.sample` use ppl: from now on, or for the length of a `with` block.

    What ppl cannot take over gives a `FallbackWarning`, and PyMC samples that model itself.

        with ppl.pymc.activate():
            idata = bambi.Model("y ~ x + (1 | g)", data).fit()
    """
    import_extra("pymc", "ppl.pymc")
    replaced = {module: module.sample for module in map(importlib.import_module, _HOMES)}
    for module, function in replaced.items():
        module.sample = _through_ppl(_original(function), check)  # type: ignore[attr-defined]
    return Activation(replaced)


def deactivate() -> None:
    """Give `pymc.sample` back to PyMC."""
    import_extra("pymc", "ppl.pymc")
    for module in map(importlib.import_module, _HOMES):
        module.sample = _original(module.sample)  # type: ignore[attr-defined]


def _original(function: Any) -> Any:
    # A wrapper that somebody has put around ours copies its attributes, but is not `is_ppl`.
    is_ours = getattr(function, "is_ppl", None) is function
    return function.__wrapped__ if is_ours else function


def _through_ppl(original: Callable[..., Any], check: bool) -> Callable[..., Any]:
    @functools.wraps(original)  # libraries read its signature
    def sample(*args: Any, **kwargs: Any) -> Any:
        try:
            options: dict[str, Any] = {"check": check, **kwargs}
            return sampling.sample(*args, **options)
        except ConversionError as error:
            message = f"PyMC samples this model itself. {error}"
        warnings.warn(message, FallbackWarning, stacklevel=2)
        ours = sampling.OWN_KEYWORDS | {"check"}
        return original(*args, **{key: x for key, x in kwargs.items() if key not in ours})

    sample.is_ppl = sample  # type: ignore[attr-defined]
    return sample
