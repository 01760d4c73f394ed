"""Models with thousands of latent effects, in the forms that PyMC's users are taught."""

from functools import partial
from typing import Any

import numpy as np

from benchmarks.models import Case, Data, Draws, grids
from benchmarks.models.hard import areas


def hsgp(pm: Any, data: Data) -> None:
    ls, eta = pm.InverseGamma("ls", 5, 5), pm.HalfNormal("eta", 2)
    gp = pm.gp.HSGP(m=[100], c=2.0, cov_func=eta**2 * pm.gp.cov.Matern52(1, ls))
    mean = pm.Normal("intercept", 0, 2) + gp.prior("f", X=data["x"][:, None])
    pm.Normal("y", mean, pm.HalfNormal("sigma", 1), observed=data["y"])


def waves(rows: int = 10_000) -> Data:
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, rows)
    mean = 1 + np.sin(x) + 0.5 * np.sin(2.7 * x) + 0.2 * np.sin(6 * x)
    return {"x": x, "y": rng.normal(mean, 0.5)}


def bym2_map(pm: Any, data: Data) -> None:
    size, (left, right) = data["cases"].size, data["neighbours"].T
    W = np.zeros((size, size), int)
    W[left, right] = W[right, left] = 1
    share, sigma = pm.Beta("share", 0.5, 0.5), pm.HalfNormal("sigma", 1)
    spatial, noise = pm.ICAR("spatial", W=W), pm.Normal("noise", shape=size)
    # A grid's spatial effects have a variance near 1, so they need no scaling.
    effects = pm.math.sqrt(share) * spatial + pm.math.sqrt(1 - share) * noise
    log_risk = pm.Normal("intercept", 0, 1) + sigma * effects
    pm.Poisson("y", data["expected"] * pm.math.exp(log_risk), observed=data["cases"])


def formula(pm: Any, data: Data, centred: bool = False) -> None:
    """PyMC gets ppl's default priors, and by default the non-centred form of Bambi and brms."""
    if pm.__name__ == "ppl":
        pm.GLM.from_formula("y ~ x + (1 + x | g)", data)
        return
    g, x, y = data["g"], data["x"], data["y"]
    groups, z = int(g.max()) + 1, np.c_[np.ones(len(x)), x]
    widths = 2.5 * y.std() * np.sqrt(np.diag(np.linalg.inv(z.T @ z / len(z))))
    a, b = pm.Flat("Intercept"), pm.Normal("x", 0, 1000 * y.std() / x.std())
    sds, corr = pm.HalfStudentT("sds", nu=3, sigma=widths), pm.Uniform("corr", -1, 1)  # LKJ(1)
    shared, own = sds[1] * corr, sds[1] * pm.math.sqrt(1 - corr**2)
    if centred:
        level = pm.Normal("level", a, sds[0], shape=groups)
        slope = pm.Normal("slope", b + shared * (level - a) / sds[0], own, shape=groups)
    else:
        first, second = (pm.Normal(name, shape=groups) for name in ("first", "second"))
        level, slope = a + sds[0] * first, b + shared * first + own * second
    pm.Normal("y", level[g] + slope[g] * x, pm.HalfCauchy("sd", 10 * y.std()), observed=y)


def grouped(rows: int = 50_000, groups: int = 500) -> Data:
    rng = np.random.default_rng(1)
    g, x = rng.permutation(rows) % groups, rng.normal(size=rows)
    true = rng.multivariate_normal([1, -0.5], [[0.25, 0.06], [0.06, 0.09]], groups)
    return {"g": g, "x": x, "y": rng.normal(true[g, 0] + true[g, 1] * x, 0.8)}


def _exact_waves() -> Draws:
    return grids.hsgp(waves())


CASES = [
    Case(hsgp, waves, known=_exact_waves),
    Case(bym2_map, partial(areas, 2000)),
    Case(formula, grouped),
]
BY_HAND = {"formula": partial(formula, centred=True)}
