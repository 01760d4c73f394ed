"""Figures of draws, in matplotlib, under ArviZ's names and PyMC3's older ones."""

from typing import TYPE_CHECKING

from ppl.lazy import on_first_use

if TYPE_CHECKING:
    from ppl.plots.comparison import plot_compare
    from ppl.plots.comparison import plot_compare as compareplot
    from ppl.plots.diagnostics import plot_autocorr, plot_energy, plot_rank
    from ppl.plots.diagnostics import plot_autocorr as autocorrplot
    from ppl.plots.diagnostics import plot_energy as energyplot
    from ppl.plots.distributions import plot_density, plot_dist, plot_kde
    from ppl.plots.distributions import plot_density as densityplot
    from ppl.plots.distributions import plot_kde as kdeplot
    from ppl.plots.forest import plot_forest
    from ppl.plots.forest import plot_forest as forestplot
    from ppl.plots.pairs import plot_joint, plot_pair, plot_parallel
    from ppl.plots.pairs import plot_pair as pairplot
    from ppl.plots.posterior import plot_posterior
    from ppl.plots.predictive import plot_hdi, plot_ppc
    from ppl.plots.predictive import plot_hdi as plot_hpd
    from ppl.plots.traces import plot_trace
    from ppl.plots.traces import plot_trace as traceplot

__all__ = [
    "autocorrplot",
    "compareplot",
    "densityplot",
    "energyplot",
    "forestplot",
    "kdeplot",
    "pairplot",
    "plot_autocorr",
    "plot_compare",
    "plot_density",
    "plot_dist",
    "plot_energy",
    "plot_forest",
    "plot_hdi",
    "plot_hpd",
    "plot_joint",
    "plot_kde",
    "plot_pair",
    "plot_parallel",
    "plot_posterior",
    "plot_ppc",
    "plot_rank",
    "plot_trace",
    "traceplot",
]

__getattr__, __dir__ = on_first_use(__name__)
