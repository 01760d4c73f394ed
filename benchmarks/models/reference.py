"""The coin, and eighteen posteriors of posteriordb with its priors and its names of variables."""

from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.models import Case, Data, Draws
from benchmarks.models.posteriordb import Entry, from_checkout


def coin(pm: Any, data: Data) -> None:
    pm.Binomial("heads", data["tosses"], pm.Beta("p", 12, 12), observed=data["heads"])


def coin_draws() -> Draws:
    return {"p": np.random.default_rng(0).beta(12 + 10, 12 + 40, (4, 5000))}


def eight_schools_centered(pm: Any, data: Data) -> None:
    effects = pm.Normal("theta", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), shape=data["J"])
    pm.Normal("y", effects, data["sigma"], observed=data["y"])


def eight_schools_noncentered(pm: Any, data: Data) -> None:
    offsets = pm.HalfCauchy("tau", 5) * pm.Normal("z", shape=data["J"])
    effects = pm.Deterministic("theta", pm.Normal("mu", 0, 5) + offsets)
    pm.Normal("y", effects, data["sigma"], observed=data["y"])


def arK(pm: Any, data: Data) -> None:
    windows = np.lib.stride_tricks.sliding_window_view(data["y"], data["K"] + 1)[:, ::-1]
    now, before = windows[:, 0].copy(), windows[:, 1:].copy()
    mean = pm.Normal("alpha", 0, 10) + before @ pm.Normal("beta", 0, 10, shape=data["K"])
    pm.Normal("y", mean, pm.HalfCauchy("sigma", 2.5), observed=now)


def diamonds(pm: Any, data: Data) -> None:
    X = (data["X"] - data["X"].mean(axis=0))[:, 1:]
    mean = pm.StudentT("Intercept", nu=3, mu=8, sigma=10) + X @ pm.Normal("b", shape=X.shape[1])
    pm.Normal("Y", mean, pm.HalfStudentT("sigma", nu=3, sigma=10), observed=data["Y"])


def _flat_line(pm: Any, *predictors: np.ndarray) -> Any:
    """An intercept and a slope for each predictor, under flat priors."""
    beta = pm.Flat("beta", shape=1 + len(predictors))
    return beta[0] + sum(beta[i] * x for i, x in enumerate(predictors, 1))


def logearn_interaction(pm: Any, data: Data) -> None:
    mean = _flat_line(pm, data["height"], data["male"], data["height"] * data["male"])
    pm.Normal("y", mean, pm.HalfFlat("sigma"), observed=np.log(data["earn"]))


def kidscore_momiq(pm: Any, data: Data) -> None:
    mean = _flat_line(pm, data["mom_iq"])
    pm.Normal("y", mean, pm.HalfCauchy("sigma", 2.5), observed=data["kid_score"])


def logmesquite(pm: Any, data: Data) -> None:
    measures = "diam1", "diam2", "canopy_height", "total_height", "density"
    mean = _flat_line(pm, *(np.log(data[name]) for name in measures), data["group"])
    pm.Normal("y", mean, pm.HalfFlat("sigma"), observed=np.log(data["weight"]))


def nes2000(pm: Any, data: Data) -> None:
    ages = [data["age_discrete"] == band for band in (2, 3, 4)]
    rest = [data[name] for name in ("educ1", "gender", "income")]
    mean = _flat_line(pm, data["real_ideo"], data["race_adj"], *ages, *rest)
    pm.Normal("y", mean, pm.HalfFlat("sigma"), observed=data["partyid7"])


def kilpisjarvi(pm: Any, data: Data) -> None:
    alpha, beta = (pm.Normal(k, data[f"pmu{k}"], data[f"ps{k}"]) for k in ("alpha", "beta"))
    pm.Normal("y", alpha + beta * data["x"], pm.HalfFlat("sigma"), observed=data["y"])


def sblrc(pm: Any, data: Data) -> None:
    mean = data["X"] @ pm.Normal("beta", 0, 10, shape=data["D"])
    pm.Normal("y", mean, pm.HalfNormal("sigma", 10), observed=data["y"])


def _ordered_normals(pm: Any, mu: Any, sigma: float, start: list[float]) -> Any:
    ordered = pm.distributions.transforms.ordered
    return pm.Normal("mu", mu, sigma, shape=2, transform=ordered, initval=np.array(start))


def low_dim_gauss_mix(pm: Any, data: Data) -> None:
    share, means = pm.Beta("theta", 5, 5), _ordered_normals(pm, 0, 2, [-1.0, 1.0])
    w, sds = pm.math.stack([share, 1 - share]), pm.HalfNormal("sigma", 2, shape=2)
    pm.NormalMixture("y", w=w, mu=means, sigma=sds, observed=data["y"])


def gp_pois_regr(pm: Any, data: Data) -> None:
    gaps = np.subtract.outer(data["x"], data["x"]) / pm.Gamma("rho", 25, 4)
    cov = pm.HalfNormal("alpha", 2) ** 2 * pm.math.exp(-(gaps**2) / 2) + 1e-10 * np.eye(data["N"])
    f = pm.Deterministic("f", pm.math.cholesky(cov) @ pm.Normal("z", shape=data["N"]))
    pm.Poisson("k", pm.math.exp(f), observed=data["k"])


def radon_all(pm: Any, data: Data) -> None:
    offsets = pm.HalfNormal("sigma_alpha", 1) * pm.Normal("z", shape=data["J"])
    alpha = pm.Deterministic("alpha", pm.Normal("mu_alpha", 0, 10) + offsets)
    X = np.c_[data["log_uppm"], data["floor_measure"]]
    mean = alpha[data["county_idx"] - 1] + X @ pm.Normal("beta", 0, 10, shape=2)
    pm.Normal("y", mean, pm.HalfNormal("sigma_y", 1), observed=data["log_radon"])


