"""Simulated regressions of any size, with or without group effects."""

from functools import partial
from typing import Any

import numpy as np

from benchmarks.models import Case, Data

# In the order of stan/regression.stan, with the further parameters of each.
FAMILIES = {
    "logistic": [],
    "poisson": [],
    "negative binomial": ["phi"],
    "student t": ["sigma", "nu"],
    "normal": ["sigma"],
}


def simulate(family: str, rows: int, columns: int, groups: int) -> Data:
    rng = np.random.default_rng(6)
    X, group = rng.normal(size=(rows, columns)), np.zeros(0, int)
    eta = 0.3 + X @ rng.normal(scale=0.2, size=columns)
    if groups:
        group = rng.integers(groups, size=rows)
        eta += rng.normal(scale=0.5, size=groups)[group]
    y = {
        "logistic": lambda: (rng.logistic(size=rows) < eta).astype(int),
        "poisson": lambda: rng.poisson(np.exp(eta)),
        "negative binomial": lambda: rng.poisson(np.exp(eta) * rng.gamma(3, 1 / 3, rows)),
        "student t": lambda: eta + rng.standard_t(4, rows),
        "normal": lambda: rng.normal(eta),
    }[family]()
    return {"family": list(FAMILIES).index(family), "J": groups, "group": group, "X": X, "y": y}


def regression(pm: Any, data: Data) -> None:
    """Group effects are centred, which on so many rows is the form that suits NUTS best."""
    beta, intercept = pm.Normal("beta", 0, 2.5, shape=data["X"].shape[1]), pm.Normal("alpha", 0, 5)
    if data["J"]:
        effects = pm.Normal("a", intercept, pm.HalfNormal("tau", 1), shape=data["J"])
        intercept = effects[data["group"]]
    eta, y = intercept + pm.math.dot(data["X"], beta), data["y"]
    match list(FAMILIES)[data["family"]]:
        case "logistic":
            pm.Bernoulli("y", logit_p=eta, observed=y)
        case "poisson":
            pm.Poisson("y", pm.math.exp(eta), observed=y)
        case "negative binomial":
            pm.NegativeBinomial("y", mu=pm.math.exp(eta), alpha=pm.Gamma("phi", 2, 0.5), observed=y)
        case "student t":
            sigma, nu = pm.HalfNormal("sigma", 2), pm.Gamma("nu", 2, 0.1)
            pm.StudentT("y", nu=nu, mu=eta, sigma=sigma, observed=y)
        case "normal":
            pm.Normal("y", eta, pm.HalfNormal("sigma", 2), observed=y)


def sized(family: str, rows: int, columns: int = 20, groups: int = 0) -> Case:
    variables = ["alpha", "beta", *FAMILIES[family], *(["tau", "a"] if groups else [])]
    return Case(regression, partial(simulate, family, rows, columns, groups), variables)


SIMULATED = {
    "sim_logistic": sized("logistic", 10_000, 10),
    "sim_counts": sized("poisson", 2000, 1, groups=100),
    "sim_robust": sized("student t", 1000, 5),
}
