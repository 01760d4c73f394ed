"""The calls of ArviZ that PyMC3 code made, on ppl's statistics and plots.

>>> import ppl.compat.arviz as az
>>> az.summary(trace)
"""

import sys
from typing import Any

from matplotlib import style

import ppl
from ppl import plots, stats
from ppl.common.old_names import old_name
from ppl.compat.arviz.check_plots import plot_bpv, plot_loo_pit, plot_separation
from ppl.compat.arviz.conversions import (
    concat,
    convert_to_inference_data,
    extract,
    from_dict,
    from_netcdf,
    from_pymc3,
    to_netcdf,
)
from ppl.compat.arviz.data import InferenceData
from ppl.compat.arviz.datasets import convert_to_dataset, dict_to_dataset
from ppl.compat.arviz.densities import _fast_kde, hpd, kde
from ppl.compat.arviz.precision_plots import plot_ess, plot_mcse
from ppl.compat.arviz.score_plots import plot_bf, plot_elpd, plot_khat
from ppl.compat.arviz.scores import bayes_factor, loo_pit, psislw, weight_predictions
from ppl.compat.arviz.settings import add_styles, rc_context, rcParams
from ppl.compat.arviz.shape_plots import plot_dist_comparison, plot_ecdf, plot_violin
from ppl.inference import loo
from ppl.plots import *  # noqa: F403
from ppl.stats import (
    autocorr,
    autocov,
    bfmi,
    compare,
    ess,
    geweke,
    hdi,
    mcse,
    r2_score,
    rhat,
    summary,
    waic,
)
from ppl.stats.criteria import r2_samples

extract_dataset = extract
__version__ = ppl.__version__

__all__ = [
    "InferenceData",
    "_fast_kde",
    "autocorr",
    "autocov",
    "bayes_factor",
    "bfmi",
    "compare",
    "concat",
    "convert_to_dataset",
    "convert_to_inference_data",
    "dict_to_dataset",
    "ess",
    "extract",
    "extract_dataset",
    "from_dict",
    "from_netcdf",
    "from_pymc3",
    "geweke",
    "hdi",
    "hpd",
    "kde",
    "loo",
    "loo_pit",
    "mcse",
    "plot_bf",
    "plot_bpv",
    "plot_dist_comparison",
    "plot_ecdf",
    "plot_elpd",
    "plot_ess",
    "plot_khat",
    "plot_loo_pit",
    "plot_mcse",
    "plot_separation",
    "plot_violin",
    "plots",
    "psislw",
    "r2_samples",
    "r2_score",
    "rcParams",
    "rc_context",
    "rhat",
    "stats",
    "style",
    "summary",
    "to_netcdf",
    "waic",
    "weight_predictions",
]  # fmt: skip
__all__ += dir(plots)

add_styles()
sys.modules.update({f"{__name__}.stats": stats, f"{__name__}.plots": plots})


def __getattr__(name: str) -> Any:
    return old_name(name, __name__)
