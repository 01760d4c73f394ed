"""Bambi and PyMC-Marketing, with and without `ppl.pymc.activate()`: `python -m benchmarks.bridge`.

It measures the least bulk ESS for each second from building a model to the result of its default
`fit`. It needs PyMC 6, Bambi and PyMC-Marketing, and takes two cores. Linux only.
"""

import argparse
import contextlib
import importlib.metadata
import logging
import multiprocessing
import os
import statistics
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks.report import number, table

DRAWS = 1000  # the default of both libraries
FORMULAS = {
    "linear": ("real ~ x + z + kind", "gaussian"),
    "logistic": ("yes ~ x * z + kind", "bernoulli"),
    "varying slopes": ("grouped ~ x + (1 + x | group)", "gaussian"),
    "negative binomial": ("count ~ x + (1 | group)", "negativebinomial"),
    "ordinal": ("rating ~ x + z", "cumulative"),
    "spline": ("curved ~ bs(x, df=6)", "t"),
}
MODELS = [*FORMULAS, "marketing mix", "customer lifetime"]
METHOD = (
    "Each side has a process of its own, in which it first fits a small model, untimed. PyTensor's "
    "cache on disk is used as it is found, so a second run of this benchmark favours the peer. "
    "Both sides have the default two chains on two cores, and one seed. The ESS is over the free "
    "variables that the result holds."
)
SHORTENED = (
    " The peer has its whole warm-up but keeps only {draws} draws for each chain; its ESS, and the "
    f"time of those draws, are scaled up to {DRAWS}."
)


class Score(NamedTuple):
    seconds: float
    ess: float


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


def prepare(name: str) -> Any:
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

    inputs = campaigns() if name == "marketing mix" else (customers(),)

    def fit_marketing(**options: Any) -> tuple[Any, Any]:
        if name == "marketing mix":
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


def score_all(names: list[str], with_ppl: bool, draws: int) -> dict[str, Score]:
    import arviz_stats
    import bambi

    import ppl

    # This process was spawned, and would start PyMC's chains so too: each would compile again.
    multiprocessing.set_start_method("fork", force=True)
    warnings.simplefilter("ignore")
    warnings.simplefilter("error", ppl.pymc.FallbackWarning)
    logging.disable(logging.WARNING)
    options, scores = {"random_seed": 1, "progressbar": False, "cores": 2}, {}
    with ppl.pymc.activate() if with_ppl else contextlib.nullcontext():
        fits = {name: prepare(name) for name in names}
        bambi.Model("real ~ x", survey(50)).fit(tune=50, draws=50, **options)
        for name, fit in fits.items():
            began = time.perf_counter()
            model, result = fit(draws=draws, **options)
            seconds = time.perf_counter() - began
            if draws != DRAWS:
                kept = float(result.sample_stats["perf_counter_diff"].sum("draw").mean())
                seconds += kept * (DRAWS / draws - 1)
            free = [x.name for x in model.free_RVs if x.name in result.posterior]
            ess = arviz_stats.ess(result, var_names=free)
            scores[name] = Score(seconds, min(float(ess[x].min()) for x in free) * DRAWS / draws)
            print(name, "with ppl" if with_ppl else "alone", scores[name], flush=True)
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.bridge", description=__doc__)
    parser.add_argument("--models", nargs="*", choices=MODELS, default=MODELS, help="default: all")
    parser.add_argument("--peer-draws", type=int, default=DRAWS, help="to shorten the peer's runs")
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])

    sides = []
    for with_ppl, draws in ((True, DRAWS), (False, options.peer_draws)):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            sides.append(pool.submit(score_all, options.models, with_ppl, draws).result())
    rows, ratios = [], []
    for name in options.models:
        ours, theirs = (side[name] for side in sides)
        ratios.append(ours.ess / ours.seconds / (theirs.ess / theirs.seconds))
        cells = [x for side in (theirs, ours) for x in (number(side.seconds), f"{side.ess:,.0f}")]
        rows.append([name, *cells, f"{number(ratios[-1])}×"])
    rows.append(["geometric mean", *[""] * 4, f"{number(statistics.geometric_mean(ratios))}×"])
    header = ["model", "seconds alone", "ESS alone", "seconds with ppl", "ESS with ppl", "ratio"]
    method = METHOD + SHORTENED.format(draws=options.peer_draws) * (options.peer_draws != DRAWS)
    peers = ("pymc", "bambi", "pymc-marketing")
    versions = "".join(f" {x} is {importlib.metadata.version(x)}." for x in peers)
    print("", table("Models of other libraries", header, rows), method + versions, sep="\n\n")


if __name__ == "__main__":
    main()
