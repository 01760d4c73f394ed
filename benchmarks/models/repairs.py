"""Small models for learnt centring and for summing out. They run on ppl alone."""

from functools import partial
from typing import Any

import numpy as np

from benchmarks.models import Case, Data, grids


def _effects(pm: Any, data: Data, name: str, mu: Any, sigma: Any, size: int) -> Any:
    if data.get("non_centred"):
        return pm.Deterministic(name, mu + sigma * pm.Normal(f"{name}_raw", shape=size))
    return pm.Normal(name, mu, sigma, shape=size)


def funnel(pm: Any, data: Data) -> None:
    _effects(pm, data, "x", 0.0, pm.math.exp(pm.Normal("v", 0, 3) / 2), 9)


def groups(counts: list[int], pm: Any, data: Data) -> None:
    rng, group = np.random.default_rng(0), np.repeat(np.arange(len(counts)), counts)
    y = rng.normal(1, 1, len(counts))[group] + rng.normal(0, 2, group.size)
    a = _effects(pm, data, "a", pm.Normal("mu", 0, 5), pm.HalfNormal("spread", 2), len(counts))
    pm.Normal("y", a[group], pm.HalfNormal("noise", 3), observed=y)


def horseshoe(pm: Any, data: Data) -> None:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100, 30))
    y = x[:, :3] @ [3, -2, 1] + rng.normal(size=100)
    scales = pm.HalfCauchy("tau", 1) * pm.HalfCauchy("local", 1, shape=30)
    b = _effects(pm, data, "b", 0.0, scales, 30)
    pm.Normal("y", pm.math.dot(x, b), pm.HalfNormal("noise", 2), observed=y)


def volatility(pm: Any, data: Data) -> None:
    rng, days, step = np.random.default_rng(0), 500, pm.Exponential("step", 10)
    returns = np.exp(rng.normal(0, 0.05, days).cumsum()) * rng.standard_t(10, days)
    if data.get("non_centred"):
        path = pm.math.cumsum(step * pm.Normal("steps", shape=days - 1))
        walk = pm.Deterministic("walk", pm.Flat("first") + pm.math.concatenate([[0.0], path]))
    else:
        walk = pm.GaussianRandomWalk("walk", sigma=step, shape=days)
    pm.StudentT("y", nu=pm.Exponential("nu", 0.1), sigma=pm.math.exp(walk), observed=returns)


def daily_counts(days: int, rates: tuple[float, float]) -> np.ndarray:
    return np.random.default_rng(0).poisson(np.where(np.arange(days) < 0.4 * days, *rates))


def switch_point(counts: np.ndarray, pm: Any, data: Data) -> None:
    day, days = np.arange(len(counts)), len(counts)
    early, late = (pm.Exponential(name, 1 / counts.mean()) for name in ("early", "late"))
    rate = pm.math.switch(pm.DiscreteUniform("switch", 0, days - 1) > day, early, late)
    pm.Poisson("y", rate, observed=counts)


def _switch_case(counts: np.ndarray) -> Case:
    return Case(partial(switch_point, counts), dict, known=partial(grids.switch_point, counts))


def mixture(gap: float, pm: Any, data: Data) -> None:
    rng = np.random.default_rng(0)
    y = rng.normal(gap * (rng.random(1000) < 0.35))
    mu = pm.Normal("mu", [0, gap], 2, shape=2, transform=pm.transforms.ordered, initval=[0, gap])
    label = pm.Categorical("label", pm.Dirichlet("w", np.full(2, 2.0)), shape=len(y))
    pm.Normal("y", mu[label], pm.HalfNormal("sigma", 2), observed=y)


GROUPS = "mu", "spread", "a", "noise"
HIERARCHIES = {
    "funnel": Case(funnel, dict, ["v", "x"]),
    "unequal_groups": Case(partial(groups, [300] * 5 + [1] * 25), dict, GROUPS),
    "large_groups": Case(partial(groups, [200] * 30), dict, GROUPS),
    "horseshoe": Case(horseshoe, dict, ["tau", "local", "b", "noise"]),
    "volatility": Case(volatility, dict, ["step", "walk", "nu"]),
}
DISCRETE = {
    "clear_switch": _switch_case(daily_counts(111, (3, 1))),
    "faint_switch": _switch_case(daily_counts(74, (18, 21))),
    "long_switch": _switch_case(daily_counts(2000, (3, 2.7))),
    **{
        f"{name}_mixture": Case(partial(mixture, gap), dict, ["w", "mu", "sigma"])
        for name, gap in {"overlapping": 1.5, "touching": 2.5, "separate": 5.0}.items()
    },
}
