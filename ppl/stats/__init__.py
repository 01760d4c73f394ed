"""Diagnostics, summaries and model comparison."""

from ppl.stats.convergence import convergence_warnings
from ppl.stats.diagnostics import bfmi, ess, mcse, rhat
from ppl.stats.intervals import hdi, hpd
from ppl.stats.series import autocorr, autocov, geweke
from ppl.stats.settings import defaults, interval_probability
from ppl.stats.table import summary

__all__ = [
    "autocorr",
    "autocov",
    "bfmi",
    "convergence_warnings",
    "defaults",
    "ess",
    "geweke",
    "hdi",
    "hpd",
    "interval_probability",
    "mcse",
    "rhat",
    "summary",
]
