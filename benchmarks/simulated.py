"""Built-in models with simulated data, in the convention of a folder's `models.py`."""

from typing import Any

import numpy as np

Data = dict[str, Any]


def logistic_data(rows: int = 10_000, columns: int = 10) -> Data:
    rng = np.random.default_rng(1)
    X = rng.normal(size=(rows, columns))
    logit = 0.3 + X @ rng.normal(scale=0.5, size=columns)
    return {"X": X, "y": (rng.logistic(size=rows) < logit).astype(int)}


def sim_logistic(pm: Any, data: Data) -> None:
    alpha = pm.Normal("alpha", mu=0, sigma=5)
    beta = pm.Normal("beta", mu=0, sigma=2.5, shape=data["X"].shape[1])
    pm.Bernoulli("y", logit_p=alpha + pm.math.dot(data["X"], beta), observed=data["y"])


def counts_data(rows: int = 2000, groups: int = 100) -> Data:
    rng = np.random.default_rng(2)
    group, x = rng.integers(groups, size=rows), rng.normal(size=rows)
    rate = np.exp(rng.normal(0.5, 0.5, size=groups)[group] + 0.3 * x)
    return {"J": groups, "group": group, "x": x, "y": rng.poisson(rate)}


def sim_counts(pm: Any, data: Data) -> None:
    mu = pm.Normal("mu", mu=0, sigma=2)
    tau = pm.HalfNormal("tau", sigma=1)
    a = pm.Normal("a", mu=mu, sigma=tau, shape=data["J"])
    b = pm.Normal("b", mu=0, sigma=1)
    pm.Poisson("y", mu=pm.math.exp(a[data["group"]] + b * data["x"]), observed=data["y"])


def robust_data(rows: int = 1000, columns: int = 5) -> Data:
    rng = np.random.default_rng(3)
    X = rng.normal(size=(rows, columns))
    return {"X": X, "y": 1 + X @ rng.normal(size=columns) + rng.standard_t(4, size=rows)}


def sim_robust(pm: Any, data: Data) -> None:
    alpha = pm.Normal("alpha", mu=0, sigma=5)
    beta = pm.Normal("beta", mu=0, sigma=2.5, shape=data["X"].shape[1])
    sigma = pm.HalfNormal("sigma", sigma=2)
    nu = pm.Gamma("nu", alpha=2, beta=0.1)
    mu = alpha + pm.math.dot(data["X"], beta)
    pm.StudentT("y", nu=nu, mu=mu, sigma=sigma, observed=data["y"])


def first_run_data() -> Data:
    rng = np.random.default_rng(4)
    X = rng.normal(size=(37, 3))
    return {"X": X, "y": X @ rng.normal(size=3) + rng.laplace(size=37)}


def first_run(pm: Any, data: Data) -> None:
    """What each tool runs on an empty cache, to build the parts that all models share."""
    beta = pm.Normal("beta", mu=0, sigma=3, shape=3)
    scale = pm.Exponential("scale", lam=1)
    pm.Laplace("y", mu=pm.math.dot(data["X"], beta), b=scale, observed=data["y"])


# name -> (model, its data, the variables whose least ESS counts)
SIMULATED = {
    "sim_logistic": (sim_logistic, logistic_data, ["alpha", "beta"]),
    "sim_counts": (sim_counts, counts_data, ["mu", "tau", "a", "b"]),
    "sim_robust": (sim_robust, robust_data, ["alpha", "beta", "sigma", "nu"]),
    "first_run": (first_run, first_run_data, ["beta", "scale"]),
}
