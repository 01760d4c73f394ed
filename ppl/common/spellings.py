"""The table of old spellings: names, keywords and module paths, and what each means today.

PyMC and ArviZ have renamed much since 2016, and published code mixes all those years.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

Keywords = dict[str, Any]
# Today's keyword, a function from the old value to today's keywords, or NO_EFFECT.
Meaning = str | Callable[[Any], Keywords] | None
NO_EFFECT = None


def _outside_mass(alpha: float) -> Keywords:
    if not 0 <= alpha < 1:
        raise ValueError(f"alpha, the mass outside the interval, must be in [0, 1), not {alpha!r}.")
    return {"hdi_prob": round(1 - alpha, 12)}


def _spread_out(settings: Mapping[str, Any] | None) -> Keywords:
    return dict(settings or {})


def _only(keyword: str, *possible: Any) -> Callable[[Any], Keywords]:
    """The meaning of a keyword that chose between ways, of which ppl has one."""

    def check(value: Any) -> Keywords:
        if value not in (None, *possible):
            raise ValueError(f"ppl has only {keyword}={possible[0]!r}, not {value!r}.")
        return {}

    return check


def _optimiser(fmin: Any) -> Keywords:
    names = {"fmin": "Nelder-Mead", "fmin_l_bfgs_b": "L-BFGS-B", "fmin_ncg": "Newton-CG"}
    if fmin is None:
        return {}
    return {"method": names.get(fmin.__name__, fmin.__name__.removeprefix("fmin_"))}


_CHOICE: dict[str, Meaning] = {"trace": "data", "varnames": "var_names", "var_name": "var_names"}
_INTERVAL: dict[str, Meaning] = {"credible_interval": "hdi_prob", "ci_prob": "hdi_prob"}
_DIAGNOSTIC: dict[str, Meaning] = {**_CHOICE, "mtrace": "data", "include_transformed": NO_EFFECT}
_CRITERION: dict[str, Meaning] = {"trace": "data", "progressbar": NO_EFFECT}
_PREDICTIVE: dict[str, Meaning] = {
    "vars": "var_names",
    "sample_dims": _only("sample_dims", ["chain", "draw"], ("chain", "draw")),
    **dict.fromkeys(["progressbar", "progressbar_theme", "compile_kwargs"], NO_EFFECT),
}
_FIGURE: dict[str, Meaning] = {
    "backend": _only("backend", "matplotlib", "mpl"),
    "backend_kwargs": NO_EFFECT,
    "backend_config": NO_EFFECT,
    "labeller": NO_EFFECT,
    "show": NO_EFFECT,
    "text_size": "textsize",
}
_PLOT: dict[str, Meaning] = {**_CHOICE, **_FIGURE, "plot_transformed": NO_EFFECT}

OLD_KEYWORDS: dict[str, dict[str, Meaning]] = {
    "sample": {
        "njobs": "cores",
        "nchains": "chains",
        "chain": "chain_idx",
        "nuts_kwargs": _spread_out,
        "step_kwargs": _spread_out,
        **dict.fromkeys(
            ["live_plot", "live_plot_kwargs", "use_mmap", "mp_ctx", "pickle_backend"], NO_EFFECT
        ),
        **dict.fromkeys(["jitter_max_retries", "nuts_sampler", "blas_cores"], NO_EFFECT),
        **dict.fromkeys(["nuts_sampler_kwargs", "compile_kwargs"], NO_EFFECT),
        **dict.fromkeys(["progressbar_theme", "keep_warning_stat"], NO_EFFECT),
    },
    "sample_prior_predictive": {"vars": "var_names", "compile_kwargs": NO_EFFECT},
    "sample_posterior_predictive": _PREDICTIVE,
    "fast_sample_posterior_predictive": _PREDICTIVE,
    "find_MAP": {
        "fmin": _optimiser,
        **dict.fromkeys(["disp", "live_disp", "seed", "progressbar_theme"], NO_EFFECT),
    },
    "model_to_graphviz": dict.fromkeys(["formatting", "figsize", "dpi", "graph_attr"], NO_EFFECT),
    "trace_to_dataframe": {
        "var_names": "varnames",
        "hide_transformed_vars": lambda hide: {"include_transformed": not hide},
    },
    "summary": {
        **_CHOICE,
        **_INTERVAL,
        "alpha": _outside_mass,
        "roundto": "round_to",
        "fmt": _only("fmt", "wide"),
        "batches": NO_EFFECT,
        "labeller": NO_EFFECT,
    },
    "hdi": {
        **_INTERVAL,
        "x": "ary",
        "prob": "hdi_prob",
        "input_core_dims": _only("input_core_dims", [["chain", "draw"]], [["sample"]]),
    },
    "hpd": {**_INTERVAL, "x": "ary"},
    "rhat": _DIAGNOSTIC,
    "ess": _DIAGNOSTIC,
    "mcse": _DIAGNOSTIC,
    "bfmi": {"trace": "data"},
    "geweke": {"x": "ary"},
    "loo": _CRITERION,
    "waic": _CRITERION,
    "compare": {"dataset_dict": "compare_dict", "model_dict": "compare_dict"},
    "plot_trace": {
        **_PLOT,
        "alpha": lambda alpha: {"trace_kwargs": {"alpha": alpha}},
        **dict.fromkeys(["grid", "live_plot", "chain_prop", "compact_prop"], NO_EFFECT),
        **dict.fromkeys(["hist_kwargs", "rug_kwargs", "rank_kwargs", "bw"], NO_EFFECT),
    },
    "plot_posterior": {
        **_PLOT,
        **_INTERVAL,
        "alpha_level": _outside_mass,
        "kde_plot": lambda smooth: {} if smooth else {"kind": "hist"},
        "max_subplots": "max_panels",
        "skipna": lambda _: {},  # NaNs are always left out, with a note
    },
    "plot_forest": {
        **_PLOT,
        **_INTERVAL,
        "trace_obj": "data",
        "alpha": _outside_mass,
        "models": "model_names",
        "rhat": "r_hat",
        "eff_n": "ess",
        "n_eff": "ess",
        **dict.fromkeys(["plot_kwargs", "chain_spacing", "ridgeplot_kind"], NO_EFFECT),
        "ridgeplot_quantiles": NO_EFFECT,
    },
    "plot_autocorr": {**_PLOT, "symmetric_plot": NO_EFFECT},
    "plot_density": {**_PLOT, **_INTERVAL, "alpha": _outside_mass, "models": "data_labels"},
    "plot_energy": {**_FIGURE, "trace": "data", "shade": lambda a: {"fill_alpha": (a, a)}},
    "plot_pair": {
        **_PLOT,
        "diagonal": "marginals",
        "plot_kwargs": "scatter_kwargs",
        "kwargs_divergence": "divergences_kwargs",
        "hexbin": lambda binned: {"kind": "hexbin"} if binned else {},
        **dict.fromkeys(["colorbar", "reference_values_kwargs"], NO_EFFECT),
        **dict.fromkeys(["point_estimate_kwargs", "point_estimate_marker_kwargs"], NO_EFFECT),
    },
    "plot_joint": _PLOT,
    "plot_parallel": _PLOT,
    "plot_rank": {
        **_PLOT,
        **dict.fromkeys(["ref_line_kwargs", "bar_kwargs"], NO_EFFECT),
        **dict.fromkeys(["vlines_kwargs", "marker_vlines_kwargs"], NO_EFFECT),
    },
    "plot_ppc": {**_FIGURE, **dict.fromkeys(["jitter", "flatten_pp", "observed_rug"], NO_EFFECT)},
    "plot_compare": {
        **_FIGURE,
        "se": "plot_standard_error",
        "dse": "plot_ic_diff",
        "title": NO_EFFECT,
    },
    "plot_kde": {**_FIGURE, "shade": lambda alpha: {"fill_kwargs": {"alpha": alpha}}},
    "plot_dist": _FIGURE,
    "plot_hdi": {**_FIGURE, **_INTERVAL, "text_size": NO_EFFECT},
    "plot_bpv": {**_FIGURE, **_INTERVAL, "smoothing": NO_EFFECT, "flatten_pp": NO_EFFECT},
    "plot_loo_pit": {**_FIGURE, **_INTERVAL},
    "plot_separation": _FIGURE,
    "plot_ess": {**_FIGURE, "text_kwargs": NO_EFFECT},
    "plot_mcse": {**_FIGURE, "text_kwargs": NO_EFFECT},
    "plot_khat": {
        **_FIGURE,
        "annotate": lambda named: {"threshold": 1} if named else {},
        **dict.fromkeys(["hover_label", "hover_format", "legend"], NO_EFFECT),
    },
    "plot_elpd": {**_FIGURE, "legend": NO_EFFECT},
    "plot_bf": _FIGURE,
    "plot_violin": {**_PLOT, **_INTERVAL, "sharex": NO_EFFECT},
    "plot_dist_comparison": _FIGURE,
    "plot_ecdf": {
        **_FIGURE,
        "fpr": lambda rate: {} if rate is None else {"ci_prob": 1 - rate},
        **dict.fromkeys(["num_trials", "rvs", "random_state", "text_size"], NO_EFFECT),
    },
}

# From an old name in `pm` to today's, as a path under `ppl`.
OLD_NAMES: dict[str, str] = {
    "sample_ppc": "sample_posterior_predictive",
    "sample_ppc_w": "sample_posterior_predictive_w",
    "df_summary": "summary",
    "gelman_rubin": "rhat",
    "effective_n": "ess",
    "effective_sample_size": "ess",
    "plot_pairs": "plot_pair",
    "jointplot": "plot_joint",
    "parallelplot": "plot_parallel",
    "ppcplot": "plot_ppc",
    "approx_hessian": "find_hessian",
    "autocov": "stats.autocov",
    "ConstantDist": "Constant",
    "DiracDelta": "Constant",
    "T": "StudentT",
    "ElemwiseCategoricalStep": "ElemwiseCategorical",
    "trace_cov": "compat.functions.trace_cov",
    "SMC": "inference.smc_step.SMC",
    "_log": "common.old_keywords.log",
    # PyMC 5 has ArviZ's plots and statistics too.
    **{
        name: f"compat.arviz.{name}"
        for name in (
            *("plot_bf", "plot_bpv", "plot_dist_comparison", "plot_ecdf", "plot_elpd", "plot_ess"),
            *("plot_khat", "plot_loo_pit", "plot_mcse", "plot_separation", "plot_violin"),
            *("bayes_factor", "extract", "kde", "loo_pit", "psislw", "r2_samples"),
            "weight_predictions",
        )
    },
    "str_for_model": "compat.models.str_repr",
    # Until 3.1, these were not under `pm.math`.
    **{
        name: f"math.{name}"
        for name in (
            *("exp", "log", "sqrt", "sin", "cos", "tanh", "abs_", "erf", "sigmoid", "log1pexp"),
            *("switch", "where", "eq", "neq", "ge", "gt", "le", "lt", "and_", "or_", "clip"),
            *("dot", "sum", "prod", "maximum", "minimum", "stack", "concatenate", "constant"),
            *("ones_like", "zeros_like", "det", "matrix_inverse"),
        )
    },
}

# From a module of PyMC3 to the modules, under `ppl`, that hold its names now. "" is `ppl` itself.
OLD_MODULES: dict[str, tuple[str, ...]] = {
    "sampling": ("",),
    "diagnostics": ("",),
    "tuning": ("",),
    "tuning.starting": ("",),
    "data": ("",),
    "exceptions": ("",),
    "theanof": ("compat.functions", ""),
    "util": ("compat.functions",),
    "backends": ("",),
    "backends.base": ("",),
    "backends.tracetab": ("",),
    "step_methods": ("",),
    "step_methods.hmc": ("",),
    "step_methods.metropolis": ("",),
    "distributions.continuous": ("distributions", "compat.dist_math"),
    "distributions.discrete": ("distributions", "compat.dist_math"),
    "distributions.multivariate": ("distributions",),
    "distributions.distribution": ("distributions",),
    "distributions.timeseries": ("distributions",),
    "distributions.dist_math": ("compat.dist_math",),
    "distributions.mixture": ("distributions",),
    "model.core": ("",),
    "model.transform": ("",),
    "model.transform.conditioning": ("",),
    "model_graph": ("",),
    "pytensorf": ("compat.functions", ""),
    "sampling.forward": ("",),
    "sampling.mcmc": ("",),
}

# The members that later PyMC and ArviZ give a model and a result, and the module that has them.
LATER_MEMBERS: dict[str, tuple[str, tuple[str, ...]]] = {
    "model": (
        "compat.models",
        (
            *("compile_dlogp", "compile_logp", "data_vars", "debug", "eval_rv_shapes"),
            *("named_vars_to_dims", "point_logps", "rvs_to_values", "set_data", "str_repr"),
            "to_graphviz",
        ),
    ),
    "result": (
        "compat.arviz.methods",
        (
            *("assign_coords", "copy", "isel", "map", "mean", "median", "rename", "rename_vars"),
            *("sel", "stack", "to_netcdf"),
        ),
    ),
}

_NUTS = "pm.NUTS, which pm.sample chooses by itself"
_ADVI = "pm.ADVI or pm.FullRankADVI"

# Names of PyMC3, Theano and ArviZ that ppl lacks, and what to use.
MISSING: dict[str, str] = {
    "Gaussian": "pm.Normal",
    "DEMetropolis": "pm.DEMetropolisZ",
    "EllipticalSlice": _NUTS,
    "MLDA": "pm.DEMetropolisZ",
    "SGFS": "pm.fit with pm.Minibatch",
    "init_nuts": "the init and start arguments of pm.sample",
    "iter_sample": "pm.sample(callback=...)",
    **dict.fromkeys(["sampling_jax", "jax"], "pm.sample, which is compiled already"),
    "quadpotential": "pm.NUTS(scaling=covariance, is_cov=True)",
    **dict.fromkeys(["SVGD", "ASVGD", "NFVI", "Empirical", "Group", "KLqp"], _ADVI),
    **dict.fromkeys(["BART", "PGBART"], "pm.gp or a spline basis"),
    "DifferentialEquation": "pm.ode.DifferentialEquation",
    "Simulator": "a likelihood of the summary statistics, with the simulator inside pm.as_op",
    **dict.fromkeys(["dic", "bpic"], "pm.loo or pm.waic"),
    "mc_error": "pm.mcse",
    "get_data": "your own copy of the file, as ppl ships no data sets",
    **dict.fromkeys(["NDArray", "Text", "SQLite", "HDF5"], "pm.save_trace and pm.load_trace"),
    **dict.fromkeys(
        ["tt_rng", "set_tt_rng", "shared_randomstreams", "RandomStreams", "MRG_RandomStreams"],
        "a random variable, drawn with pm.sample_posterior_predictive(var_names=...)",
    ),
    "eig": "NumPy or SciPy inside pm.as_op",
    "load_arviz_data": "a trace of your own, as ppl ships no data sets",
    **dict.fromkeys(["plot_lm", "plot_ts"], "pm.plot_hdi"),
    "plot_dot": "pm.plot_dist",
    "labels": "a Dataset with other names, as from trace.posterior.rename",
    "Point": "a dict",
    "quantiles": "np.percentile(trace[name], q, axis=0)",
    "sample_vp": "pm.fit().sample(draws)",
    "glm": "pm.GLM.from_formula",
    "get_default_varnames": "the names that do not end in '__'",
    "gradient": "theano.grad of ppl.compat.theano",
}
