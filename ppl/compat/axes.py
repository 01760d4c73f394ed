"""One Axes where ArviZ gave an array of one. It imports matplotlib, so import it late."""

from __future__ import annotations

from matplotlib.axes import Axes


class OnlyAxes(Axes):
    """An Axes that is also its own first element: `ax[0]`."""

    __iter__ = None  # or __getitem__ would make it iterable, and libraries take it for an array

    def __getitem__(self, index: int) -> OnlyAxes:
        return [self][index]
