"""The default `fit` of Bambi and PyMC-Marketing, alone and under `ppl.pymc.activate()`."""

import contextlib
import time
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import ppl
from benchmarks.judge import least_ess
from benchmarks.runner import Job
from benchmarks.runs import CORES, Run, Sampler, after_first

FORMULAS = {
    "linear": ("real ~ x + z + kind", "gaussian"),
    "logistic": ("yes ~ x * z + kind", "bernoulli"),
    "varying_slopes": ("grouped ~ x + (1 + x | group)", "gaussian"),
    "negative_binomial": ("count ~ x + (1 | group)", "negativebinomial"),
    "ordinal": ("rating ~ x + z", "cumulative"),
    "spline": ("curved ~ bs(x, df=6)", "t"),
}


def survey(rows: int = 1000, groups: int = 30) -> pd.DataFrame:
    rng = np.random.default_rng(1)
    x, z, noise = rng.normal(size=(3, rows))
    kind, group = rng.integers(4, size=rows), rng.integers(groups, size=rows)
    level, slope = rng.normal(0, 0.5, (2, groups))[:, group]
    eta = 0.3 + 0.6 * x - 0.4 * z + 0.2 * kind
    rating = np.digitize(eta + rng.logistic(size=rows), [-1, 0.5, 2])
    columns = {
        "real": eta + noise,
        "yes": rng.binomial(1, 1 / (1 + np.exp(-eta))),
        "grouped": 1 + level + (0.5 + slope) * x + noise,
        "count": rng.poisson(np.exp(1 + level + 0.4 * x) * rng.gamma(3, 1 / 3, rows)),
        "rating": pd.Categorical(rating, ordered=True),
        "curved": np.sin(2 * x) + 0.3 * rng.standard_t(4, rows),
    }
    labels = {"kind": kind.astype(str), "group": group.astype(str)}
    return pd.DataFrame({"x": x, "z": z} | labels | columns)


def campaigns(weeks: int = 156) -> tuple[pd.DataFrame, pd.Series]:
    rng = np.random.default_rng(1)
    spend = rng.gamma(2, 1, (2, weeks)) * (rng.random((2, weeks)) < 0.6)
    carried = [np.convolve(x, a ** np.arange(8))[:weeks] for x, a in zip(spend, (0.5, 0.2))]  # noqa: B905
    price, season = rng.normal(size=weeks), np.sin(2 * np.pi * np.arange(weeks) / 52.18)
    sales = 5 + 3 * np.tanh(carried[0] / 4) + 2 * np.tanh(carried[1] / 3) - 0.3 * price + season / 2
    dates = pd.date_range("2021-01-04", periods=weeks, freq="W-MON")
    table = pd.DataFrame({"date": dates, "tv": spend[0], "radio": spend[1], "price": price})
    return table, pd.Series(rng.normal(sales, 0.3), name="y")


def customers(count: int = 2000) -> pd.DataFrame:
    """Purchases at a Gamma rate, after each of which a customer leaves with a Beta chance."""
    rng, rows = np.random.default_rng(1), []
    for age in rng.uniform(25, 40, count):
        gaps = rng.exponential(1 / rng.gamma(0.6, 1 / 4), rng.geometric(rng.beta(0.8, 2.5) + 1e-4))
        times = gaps.cumsum()[gaps.cumsum() < age]
        rows.append((len(rows), len(times), times.max(initial=0), age))
    return pd.DataFrame(rows, columns=["customer_id", "frequency", "recency", "T"])


def _fitter(name: str) -> Callable[..., tuple[Any, Any]]:
    """A function that builds and fits a model, and returns it in PyMC's form with its result."""
    if name in FORMULAS:
        import bambi

        data, (formula, family) = survey(), FORMULAS[name]

        def fit(**options: Any) -> tuple[Any, Any]:
            model = bambi.Model(formula, data, family=family)
            result = model.fit(**options)
            return model.backend.model, result

        return fit

    from pymc_marketing import clv, mmm

    inputs = campaigns() if name == "marketing_mix" else (customers(),)

    def fit_marketing(**options: Any) -> tuple[Any, Any]:
        if name == "marketing_mix":
            model = mmm.MMM(
                date_column="date",
                channel_columns=["tv", "radio"],
                control_columns=["price"],
                adstock=mmm.GeometricAdstock(l_max=8),
                saturation=mmm.LogisticSaturation(),
                yearly_seasonality=2,
            )
        else:
            model = clv.BetaGeoModel()
        result = model.fit(*inputs, **options)
        return model.model, result

    return fit_marketing


def _sampler(name: str, tool: str) -> Sampler:
    import pymc

    fit, options = _fitter(name), {"progressbar": False, "cores": CORES}
    route: Any = ppl.pymc.activate if tool == "ppl" else contextlib.nullcontext
    warnings.simplefilter("error", ppl.pymc.FallbackWarning)
    with route(), pymc.Model():  # so that imports are not timed
        pymc.Normal("x")
        pymc.sample(50, tune=50, **options)

    def run(setting: str, seed: int) -> Run:
        with route():
            started = time.perf_counter()
            model, result = fit(random_seed=seed, **options)
            seconds = time.perf_counter() - started
        names = [x.name for x in model.free_RVs if x.name in result.posterior]
        draws = {name: result.posterior[name].values for name in names}
        return Run(seconds, draws, least_ess(draws), result.posterior.sizes["chain"])

    return after_first(run, slow=np.inf)


def bridge_jobs(options: Namespace) -> Iterator[Job]:
    for name in [*FORMULAS, "marketing_mix", "customer_lifetime"]:
        library = "bambi" if name in FORMULAS else "pymc-marketing"
        for tool, other in ("ppl", "pymc"), ("pymc", "nutpie"):
            prepare = partial(_sampler, name, tool)
            yield Job(name, tool, prepare, packages=[other, library], shares_process=True)
