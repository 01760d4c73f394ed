"""The hard models as an expert would rewrite them for NUTS: marginalised, or else non-centred.

Each has the posterior of the model of its name, for the variables that it keeps. Those that it
integrates out are not drawn again, which would only add to its time. They run on PyMC.
"""

from typing import Any

import numpy as np
from scipy import linalg, special

from benchmarks.models import Data


def radon_slopes(pm: Any, data: Data) -> None:
    """Each county's two effects are integrated out, from the sums of its rows."""
    x, y = data["floor_measure"], data["log_radon"]
    n, sx, sxx, sy, sxy = (
        np.bincount(data["county_idx"] - 1, v, data["J"]) for v in (1 + 0 * x, x, x * x, y, x * y)
    )
    mu = pm.Normal("mu", mu=0, sigma=5, shape=2)
    chol, corr, sds = pm.LKJCholeskyCov(
        "chol", n=2, eta=2, sd_dist=pm.Exponential.dist(1, shape=2), compute_corr=True
    )
    pm.Deterministic("sds", sds)
    pm.Deterministic("rho", corr[0, 1])
    sigma = pm.Exponential("sigma", lam=1)

    # With the residuals r and Z = X @ chol / sigma: M = I + Z'Z, and (c, d) = Z'r / sigma.
    p, q, r = chol[0, 0] / sigma, chol[1, 0] / sigma, chol[1, 1] / sigma
    sr, sxr = sy - mu[0] * n - mu[1] * sx, sxy - mu[0] * sx - mu[1] * sxx
    squares = y @ y - pm.math.sum(mu[0] * (sy + sr) + mu[1] * (sxy + sxr))
    m00, m01 = 1 + p * p * n + 2 * p * q * sx + q * q * sxx, r * (p * sx + q * sxx)
    m11, c, d = 1 + r * r * sxx, (p * sr + q * sxr) / sigma, r * sxr / sigma
    det = m00 * m11 - m01**2
    counties = (m11 * c * c - 2 * m01 * c * d + m00 * d * d) / det - pm.math.log(det)
    logp = (pm.math.sum(counties) - squares / sigma**2) / 2 - len(y) * pm.math.log(sigma)
    pm.Potential("log_radon", logp)


def clinic_rates(pm: Any, data: Data) -> None:
    mean = pm.Uniform("mean", lower=0, upper=1)
    weight = pm.math.exp(pm.Normal("log_weight", mu=4, sigma=2))
    alpha, beta = mean * weight, (1 - mean) * weight
    pm.BetaBinomial("y", n=data["patients"], alpha=alpha, beta=beta, observed=data["relapses"])


def disease_map(pm: Any, data: Data) -> None:
    """The sum of field and noise, non-centred in the basis where both are independent."""
    areas, (left, right) = len(data["cases"]), data["neighbours"].T
    differences = np.eye(areas)[left] - np.eye(areas)[right]
    roughness, basis = np.linalg.eigh(differences.T @ differences)

    spatial_sd, noise_sd = pm.HalfNormal("spatial_sd", sigma=1), pm.HalfNormal("noise_sd", sigma=1)
    scales = pm.math.sqrt(spatial_sd**2 / roughness[1:] + noise_sd**2)
    weights = scales * pm.Normal("z", shape=areas - 1)
    log_risk = pm.Flat("intercept") + pm.math.dot(basis[:, 1:].copy(), weights)
    pm.Deterministic("log_risk", log_risk)
    pm.Poisson("cases", mu=data["expected"] * pm.math.exp(log_risk), observed=data["cases"])


def latent_gp_counts(pm: Any, data: Data) -> None:
    x = data["x"]
    level = pm.Normal("level", mu=0, sigma=2)
    amplitude = pm.HalfNormal("amplitude", sigma=1)
    scaled = np.sqrt(3) * np.abs(x[:, None] - x) / pm.Gamma("length", alpha=4, beta=2)
    cov = amplitude**2 * (1 + scaled) * pm.math.exp(-scaled) + 1e-6 * np.eye(len(x))
    f = pm.Deterministic("f", level + pm.math.cholesky(cov) @ pm.Normal("z", shape=len(x)))
    pm.Poisson("count", mu=pm.math.exp(f), observed=data["count"])


def marginal_gp(pm: Any, data: Data) -> None:
    """It is marginal as written. Only the distances can be taken out of the gradient."""
    x = data["x"]
    amplitude = pm.HalfNormal("amplitude", sigma=2)
    scaled = np.sqrt(5) * np.abs(x[:, None] - x) / pm.Gamma("length", alpha=2, beta=1)
    noise = (pm.HalfNormal("sigma", sigma=1) ** 2 + 1e-6) * np.eye(len(x))
    cov = amplitude**2 * (1 + scaled + scaled**2 / 3) * pm.math.exp(-scaled) + noise
    pm.MvNormal("y", mu=np.zeros(len(x)), cov=cov, observed=data["y"])


