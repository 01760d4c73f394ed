"""A chain's state diagram."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from scipy.sparse import csr_array

_MOST_DRAWN_STATES = 12
_MOST_CELLS = 400
_BEND = 0.18


def draw(matrix: csr_array, states: Sequence[Hashable], ax: Axes | None) -> Axes:
    """Circles and arrows for a few states, an image of the matrix for more."""
    if ax is None:
        import matplotlib.pyplot as plt

        _, ax = plt.subplots(figsize=(6, 5.5), layout="constrained")
    if len(states) <= _MOST_DRAWN_STATES:
        _draw_graph(matrix, states, ax)
    else:
        _draw_matrix(matrix, states, ax)
    return ax


def _draw_graph(matrix: csr_array, states: Sequence[Hashable], ax: Axes) -> None:
    from matplotlib.patches import Circle, FancyArrowPatch

    size = len(states)
    # Points of the plane are complex numbers here, clockwise from the top.
    centres = 1j * np.exp(-2j * np.pi * np.arange(size) / size)
    radius = min(0.3, 1.7 / size)

    def xy(point: complex) -> tuple[float, float]:
        return point.real, point.imag

    for centre, state in zip(centres, states, strict=True):
        ax.add_patch(Circle(xy(centre), radius, facecolor="#dbe9f6", edgecolor="C0", zorder=3))
        ax.text(*xy(centre), str(state), ha="center", va="center", zorder=4, parse_math=False)

    entries = matrix.tocoo()
    for row, column, chance in zip(*entries.coords, entries.data, strict=True):
        source, target = centres[row], centres[column]
        if row == column:
            start, end = (source * (1 + radius * np.exp(turn)) for turn in (-0.5j, 0.5j))
            bend = 1.6
        else:
            heading = (target - source) / abs(target - source)
            start = source + radius * heading * np.exp(-0.35j)
            end = target - radius * heading * np.exp(0.35j)
            bend = _BEND
        arrow = FancyArrowPatch(
            xy(start),
            xy(end),
            connectionstyle=f"arc3,rad={bend}",
            arrowstyle="-|>",
            mutation_scale=14,
            linewidth=0.6 + 2 * chance,
            color="0.35",
        )
        ax.add_patch(arrow)
        apex = (start + end) / 2 - 0.5j * bend * (end - start)
        ax.text(
            *xy(apex + 0.12 * source * (row == column)),
            f"{chance:.3g}",
            ha="center",
            va="center",
            fontsize="small",
            bbox={"facecolor": "white", "edgecolor": "none", "pad": 1},
        )
    margin = 2 * radius + 0.2
    ax.set_xlim(centres.real.min() - margin, centres.real.max() + margin)
    ax.set_ylim(centres.imag.min() - margin, centres.imag.max() + margin)
    ax.set_aspect("equal")
    ax.set_axis_off()


def _draw_matrix(matrix: csr_array, states: Sequence[Hashable], ax: Axes) -> None:
    size = len(states)
    cells = min(size, _MOST_CELLS)
    entries = matrix.tocoo()
    image = np.full((cells, cells), np.nan)
    rows, columns = (index.astype(np.int64) * cells // size for index in entries.coords)
    np.fmax.at(image, (rows, columns), entries.data)
    shown = ax.imshow(
        image, extent=(-0.5, size - 0.5, size - 0.5, -0.5), vmin=0, interpolation="nearest"
    )
    label = "probability" if cells == size else "largest probability in the cell"
    ax.figure.colorbar(shown, ax=ax, label=label)
    ticks = np.arange(size) if size <= 30 else np.linspace(0, size - 1, 6).astype(int)
    names = [str(states[int(tick)]) for tick in ticks]
    ax.set_xticks(ticks, names, rotation=90, parse_math=False)
    ax.set_yticks(ticks, names, parse_math=False)
    ax.set(xlabel="to", ylabel="from")
    ax.grid(False)
