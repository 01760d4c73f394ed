"""Figures of draws, in matplotlib, under ArviZ's names and PyMC3's older ones."""

from ppl.plots.comparison import plot_compare
from ppl.plots.diagnostics import plot_autocorr, plot_energy, plot_rank
from ppl.plots.distributions import plot_density, plot_dist, plot_kde
from ppl.plots.forest import plot_forest
from ppl.plots.pairs import plot_joint, plot_pair, plot_parallel
from ppl.plots.posterior import plot_posterior
from ppl.plots.predictive import plot_hdi, plot_ppc
from ppl.plots.traces import plot_trace

autocorrplot = plot_autocorr
compareplot = plot_compare
densityplot = plot_density
energyplot = plot_energy
forestplot = plot_forest
kdeplot = plot_kde
pairplot = plot_pair
plot_hpd = plot_hdi
traceplot = plot_trace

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
