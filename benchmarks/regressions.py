"""Regressions on many rows, with and without group effects, for `benchmarks.large`."""

from typing import Any

import numpy as np

from benchmarks.simulated import Data

FAMILIES = "logistic", "negative_binomial", "student_t"
COLUMNS, GROUPS = 20, 500


def simulate(family: str, rows: int, groups: int) -> Data:
    rng = np.random.default_rng(6)
    X, data = rng.normal(size=(rows, COLUMNS)), {}
    eta = 0.3 + X @ rng.normal(scale=0.2, size=COLUMNS)
    if groups:
        data = {"J": groups, "group": rng.integers(groups, size=rows)}
        eta += rng.normal(scale=0.5, size=groups)[data["group"]]
    if family == "logistic":
        y = (rng.logistic(size=rows) < eta).astype(int)
    elif family == "negative_binomial":
        y = rng.poisson(np.exp(eta) * rng.gamma(3.0, 1 / 3.0, size=rows))
    else:
        y = eta + rng.standard_t(4, size=rows)
    return data | {"X": X, "y": y}


def declare(pm: Any, family: str, data: Data, centred: bool = True) -> None:
    """Group effects are centred, which on so many rows is the form that suits NUTS best."""
    beta = pm.Normal("beta", mu=0, sigma=2.5, shape=COLUMNS)
    intercept = pm.Normal("alpha", mu=0, sigma=5)
    if "group" in data:
        tau = pm.HalfNormal("tau", sigma=1)
        if centred:
            a = pm.Normal("a", mu=intercept, sigma=tau, shape=data["J"])
        else:
            a = intercept + tau * pm.Normal("z", mu=0, sigma=1, shape=data["J"])
        intercept = a[data["group"]]
    eta = intercept + pm.math.dot(data["X"], beta)
    if family == "logistic":
        pm.Bernoulli("y", logit_p=eta, observed=data["y"])
    elif family == "negative_binomial":
        phi = pm.Gamma("phi", alpha=2, beta=0.5)
        pm.NegativeBinomial("y", mu=pm.math.exp(eta), alpha=phi, observed=data["y"])
    else:
        sigma, nu = pm.HalfNormal("sigma", sigma=2), pm.Gamma("nu", alpha=2, beta=0.1)
        pm.StudentT("y", nu=nu, mu=eta, sigma=sigma, observed=data["y"])