def uk_drivers(pm: Any, data: Data) -> None:
    """The level is integrated out in its eigenbasis, and the season's shocks are non-centred.

    So no gradient factorises a matrix. Rotations and shears keep what is left nearly uncorrelated.
    """
    y, x, months = data["y"], data["x"], np.arange(len(data["y"]))
    variances, basis = np.linalg.eigh(np.minimum.outer(months, months).astype(float))
    lags = months[:, None] - months
    sums = np.where(months[:, None] < 11, lags == 0, (lags >= 0) & (lags < 12))
    season = linalg.inv(sums.astype(float))  # from the first eleven values and the shocks
    fixed = np.column_stack([season[:, :11], np.ones(len(y)), x - x[0], data["w"]])
    shear = np.zeros((14, len(y) - 11))
    shear[:11] = np.linalg.lstsq(season[:, :11], season[:, 11:])[0]
    left, lengths, right = np.linalg.svd(season[:, 11:] - fixed @ shear, full_matrices=False)

    level_sd, season_sd, sigma = (pm.HalfNormal(k, 0.1) for k in ("level_sd", "season_sd", "sigma"))
    shocks = season_sd * pm.Normal("z", shape=len(lengths))
    sheared = pm.Flat("sheared", shape=14)
    weights = sheared - pm.math.dot(shear @ right.T, shocks)
    beta = pm.Deterministic("beta", sheared[12:])
    first = sheared[11] - x[0] * beta[0]  # the first level, less its prior mean
    squares = pm.math.sum((weights[:11] / 0.5) ** 2) + (first / 2) ** 2 + pm.math.sum(beta**2)
    pm.Potential("priors", -squares / 2)
    mu = pm.math.dot(basis.T @ fixed, sheared) + pm.math.dot(basis.T @ left * lengths, shocks)
    scales = pm.math.sqrt(sigma**2 + level_sd**2 * variances.clip(0))
    pm.Normal("y", mu=mu, sigma=scales, observed=basis.T @ (y - 7))


def volatility_regimes(pm: Any, data: Data) -> None:
    """The forward algorithm as a tree of products of matrices, which needs no `scan`."""
    returns = data["returns"]
    stay = pm.Beta("stay", alpha=20, beta=1.5, shape=2)
    calm_sd = pm.HalfNormal("calm_sd", sigma=2)
    sds = calm_sd + pm.Gamma("extra_sd", alpha=4, beta=3) * np.array([[0.0], [1.0]])

    # Days are padded to a power of two, and scaled so that their product stays in range.
    days = np.arange(1 << (len(returns) - 1).bit_length())
    standard = np.pad(returns, (0, len(days) - len(returns))) / sds
    logs = (0.5 - standard**2 / 2 - pm.math.log(sds / returns.std())) * (days < len(returns))
    eye = np.eye(2)[:, :, None]
    moves = eye * stay[:, None, None] + (1 - eye) * (1 - stay[:, None, None])
    product = pm.math.switch(days > 0, moves, eye) * pm.math.exp(logs)  # [from, to, day]
    for _ in range(len(days).bit_length() - 1):
        product = pm.math.sum(product[:, :, None, 0::2] * product[None, :, :, 1::2], axis=1)
    pm.Potential("returns", pm.math.log(pm.math.sum(product)))


def bird_counts(pm: Any, data: Data) -> None:
    """The birds are summed out up to 200 at a site, in one product of a matrix and a vector."""
    seen, birds = data["seen"], np.arange(201)
    ways = special.comb(birds[:, None], seen[:, None, :]).prod(axis=2)  # [site, birds]

    density = pm.Gamma("density", alpha=4, beta=0.25)
    detection = pm.Beta("detection", alpha=3, beta=3)
    log_rate = pm.math.log(density) + seen.shape[1] * pm.math.log(1 - detection)
    sites = pm.math.dot(ways, pm.math.exp(birds * log_rate - special.gammaln(birds + 1)))
    rest = seen.sum() * pm.math.logit(detection) - len(seen) * density
    pm.Potential("seen", pm.math.sum(pm.math.log(sites)) + rest)


def star_wobble(pm: Any, data: Data) -> None:
    """NUTS cannot cross between the modes, so the frequency is summed over a fine grid.

    The wave is integrated out too, and only the noise is left.
    """
    y, angles = data["velocity"], 2 * np.pi * np.linspace(0.02, 1, 1500)[:, None] * data["day"]
    left, lengths, _ = np.linalg.svd(np.stack([np.sin(angles), np.cos(angles)], 2), False)
    explained, spread = ((y @ left) ** 2).T.copy(), (5 * lengths.T.copy()) ** 2

    noise = pm.HalfNormal("sigma", sigma=3) ** 2
    a, b = noise + spread[0], noise + spread[1]
    squares = (y @ y - explained.sum(axis=0)) / noise + explained[0] / a + explained[1] / b
    logs = -(squares + pm.math.log(a * b)) / 2
    pm.Potential("velocity", pm.math.logsumexp(logs) - (len(y) - 2) / 2 * pm.math.log(noise))


FORMS = {
    form.__name__: form
    for form in [
        radon_slopes,
        clinic_rates,
        disease_map,
        latent_gp_counts,
        marginal_gp,
        uk_drivers,
        volatility_regimes,
        bird_counts,
        star_wobble,
    ]
}