def wells(pm: Any, data: Data) -> None:
    far, poison = (x - x.mean() for x in (data["dist"] / 100, data["arsenic"]))
    X = np.c_[far, poison, far * poison, data["assoc"], data["educ"] / 4]
    logit = pm.Flat("alpha") + X @ pm.Flat("beta", shape=5)
    pm.Bernoulli("y", logit_p=logit, observed=data["switched"])


def irt_2pl(pm: Any, data: Data) -> None:
    sd = {name: pm.HalfCauchy(f"sigma_{name}", 2) for name in ("theta", "a", "b")}
    ability = pm.Normal("theta", 0, sd["theta"], shape=data["J"])
    slope = pm.Deterministic("a", pm.math.exp(sd["a"] * pm.Normal("z", shape=data["I"])))
    difficulty = pm.Normal("b", pm.Normal("mu_b", 0, 5), sd["b"], shape=data["I"])
    pm.Bernoulli("y", logit_p=slope[:, None] * (ability - difficulty[:, None]), observed=data["y"])


def _recursion(pm: Any, step: Any, inputs: Any, first: Any, *fixed: Any) -> Any:
    """`first`, and then `step(input, last, *fixed)` for each of `inputs`."""
    arguments = {"sequences": [inputs], "outputs_info": [first], "non_sequences": list(fixed)}
    if pm.__name__ == "pymc":
        import pytensor

        later = pytensor.scan(step, **arguments, return_updates=False)
    else:
        later = pm.scan(step, **arguments)
    return pm.math.concatenate([first[None], later])


def garch11(pm: Any, data: Data) -> None:
    mu, alpha0, alpha1 = pm.Flat("mu"), pm.HalfFlat("alpha0"), pm.Beta("alpha1", 1, 2)
    beta1 = pm.Uniform("beta1", 0, 1 - alpha1)  # with that Beta, uniform on the triangle
    news, first = alpha0 + alpha1 * (data["y"][:-1] - mu) ** 2, data["sigma1"] ** 2 + 0 * mu
    variance = _recursion(pm, lambda new, last, kept: new + kept * last, news, first, beta1)
    pm.Normal("y", mu, pm.math.sqrt(variance), observed=data["y"])


def arma11(pm: Any, data: Data) -> None:
    y, mu = data["y"], pm.Normal("mu", 0, 10)
    phi, theta = pm.Normal("phi", 0, 2), pm.Normal("theta", 0, 2)
    surprises, first = y[1:] - mu - phi * y[:-1], y[0] - mu - phi * mu
    errors = _recursion(pm, lambda new, last, theta: new - theta * last, surprises, first, theta)
    pm.Normal("y", y - errors, pm.HalfCauchy("sigma", 2.5), observed=y)


def hmm_example(pm: Any, data: Data) -> None:
    """posteriordb also holds the means above zero, which is 13 standard deviations away."""
    moves = pm.math.log(pm.math.stack([pm.Dirichlet(f"theta{k}", np.ones(2)) for k in (1, 2)]))
    means = _ordered_normals(pm, np.array([3.0, 10.0]), 1, [3.0, 10.0])
    fits = -((data["y"][:, None] - means) ** 2) / 2

    def forward(fit: Any, last: Any, moves: Any) -> Any:
        return fit + pm.math.logsumexp(last[:, None] + moves, axis=0, keepdims=False)

    last = _recursion(pm, forward, fits[1:], fits[0], moves)[-1]
    pm.Potential("y", pm.math.logsumexp(last, keepdims=False))


SCHOOLS = "eight_schools-eight_schools_noncentered"
ENTRIES: list[Entry] = [
    (eight_schools_noncentered, SCHOOLS, "mu tau theta"),
    (eight_schools_centered, SCHOOLS, "mu tau theta"),
    (arK, "arK-arK", "alpha beta sigma"),
    (diamonds, "diamonds-diamonds", "Intercept b sigma"),
    (logearn_interaction, "earnings-logearn_interaction", "beta sigma"),
    (kidscore_momiq, "kidiq-kidscore_momiq", "beta sigma"),
    (logmesquite, "mesquite-logmesquite", "beta sigma"),
    (nes2000, "nes2000-nes", "beta sigma"),
    (kilpisjarvi, "kilpisjarvi_mod-kilpisjarvi", "alpha beta sigma"),
    (sblrc, "sblrc-blr", "beta sigma"),
    (radon_all, "radon_all", "mu_alpha sigma_alpha alpha beta sigma_y"),
    (low_dim_gauss_mix, "low_dim_gauss_mix-low_dim_gauss_mix", "mu sigma theta"),
    (gp_pois_regr, "gp_pois_regr-gp_pois_regr", "rho alpha f"),
    (wells, "wells_data", "alpha beta"),
    (irt_2pl, "irt_2pl", "sigma_theta sigma_a sigma_b mu_b theta a b"),
    (garch11, "garch-garch11", "mu alpha0 alpha1 beta1"),
    (arma11, "arma-arma11", "mu phi theta sigma"),
    (hmm_example, "hmm_example-hmm_example", "theta1 theta2 mu"),
]
# Linear models with normal errors, whose rows ppl reduces to sufficient statistics.
GAUSSIAN = [declare.__name__ for declare, *_ in ENTRIES[:11]]


def cases(posteriordb: Path | None) -> dict[str, Case]:
    tosses = Case(coin, lambda: {"tosses": 50, "heads": 10}, ["p"], coin_draws)
    return {"coin": tosses} | from_checkout(posteriordb, ENTRIES)
