"""Diagnostics, summaries and model comparison."""

from ppl.stats.comparison import compare
from ppl.stats.convergence import convergence_warnings
from ppl.stats.criteria import loo, r2_score, waic
from ppl.stats.diagnostics import bfmi, ess, mcse, rhat
from ppl.stats.intervals import hdi, hpd
from ppl.stats.series import autocorr, autocov, geweke
from ppl.stats.settings import defaults, interval_probability
from ppl.stats.table import summary

__all__ = [
    "autocorr",
    "autocov",
    "bfmi",
    "compare",
    "convergence_warnings",
    "defaults",
    "ess",
    "geweke",
    "hdi",
    "hpd",
    "interval_probability",
    "loo",
    "mcse",
    "r2_score",
    "rhat",
    "summary",
    "waic",
]
