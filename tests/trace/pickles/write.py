"""Writes samples of pickled traces with the ppl on the path: `python write.py FOLDER [FITS]`.

Beside the pickles, `expected.npz` holds what that release read from the same traces.
"""

import pickle
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import ppl as pm

RUN = {"draws": 10, "tune": 100, "chains": 2, "random_seed": 1, "progressbar": False}
X = np.array([-1.0, -0.3, 0.2, 0.8, 1.5])
Y = np.array([0.2, 0.9, 1.1, 2.3, 2.9])


def regression():
    days = pd.date_range("2020-02-27", periods=5)
    with pm.Model(coords={"day": days, "term": ["level", "slope"]}) as model:
        x = pm.Data("x", X, dims="day")
        b = pm.Normal("b", 0, 2, dims="term")
        mu = pm.Deterministic("mu", b[0] + b[1] * (x - x.sum() / x.shape[0]), dims="day")
        pm.Normal("y", mu, pm.HalfNormal("sigma", 1), observed=Y, dims="day")
    return model


def predictions():
    with regression():
        trace = pm.sample(**RUN)
        trace.extend(pm.sample_prior_predictive(5, random_seed=1))
        trace.extend(pm.sample_posterior_predictive(trace, random_seed=1))
    trace.posterior["double"] = 2 * trace.posterior["sigma"]
    return trace


def stored():
    with regression():
        trace = pm.sample(**RUN)
    folder = Path(tempfile.mkdtemp()) / "run.zarr"
    pm.save_trace(trace, folder)
    return pm.load_trace(folder, model=trace.model)


def gaps():
    with pm.Model():
        mu = pm.Normal("mu", 0, 2)
        pm.Normal("y", mu, 1, observed=[0.3, np.nan, 1.2, 0.8])
        pm.Poisson("k", pm.math.exp(mu), observed=np.ma.masked_equal([1, 9, 3], 9))
        return pm.sample(**RUN)


def scan():
    with pm.Model():
        rate = pm.Beta("rate", 2, 2)
        level = pm.scan(lambda x, last: rate * last + x, sequences=X, outputs_info=np.float64(1))
        pm.StudentT("y", 4, level, 1, observed=Y)
        return pm.sample(**RUN)


def incomplete():
    with pm.Model():
        a = pm.Gamma("a", 4, 2)
        pm.Censored("g", pm.Gamma.dist(a, 1), lower=None, upper=2.9, observed=Y)
        pm.Truncated("b", pm.Beta.dist(a, 2), lower=0.01, upper=0.9, observed=Y / 4)
        pm.Censored("t", pm.StudentT.dist(a + 1, 0, 1), lower=-1.0, upper=None, observed=X)
        pm.Truncated("p", pm.Poisson.dist(a), lower=1, upper=9, observed=[1, 2, 4])
        pm.Laplace("s", pm.math.switch(a > X + 1, a, -a), 2, observed=Y)
        return pm.sample(**RUN)


def families():
    with pm.Model():
        w = pm.Dirichlet("w", np.ones(3))
        m = pm.Normal("m", [-1, 1], 1, shape=2, transform=pm.transforms.ordered, testval=[-1, 1])
        s = pm.Uniform("s", 0.5, 2)
        pm.NormalMixture("mixture", w, pm.math.concatenate([m, [0.0]]), s, observed=Y)
        pm.MvNormal("normal", m, cov=s * np.eye(2) + 0.2, observed=np.c_[X, Y])
        pm.OrderedLogistic("ordered", s * X, m, observed=[0, 1, 1, 2, 2])
        pm.Multinomial("counts", 4, w, observed=[[1, 1, 2], [0, 3, 1]])
        pm.NegativeBinomial("wide", s, 3 * s, observed=[0, 2, 5])
        pm.Binomial("trials", 5, pm.math.invprobit(m[[0, 1, 1]]), observed=[1, 3, 4])
        pm.VonMises("angle", m[0], s, observed=X)
        pm.AR("series", w[0], sigma=s, observed=Y)
        moves = pm.math.stack([pm.math.stack([w[0], 1 - w[0]]), np.array([0.3, 0.7])])
        pm.HiddenMarkov("hidden", moves, pm.Normal.dist(m, s), observed=Y)
        return pm.sample(**RUN)


