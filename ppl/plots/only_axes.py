"""One Axes where ArviZ gave an array of one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from matplotlib.axes import Axes


class OnlyAxes(Axes):
    """An Axes that is also its own first element: `ax[0]`."""

    __iter__ = None  # or __getitem__ would make it iterable, and libraries take it for an array

    def __getitem__(self, index: int) -> OnlyAxes:
        return [self][index]


def indexable_axes(plot: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """In early ArviZ, a single panel came in an array too."""
    axes = plot(*args, **kwargs)
    if type(axes) is Axes and kwargs.get("ax") is None:
        axes.__class__ = OnlyAxes
    return axes
