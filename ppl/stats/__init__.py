"""Diagnostics, summaries and model comparison."""

from typing import TYPE_CHECKING

from ppl.lazy import on_first_use
from ppl.stats.convergence import convergence_warnings
from ppl.stats.diagnostics import bfmi, ess, mcse, rhat
from ppl.stats.settings import defaults
from ppl.stats.settings import interval_probability as interval_probability

if TYPE_CHECKING:
    from ppl.stats.comparison import compare
    from ppl.stats.criteria import loo, r2_score, waic
    from ppl.stats.intervals import hdi, hpd
    from ppl.stats.series import autocorr, autocov, geweke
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
    "loo",
    "mcse",
    "r2_score",
    "rhat",
    "summary",
    "waic",
]

__getattr__, __dir__ = on_first_use(__name__)
