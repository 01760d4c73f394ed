"""Models with many groups, times or areas, written as a textbook has them, with simulated data.

Each function declares its model at a size, and returns the variables whose least ESS counts.
"""

from typing import Any

import numpy as np


def correlated_effects(pm: Any, groups: int) -> list[str]:
    rng = np.random.default_rng(1)
    group, x = np.repeat(np.arange(groups), 5), rng.normal(size=5 * groups)
    true = rng.multivariate_normal([1, -0.5], [[0.25, 0.06], [0.06, 0.09]], groups)
    y = rng.normal(true[group, 0] + true[group, 1] * x, 0.8)

    sd_dist = pm.Exponential.dist(1, shape=2)
    chol, _, _ = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=sd_dist, compute_corr=True)
    mu = pm.Normal("mu", 0, 5, shape=2)
    effects = pm.MvNormal("effects", mu=mu, chol=chol, shape=(groups, 2))
    mean = effects[group, 0] + effects[group, 1] * x
    pm.Normal("y", mean, pm.Exponential("sigma", 1), observed=y)
    return ["mu", "chol", "sigma", "effects"]


def level_and_season(pm: Any, times: int) -> list[str]:
    rng = np.random.default_rng(2)
    true = np.r_[rng.normal(0, 0.3, 11), rng.normal(0, 0.01, times - 11)]
    for t in range(11, times):
        true[t] -= true[t - 11 : t].sum()
    y = rng.normal(rng.normal(0, 0.03, times).cumsum() + true, 0.1)

    level_sd, season_sd, sigma = (pm.HalfNormal(k, 0.2) for k in ("level_sd", "season_sd", "sigma"))
    first = pm.Normal.dist(0, 2)
    level = pm.GaussianRandomWalk("level", sigma=level_sd, init_dist=first, shape=times)
    first = pm.Normal.dist(0, 0.5, shape=11)
    season = pm.AR("season", rho=-np.ones(11), sigma=season_sd, init_dist=first, shape=times)
    pm.Normal("y", level + season, sigma, observed=y)
    return ["level_sd", "season_sd", "sigma", "level", "season"]


def hidden_states(pm: Any, times: int) -> list[str]:
    rng = np.random.default_rng(3)
    y = rng.normal(0, 1 + 1.5 * ((rng.random(times) < 0.04).cumsum() % 2))

    stay = pm.Beta("stay", alpha=10, beta=1.5, shape=2)
    state = pm.Bernoulli("state", p=0.5, shape=times)
    p = pm.math.switch(pm.math.eq(state[1:], state[:-1]), stay[state[:-1]], 1 - stay[state[:-1]])
    pm.Potential("chain", pm.math.sum(pm.math.log(p)))
    sigma = pm.HalfNormal("low", 2) + pm.Gamma("extra", alpha=4, beta=3) * state
    pm.Normal("y", 0, sigma, observed=y)
    return ["stay", "low", "extra"]


def walking_regression(pm: Any, times: int) -> list[str]:
    """One price follows another, with an intercept and a slope that both drift."""
    rng = np.random.default_rng(4)
    x = 20 * np.exp(rng.normal(0, 0.3 / np.sqrt(times), times).cumsum())
    true = rng.normal(0, [[0.05], [0.004]], (2, times)).cumsum(axis=1)
    y = rng.normal(2 + true[0] + (1.5 + true[1]) * x, 0.1)

    first = pm.Normal.dist(0, 10)
    intercept, slope = (
        pm.GaussianRandomWalk(k, sigma=pm.Exponential(f"{k}_sd", 20), init_dist=first, shape=times)
        for k in ("intercept", "slope")
    )
    pm.Normal("y", intercept + slope * x, pm.HalfNormal("sigma", 0.2), observed=y)
    return ["intercept_sd", "slope_sd", "sigma", "intercept", "slope"]


def disease_counts(areas: int) -> tuple[np.ndarray, ...]:
    """A grid of areas, filled row by row: both ends of each edge, expected and actual cases."""
    rng, width, index = np.random.default_rng(5), round(areas**0.5), np.arange(areas)
    across, down = index[:-1][index[1:] % width > 0], index[:-width]
    left, right = np.r_[across, down], np.r_[across + 1, down + width]
    # White noise with the spectrum of the field on a torus.
    waves = 2 - 2 * np.cos(2 * np.pi * np.fft.fftfreq(2 * width))
    roughness = np.where(np.add.outer(waves, waves) > 0, np.add.outer(waves, waves), np.inf)
    field = np.fft.ifft2(np.fft.fft2(rng.normal(size=roughness.shape)) / np.sqrt(roughness)).real
    expected = rng.gamma(6, 2, areas)
    true = rng.normal(0.3 * field[index // width, index % width], 0.1)
    return left, right, expected, rng.poisson(expected * np.exp(true))


def bym_map(pm: Any, areas: int) -> list[str]:
    left, right, expected, cases = disease_counts(areas)
    spatial_sd, spatial = pm.HalfNormal("spatial_sd", 1), pm.Flat("spatial", shape=areas)
    squares = pm.math.sum(((spatial[left] - spatial[right]) / spatial_sd) ** 2)
    pm.Potential("icar", -(areas - 1) * pm.math.log(spatial_sd) - squares / 2)
    log_risk = pm.Normal("log_risk", spatial, pm.HalfNormal("noise_sd", 1), shape=areas)
    pm.Poisson("cases", expected * pm.math.exp(log_risk), observed=cases)
    return ["spatial_sd", "noise_sd", "spatial", "log_risk"]


def bym2_map(pm: Any, areas: int) -> list[str]:
    """With `ICAR`, in the form of Riebler and others (2016), which PyMC's users are taught."""
    left, right, expected, cases = disease_counts(areas)
    W = np.zeros((areas, areas), int)
    W[left, right] = W[right, left] = 1
    share, sigma = pm.Beta("share", 0.5, 0.5), pm.HalfNormal("sigma", 1)
    spatial, noise = pm.ICAR("spatial", W=W), pm.Normal("noise", shape=areas)
    # A grid's spatial effects have a variance near 1, so they need no scaling.
    effects = pm.math.sqrt(share) * spatial + pm.math.sqrt(1 - share) * noise
    log_risk = pm.Normal("intercept", 0, 1) + sigma * effects
    pm.Poisson("cases", expected * pm.math.exp(log_risk), observed=cases)
    return ["share", "sigma", "intercept", "spatial", "noise"]


# name -> (model, what its size counts)
STRUCTURED = {
    model.__name__: (model, unit)
    for model, unit in [
        (correlated_effects, "groups"),
        (level_and_season, "times"),
        (hidden_states, "times"),
        (walking_regression, "prices"),
        (bym_map, "areas"),
    ]
}
