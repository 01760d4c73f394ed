"""Funnels, fields, hidden states and aliases, as a textbook states them, with their simulators.

Nothing is non-centred or integrated out here; `by_hand` has those forms.
"""

from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.models import Case, Data, grids
from benchmarks.models.posteriordb import Entry, from_checkout


def radon_slopes(pm: Any, data: Data) -> None:
    """Correlated intercepts and slopes of 85 counties."""
    spreads = pm.Exponential.dist(1, shape=2)
    chol, corr, sds = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=spreads, compute_corr=True)
    pm.Deterministic("rho", corr[0, 1])
    pm.Deterministic("sds", sds)
    lines = pm.MvNormal("effects", pm.Normal("mu", 0, 5, shape=2), chol=chol, shape=(data["J"], 2))
    own = data["county_idx"] - 1
    expected = lines[own, 0] + lines[own, 1] * data["floor_measure"]
    pm.Normal("y", expected, pm.Exponential("sigma", 1), observed=data["log_radon"])


def counties(count: int) -> Data:
    rng = np.random.default_rng(1)
    own, x = np.repeat(np.arange(count), 5), rng.normal(size=5 * count)
    lines = rng.multivariate_normal([1, -0.5], [[0.25, 0.06], [0.06, 0.09]], count)
    y = rng.normal(lines[own, 0] + lines[own, 1] * x, 0.8)
    return {"J": count, "county_idx": own + 1, "floor_measure": x, "log_radon": y}


def clinic_rates(pm: Any, data: Data) -> None:
    """The clinics are nearly alike, so their rates form a funnel."""
    mean, weight = pm.Uniform("mean", 0, 1), pm.math.exp(pm.Normal("log_weight", 4, 2))
    rates = pm.Beta("rate", weight * mean, weight * (1 - mean), shape=data["patients"].size)
    pm.Binomial("y", data["patients"], rates, observed=data["relapses"])


def clinics(count: int = 100) -> Data:
    rng = np.random.default_rng(2)
    patients = rng.integers(5, 60, count)
    return {"patients": patients, "relapses": rng.binomial(patients, rng.beta(150, 450, count))}


def disease_map(pm: Any, data: Data) -> None:
    """Each area's risk is a smooth field, whose mean is the intercept, plus noise of its own."""
    size, (left, right) = data["cases"].size, data["neighbours"].T
    field, spread = pm.Flat("spatial", shape=size), pm.HalfNormal("spatial_sd", 1)
    roughness = pm.math.sum(((field[left] - field[right]) / spread) ** 2)
    pm.Potential("smooth", -roughness / 2 - (size - 1) * pm.math.log(spread))
    log_risk = pm.Normal("log_risk", field, pm.HalfNormal("noise_sd", 1), shape=size)
    pm.Poisson("y", data["expected"] * pm.math.exp(log_risk), observed=data["cases"])


