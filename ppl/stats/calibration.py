"""Whether the ranks of a simulation-based calibration are uniform, in words and as a figure."""

from __future__ import annotations

import html
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import bdtr, bdtrc

from ppl.trace.draws import listing

FALSE_ALARMS = 0.01  # the share of right models that fail, at most
MOST_FAILED = 0.05  # of the fits: the rest are no fair sample of the prior
CUTS = np.array([0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98])
MOST_SHOWN = 12
# The truth is below its draws too often or too seldom, or near their middle.
_FAULTS = "too high", "too low", "too wide", "too narrow"


class Calibration:
    """The result of `sbc`.

    `ranks` has a row for each simulation and a column for each quantity: the share of the draws
    under the true value. `table` has each quantity's `p_value`, which allows for their number,
    and the `fault` of its posteriors, if any. `failed` gives the cause for each fit that is left
    out, by its number.
    """

    def __init__(self, ranks: Mapping[int, Mapping[str, float]], failed: dict[int, str]) -> None:
        import pandas as pd

        self.ranks = pd.DataFrame(list(ranks.values()), pd.Index(list(ranks), name="simulation"))
        self.failed = failed
        self._tests = len(_FAULTS) * len(CUTS) * self.ranks.shape[1]
        rows = [self._judged(self.ranks[name].dropna().to_numpy()) for name in self.ranks]
        self.table = pd.DataFrame(rows, self.ranks.columns, ["p_value", "fault"])

    def _judged(self, ranks: np.ndarray) -> tuple[float, str]:
        """Binomial tests of the ranks' distribution function, and of their distance from 1/2."""
        tails = []
        for values in ranks, abs(2 * ranks - 1):
            counts = (values[:, None] < CUTS).sum(axis=0)
            tails += [x.min() for x in _tails(counts, len(ranks))]
        p_value = min(1.0, self._tests * min(tails))
        # Too narrow a posterior has too many ranks at each end, and may look shifted by chance.
        return p_value, _FAULTS[int(np.argmin(tails))] if p_value < FALSE_ALARMS else ""

    @property
    def _too_many_failed(self) -> bool:
        return len(self.failed) > MOST_FAILED * (len(self.failed) + len(self.ranks))

    @property
    def passed(self) -> bool:
        """Whether the ranks look uniform, and nearly all fits could be used."""
        return not (self.table["fault"] != "").any() and not self._too_many_failed

    @property
    def verdict(self) -> str:
        """The finding, in a sentence or two."""
        faults, count = self.table.sort_values("p_value", kind="stable")["fault"], len(self.ranks)
        found = [f"{fault} for {name}" for name, fault in faults.items() if fault]
        if found:
            text = f"Failed: in {count:,} simulations the posterior was {listing(found, 4)}."
        elif self._too_many_failed:
            text = "Failed: too many fits could not be used to judge the others."
        else:
            text = f"Passed: in {count:,} simulations the true values ranked as they should."
        if self.failed:
            number, cause = next(iter(self.failed.items()))
            text += (
                f" {len(self.failed):,} of {count + len(self.failed):,} fits failed and are left "
                f"out. In simulation {number}, {cause}."
            )
        return text

    def __bool__(self) -> bool:
        return self.passed

    def _worst(self) -> Any:
        """The most doubtful rows of the table, in the model's order."""
        order = np.argsort(self.table["p_value"].to_numpy(), kind="stable")
        return self.table.iloc[np.sort(order[:MOST_SHOWN])]

    def __repr__(self) -> str:
        return f"{self.verdict}\n\n{self._worst().to_string(float_format='{:.2g}'.format)}"

    def _repr_html_(self) -> str:
        table = self._worst().to_html(float_format="{:.2g}".format)
        return f"<div><p>{html.escape(self.verdict)}</p>{table}</div>"

    def plot(self, figsize: tuple[float, float] | None = None) -> np.ndarray:
        """The ranks' distribution function less the uniform one, for up to 12 quantities.

        A curve that leaves its band fails. An arch means posteriors that are too high, a trough
        too low; up and then down means too narrow, and the reverse too wide. Returns the axes.
        """
        import matplotlib.pyplot as plt

        table, grid = self._worst(), np.linspace(0, 1, 101)
        columns = math.ceil(len(table) / (rows := math.ceil(len(table) / 4)))
        size = figsize or (0.6 + 2.6 * columns, 0.5 + 2.1 * rows)
        figure, axes = plt.subplots(
            rows, columns, figsize=size, sharey=True, squeeze=False, layout="constrained"
        )
        for ax, (name, fault) in zip(axes.flat, table["fault"].items(), strict=False):
            ranks = self.ranks[name].dropna().to_numpy()
            counts = np.arange(len(ranks) + 1)
            tails = np.minimum(*_tails(counts[:, None], len(ranks), grid))
            allowed = np.where(tails >= FALSE_ALARMS / self._tests, counts[:, None], np.nan)
            edges = [end(allowed, axis=0) / len(ranks) - grid for end in (np.nanmin, np.nanmax)]
            ax.fill_between(grid, *edges, color="0.5", alpha=0.25, linewidth=0)
            ax.plot(grid, (ranks[:, None] < grid).mean(axis=0) - grid, "C3" if fault else "C0")
            title = f"{name}: {fault}" if fault else str(name)
            ax.set_title(title, fontsize="medium", parse_math=False, usetex=False)
        for ax in axes.flat[len(table) :]:
            ax.remove()
        figure.supxlabel("rank of the true value", fontsize="medium")
        figure.supylabel("excess over uniform", fontsize="medium")
        return axes


def _tails(counts: np.ndarray, size: int, chances: np.ndarray = CUTS) -> list[np.ndarray]:
    """The binomial chance of at least these counts, and of at most."""
    at_least = np.where(counts > 0, bdtrc(np.maximum(counts - 1, 0), size, chances), 1.0)
    return [at_least, bdtr(counts, size, chances)]
