"""The calls of ArviZ that PyMC3 code made, on ppl's statistics and plots.

import ppl.compat.arviz as az
az.summary(trace)
"""

from typing import Any

from matplotlib import style

import ppl
from ppl import plots, stats
from ppl.common.old_names import old_name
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
from ppl.compat.arviz.densities import _fast_kde, hpd, kde
from ppl.compat.arviz.settings import add_styles, rcParams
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

extract_dataset = extract
__version__ = ppl.__version__

__all__ = [
    "InferenceData", "_fast_kde", "autocorr", "autocov", "bfmi", "compare", "concat",
    "convert_to_inference_data", "ess", "extract", "extract_dataset",
    "from_dict", "from_netcdf", "from_pymc3", "geweke", "hdi", "hpd", "kde", "loo", "mcse", "plots",
    "r2_score", "rcParams", "rhat", "stats", "style", "summary", "to_netcdf", "waic",
]  # fmt: skip
__all__ += dir(plots)

add_styles()


def __getattr__(name: str) -> Any:
    return old_name(name, __name__)