def areas(count: int = 144) -> Data:
    """A grid, filled row by row."""
    rng, width, index = np.random.default_rng(5), round(count**0.5), np.arange(count)
    across, down = index[:-1][index[1:] % width > 0], index[:-width]
    neighbours = np.c_[np.r_[across, down], np.r_[across + 1, down + width]]
    # White noise with the spectrum of the field on a torus.
    waves = 2 - 2 * np.cos(2 * np.pi * np.fft.fftfreq(2 * width))
    roughness = np.where(np.add.outer(waves, waves) > 0, np.add.outer(waves, waves), np.inf)
    field = np.fft.ifft2(np.fft.fft2(rng.normal(size=roughness.shape)) / np.sqrt(roughness)).real
    expected = rng.gamma(5, 2, count)
    risk = np.exp(rng.normal(0.25 * field[index // width, index % width], 0.1))
    return {"neighbours": neighbours, "expected": expected, "cases": rng.poisson(expected * risk)}


def latent_gp_counts(pm: Any, data: Data) -> None:
    """Counts around a Matérn 3/2 process."""
    x, amplitude = data["x"], pm.HalfNormal("amplitude", 1)
    r = 3**0.5 * np.abs(np.subtract.outer(x, x)) / pm.Gamma("length", 4, 2)
    cov = amplitude**2 * (1 + r) * pm.math.exp(-r) + 1e-6 * np.eye(x.size)
    f = pm.MvNormal("f", pm.Normal("level", 0, 2) * np.ones(x.size), cov=cov, shape=x.size)
    pm.Poisson("y", pm.math.exp(f), observed=data["count"])


def counts(size: int = 60) -> Data:
    rng = np.random.default_rng(3)
    x = np.sort(rng.uniform(0, 10, size))
    return {"x": x, "count": rng.poisson(np.exp(1 + 0.25 * np.sin(x)))}


def marginal_gp(pm: Any, data: Data) -> None:
    """Each gradient factorises a matrix of 500 rows."""
    amplitude, length = pm.HalfNormal("amplitude", 2), pm.Gamma("length", 2, 1)
    process = pm.gp.Marginal(cov_func=amplitude**2 * pm.gp.cov.Matern52(1, ls=length))
    process.marginal_likelihood("y", data["x"][:, None], data["y"], pm.HalfNormal("sigma", 1))


def curve(size: int = 500) -> Data:
    rng = np.random.default_rng(4)
    x = np.sort(rng.uniform(0, 30, size))
    cov = grids.matern52(x, 1.3) + 0.3**2 * np.eye(size)
    return {"x": x, "y": np.linalg.cholesky(cov) @ rng.normal(size=size)}


def uk_drivers(pm: Any, data: Data) -> None:
    """Monthly casualties: a drifting level, a drifting season, the price of petrol and a law."""
    size = data["y"].size
    level_sd, season_sd, sigma = (pm.HalfNormal(k, 0.1) for k in ("level_sd", "season_sd", "sigma"))
    start, year = pm.Normal.dist(7, 2), pm.Normal.dist(0, 0.5, shape=11)
    level = pm.GaussianRandomWalk("level", sigma=level_sd, init_dist=start, shape=size)
    season = pm.AR("season", rho=np.full(11, -1.0), sigma=season_sd, init_dist=year, shape=size)
    causes = np.c_[data["x"], data["w"]] @ pm.Normal("beta", shape=2)
    pm.Normal("y", level + season + causes, sigma, observed=data["y"])


def months(size: int) -> Data:
    rng = np.random.default_rng(2)
    season = np.r_[rng.normal(0, 0.3, 11), rng.normal(0, 0.01, size - 11)]
    for t in range(11, size):
        season[t] -= season[t - 11 : t].sum()
    level, x, w = 7 + rng.normal(0, 0.03, size).cumsum(), rng.normal(size=size), rng.random(size)
    return {"x": x, "w": w, "y": rng.normal(level + season - 0.3 * x - 0.2 * w, 0.1)}


def volatility_regimes(pm: Any, data: Data) -> None:
    """Each day is calm or not, and tends to stay as the day before was."""
    stay, state = pm.Beta("stay", 20, 1.5, shape=2), pm.Bernoulli("state", 0.5, shape=data["days"])
    before, after = state[:-1], state[1:]
    chances = pm.math.switch(pm.math.eq(before, after), stay[before], 1 - stay[before])
    pm.Potential("moves", pm.math.sum(pm.math.log(chances)))
    sd = pm.HalfNormal("calm_sd", 2) + pm.Gamma("extra_sd", 4, 3) * state
    pm.Normal("y", 0, sd, observed=data["returns"])


def returns(days: int = 500) -> Data:
    rng = np.random.default_rng(3)
    state = (rng.random(days) < 0.04).cumsum() % 2
    return {"days": days, "returns": rng.normal(0, 1 + 1.2 * state)}


def bird_counts(pm: Any, data: Data) -> None:
    """An N-mixture: each visit sees a share of a site's unknown number of birds."""
    seen, density = data["seen"], pm.Gamma("density", 4, 0.25)
    birds = pm.Poisson("birds", density, shape=len(seen), initval=2 * seen.max(axis=1))
    pm.Binomial("y", birds[:, None], pm.Beta("detection", 3, 3), observed=seen)


def visits(sites: int = 60) -> Data:
    rng = np.random.default_rng(7)
    return {"seen": rng.binomial(rng.poisson(15, (sites, 1)), 0.33, (sites, 3))}


def star_wobble(pm: Any, data: Data) -> None:
    """A wave that is measured only at night, so f and 1 - f cycles a day both fit."""
    phase = 2 * np.pi * data["day"] * pm.Uniform("frequency", 0.02, 1)
    wave = pm.Normal("wave", 0, 5, shape=2)
    mean = wave[0] * pm.math.sin(phase) + wave[1] * pm.math.cos(phase)
    pm.Normal("y", mean, pm.HalfNormal("sigma", 3), observed=data["velocity"])


def nights(count: int = 25) -> Data:
    rng = np.random.default_rng(8)
    day = np.sort(rng.choice(61, count, replace=False)) - 30 + rng.normal(0, 0.02, count)
    return {"day": day, "velocity": rng.normal(2.5 * np.cos(2 * np.pi * 0.27 * day - 0.5), 1.4)}


ENTRIES: list[Entry] = [
    (radon_slopes, "radon_mn", "mu sds rho sigma effects"),
    (uk_drivers, "uk_drivers", "level_sd season_sd sigma beta level season"),
]
SIMULATED = [
    Case(clinic_rates, clinics),
    Case(disease_map, areas, ["spatial_sd", "noise_sd", "spatial", "log_risk"]),
    Case(latent_gp_counts, counts, ["level", "amplitude", "length", "f"]),
    Case(marginal_gp, curve, known=lambda: grids.marginal_gp(curve())),
    Case(volatility_regimes, returns, ["stay", "calm_sd", "extra_sd"]),
    Case(bird_counts, visits),
    Case(star_wobble, nights, known=lambda: grids.star_wobble(nights())),
]


def cases(posteriordb: Path | None) -> dict[str, Case]:
    return from_checkout(posteriordb, ENTRIES) | {case.name: case for case in SIMULATED}