def python_function():
    with pm.Model():
        k = pm.Uniform("k", 0, 2)
        pm.Normal("y", pm.as_op(np.cbrt)(k * X), 1, observed=Y)
        return pm.sample(**RUN)


def operations():
    m, data = pm.math, np.array([[0.3, 0.6], [0.2, 0.9], [0.5, 0.4]])
    with pm.Model() as model:
        v = pm.Uniform("v", 0, 1, shape=3, transform=None)
        rows = pm.Data("rows", [2, 0, 1])
        square, whole = m.outer(v, v) + np.eye(3), (4 * v).astype("int64")
        plain = """arccos arcsin arcsinh arctan arctanh ceil cos cosh digamma erf erfc erfcinv erfcx
            erfinv expm1 floor gammaln log1p probit round sgn sin sinh softplus sqrt tan tanh
            cumsum cumprod argsort sort softmax flip diff std max argmin prod logsumexp"""
        parts = [getattr(m, name)(v) for name in plain.split()]
        parts += [m.cholesky(square), m.solve(square, v), m.det(square), m.matrix_inverse(square)]
        parts += [m.solve_triangular(m.tril(square), v), m.arctan2(v, 2), m.clip(v, 0.3, 0.6)]
        parts += [m.set_subtensor(v[1:], 2 * v[:2]), m.inc_subtensor(v[[0, 0]], v[1:]), v[rows]]
        parts += [whole % 2, whole // 2, v[whole % 3], (v > 0.4) & ~(v > 0.7), v[::-1] ** v]
        parts += [m.einsum("i,ij->j", v, data), m.tile(v, 2), m.roll(v, 1), square.T @ data]
        parts += [m.xlogy(v, v), m.logaddexp(v, 1), m.as_op(np.cbrt, gradient=np.multiply)(v)]
        parts += m.as_op(np.modf)(3 * v)
        mean = m.concatenate([m.flatten(part) * 1.0 for part in parts])
        pm.Normal("y", mean, 1, observed=np.zeros(mean.shape[0]))
    return pm.Trace({"v": np.random.default_rng(1).uniform(0.1, 0.9, (1, 4, 3))}, model=model)


def labels():
    with pm.Model():
        z = pm.Bernoulli("z", pm.Beta("p", 2, 2), shape=5)
        pm.Normal("y", 2 * z, 1, observed=Y)
        return pm.sample(**RUN)


def smc():
    with regression():
        return pm.sample_smc(20, chains=2, random_seed=1, progressbar=False)


def advi():
    with regression():
        return pm.fit(200, random_seed=1, progressbar=False).sample(20)


def readings(trace):
    """Everything that a user reads from a trace, as arrays by name."""
    found = {f"draws/{name}": trace[name] for name in [*trace.varnames, *trace.stat_names]}
    for group in trace.groups():
        found |= {f"{group}/{name}": x.values for name, x in trace.group(group).items()}
    table = pm.summary(trace, round_to="none")
    found |= {"summary": table[["mean", "sd"]].to_numpy(), "rows": table.index.to_numpy(str)}
    for name in trace.group("log_likelihood"):
        found[f"loo/{name}"] = pm.loo(trace, var_name=name).loo
    report = trace.report
    found["report"] = repr([report.n_tune, report.n_draws, report.t_sampling, report.warnings])
    if report.log_marginal_likelihood is not None:
        found["evidence"] = report.log_marginal_likelihood
    return found


FITS = [predictions, stored, gaps, scan, incomplete, families, python_function, operations]
FITS += [labels, smc, advi]

if __name__ == "__main__":
    folder, expected = Path(sys.argv[1]), {}
    folder.mkdir(exist_ok=True)
    for fit in FITS:
        if sys.argv[2:] and fit.__name__ not in sys.argv[2:]:
            continue
        trace = fit()
        (folder / f"{fit.__name__}.pickle").write_bytes(pickle.dumps(trace))
        expected |= {f"{fit.__name__}/{key}": x for key, x in readings(trace).items()}
    np.savez_compressed(folder / "expected.npz", **expected)
