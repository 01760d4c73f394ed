"""Whether a basis can represent the length scales that a fit has found, and its predictions.

The limits are errors in the prior's variance, so they hold for any covariance function. In brackets
is the most that the rules of Riutort-Mayol et al. (2023) allow.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl import math as pmath
from ppl.gp.covariance import Covariance
from ppl.gp.sine_basis import calc_eigenvalues
from ppl.graph import Expr, as_expr
from ppl.graph.checks import checked
from ppl.graph.walk import names_under

MOST_UNRESOLVED = 0.02  # at frequencies above the basis's, for each column (0.013)
# A box that is too narrow also shortens the fitted length scale, so these leave little slack.
MOST_LOST_AT_END = 0.4  # at the outermost input (0.34, but 0.57 for ExpQuad with c=1.2)
MOST_ACROSS = 0.012  # the correlation of the centre with the end of the box (0.006)
NEGLIGIBLE_LOSS = 0.02  # over the range of the inputs; below it that correlation does no harm
MOST_LOST_BEYOND = 0.1  # at a new point, over what is lost at the outermost input
MOST_DRAWS = 0.1  # the share that may pass a limit
_PLACES = (np.arange(16) + 0.5) / 16  # from the centre to the outermost input


@dataclass(frozen=True, eq=False)
class _Judge:
    process: str
    length: str
    columns: int
    size: str  # the setting that limits the frequencies
    chooser: str

    def __call__(self, ls: np.ndarray, unresolved: np.ndarray, *box: np.ndarray) -> Iterator[str]:
        if box:
            lost, lost_at_end, across = box  # for each draw and column
            is_narrow = (across > MOST_ACROSS) & (lost > NEGLIGIBLE_LOSS)
            is_long = (is_narrow | (lost_at_end > MOST_LOST_AT_END)).any(axis=1)
            if is_long.mean() > MOST_DRAWS:
                loss = np.median(lost_at_end[is_long].max(axis=1))
                yield (
                    f"{self._finding(ls, is_long, 'long')} for its box, whose ends take {loss:.0%} "
                    "of the variance at the outermost input. Raise `c` or `L`, and `m` in "
                    f"proportion; {self.chooser} suggests both."
                )
        is_short = ~(unresolved <= MOST_UNRESOLVED * self.columns)
        if is_short.mean() > MOST_DRAWS:
            yield (
                f"{self._finding(ls, is_short, 'short')} for {self.size}, which leaves out "
                f"{np.median(unresolved[is_short]):.0%} of the variance. Raise `m`; "
                f"{self.chooser} suggests a value."
            )

    def _finding(self, ls: np.ndarray, is_bad: Any, how: str) -> str:
        typical = ", ".join(f"{x:.3g}" for x in np.median(ls[is_bad], axis=0).ravel())
        where = f"in {is_bad.mean():.0%} of the draws, " if len(ls) > 1 else ""
        return (
            f"The basis of {self.process} cannot represent the fitted process, so the fit is "
            f"biased: {where}{self.length}{f' (about {typical})' * bool(typical)} is too {how}"
        )


def _checked(
    value: Expr, process: str, kernel: Covariance, size: str, chooser: str, *errors: Expr
) -> Expr:
    ls = as_expr(getattr(kernel, "ls", np.zeros(0)))
    length = f"the length scale {names_under(ls) or f'of {type(kernel).__name__}'}"
    judge = _Judge(process, length, kernel.n_dims, size, chooser)
    return checked(value, ls, *errors, judge=judge, subject=f"the basis of {process}")


def with_series_check(value: Expr, process: str, kernel: Covariance, variances: Expr) -> Expr:
    """`value`, with a check that harmonics of these `variances` make up a periodic `kernel`."""
    size, chooser = f"m={variances.size}", "pm.gp.approx_hsgp_periodic_m"
    return _checked(value, process, kernel, size, chooser, 1 - variances.sum())


def _correlations(kernel: Covariance, width: int, lags: Expr) -> Expr:
    """At a row of lags along each of the kernel's active columns, of `width` in all."""
    origin, axes = np.zeros((1, width)), np.eye(width)[kernel.active_dims]
    shifted = (lags[:, :, None] * axes[:, None, :]).reshape((-1, width))
    return kernel(origin, shifted).reshape(lags.shape) / kernel(origin)[0, 0]


def with_box_check(
    value: Expr,
    process: str,
    kernel: Covariance,
    m: Sequence[int],
    L: np.ndarray,
    reach: Expr,
    may_be_open: np.ndarray,
    width: int,
) -> Expr:
    """`value`, with a check of `kernel` on a box whose inputs `reach` so far from its centre.

    The arrays follow the kernel's active columns, of `width` in all. The ends of the box count as
    an error only in the columns where the process `may_be_open`.
    """
    variance = kernel(np.zeros((1, width)))[0, 0]
    correlations = functools.partial(_correlations, kernel, width)
    # The midpoint rule sums the density up to the highest frequency, less its aliases at 4 L.
    midpoints = np.sqrt(calc_eigenvalues(L, m, "dirichlet-neumann"))
    held = kernel.power_spectral_density(midpoints).sum() / (np.prod(2 * L) * variance)
    aliases = 2 * correlations(as_expr(4 * L[:, None]))
    unresolved = pmath.prod(pmath.maximum(1 - aliases, 0.0)) - held
    # An end of the box subtracts the covariance with a point's mirror image.
    mirrors = 2 * (L[:, None] - reach[:, None] * np.append(_PLACES, 1.0))
    lost = correlations(mirrors) * may_be_open[:, None]
    box = lost[:, :-1].mean(axis=1), lost[:, -1], correlations(as_expr(L[:, None]))[:, 0]
    size, chooser = f"m={list(m)}", "pm.gp.approx_hsgp_hyperparams"
    return _checked(value, process, kernel, size, chooser, unresolved, *box)


@dataclass(frozen=True, eq=False)
class _EndsJudge:
    process: str
    is_of_inputs: bool  # which are new points only after `set_data`

    def __call__(self, *watched: np.ndarray) -> Iterator[str]:
        return iter(()) if self.is_of_inputs else self.refusals(True, *watched)

    def refusals(self, has_new_data: bool, lost: np.ndarray, room: np.ndarray) -> Iterator[str]:
        """What is wrong with a prediction. The last axis has the old and the new points."""
        old, new = lost.mean(axis=0).T
        column = np.argmax(new - old)
        if (has_new_data or not self.is_of_inputs) and (new - old)[column] > MOST_LOST_BEYOND:
            yield (
                f"The new points of {self.process} are too near an end of its basis, or outside "
                f"the box: {room[0, column, 1]:.3g} is left, and the end takes {new[column]:.0%} "
                "of the variance there. A prediction would be pulled to the mean and be too "
                "certain. Fit again with a `c` or `L` that leaves 1.5 length scales beyond these "
                "points, and raise `m` in proportion."
            )


def with_ends_check(
    value: Expr,
    process: str,
    kernel: Covariance,
    room: Expr,
    may_be_open: np.ndarray,
    width: int,
    is_of_inputs: bool,
) -> Expr:
    """`value`, with a check of predictions near the ends of the box.

    `room` has a row for each active column, with the distance to the end from the outermost of the
    first inputs and from that of the new points.
    """
    lost = _correlations(kernel, width, 2 * room) * may_be_open[:, None]
    judge = _EndsJudge(process, is_of_inputs)
    return checked(value, lost, room, judge=judge, subject=f"the basis of {process}")
