"""A model of real data: the daily closes of the S&P 500 that the `arch` package ships."""

from importlib.metadata import distribution
from typing import Any

import numpy as np

from benchmarks.simulated import Data


def sp500_returns() -> Data:
    """In per cent. The file is read directly: importing `arch` would add to peak memory."""
    path = distribution("arch").locate_file("arch/data/sp500/sp500.csv.gz")
    closes = np.genfromtxt(str(path), delimiter=",", names=True, usecols=["Close"])["Close"]
    return {"returns": 100 * np.diff(np.log(closes))}


def stochastic_volatility(pm: Any, data: Data) -> None:
    returns = data["returns"]
    step_size = pm.Exponential("step_size", lam=10)
    log_volatility = pm.GaussianRandomWalk(
        "log_volatility", sigma=step_size, init_dist=pm.Normal.dist(0, 10), shape=len(returns)
    )
    nu = pm.Exponential("nu", lam=0.1)
    pm.StudentT("returns", nu=nu, mu=0, sigma=pm.math.exp(log_volatility), observed=returns)


# name -> (model, its data, the variables whose least ESS counts)
MARKET = {
    "stochastic_volatility": (
        stochastic_volatility,
        sp500_returns,
        ["step_size", "nu", "log_volatility"],
    ),
}
