import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import ppl as pm
from tests.steps import harness

families = pm.glm.families
TABLE = pd.DataFrame(
    {"x": [0.5, -1.0, 2.0, 0.0, 1.0, 1.5], "g": list("abcabc"), "y": [1, 0, 4, 1, 3, 2]},
    index=[3, 3, 1, 9, 0, 2],
)
POINT = {"Intercept": 0.2, "x": 0.4, "sd": 1.5, "lam": 4.0, "alpha": 2.0}
ETA, Y = 0.2 + 0.4 * TABLE.x.to_numpy(), TABLE.y.to_numpy()


def likelihood(model, **point):
    return model["y"].logp_elemwise({k: v for k, v in (POINT | point).items() if k in model})


@pytest.mark.parametrize(
    ("family", "exact"),
    [
        ("normal", stats.norm.logpdf(Y, ETA, 1.5)),
        (families.Normal(priors={"sigma": 3}), stats.norm.logpdf(Y, ETA, 3)),
        (families.StudentT(), stats.t.logpdf(Y, 1, ETA, 0.5)),
        (families.Binomial(priors={"n": 5}), stats.binom.logpmf(Y, 5, special.expit(ETA))),
        (
            families.Binomial(priors={"n": 5}, link=pm.invprobit),
            stats.binom.logpmf(Y, 5, special.ndtr(ETA)),
        ),
        (families.Poisson, stats.poisson.logpmf(Y, np.exp(ETA))),
        ("negative_binomial", stats.nbinom.logpmf(Y, 2, 2 / (2 + np.exp(ETA)))),
    ],
)
def test_likelihood_of_each_family(family, exact):
    with pm.Model() as model:
        pm.GLM.from_formula("y ~ x", TABLE, family=family)
    np.testing.assert_allclose(likelihood(model), exact)


def test_posterior_is_least_squares_and_its_lines_are_drawn():
    with pm.Model():
        family = families.Normal(priors={"sd": 2})
        pm.GLM.from_formula("y ~ x", TABLE, family=family)
        trace = pm.sample(random_seed=1, **harness.QUIET)
    X = np.c_[np.ones(6), TABLE.x]
    means, variances = np.linalg.lstsq(X, Y)[0], 4 * np.diag(np.linalg.inv(X.T @ X))
    for name, mean, variance in zip(["Intercept", "x"], means, variances, strict=True):
        harness.assert_moments_within_mcse(trace.array(name), stats.norm(mean, variance**0.5))
    figure, ax = plt.subplots()
    pm.plot_posterior_predictive_glm(trace, eval=[0, 2], samples=5, label="lines", c="r")
    assert ax.get_legend_handles_labels()[1] == ["lines"] and len(ax.lines) == 5
    last = trace[-1]
    np.testing.assert_allclose(
        ax.lines[-1].get_ydata(), last["Intercept"] + last["x"] * np.r_[0, 2]
    )
    plt.close(figure)


def test_terms_names_and_priors():
    def half(x):
        return x / 2

    with pm.Model() as model:
        priors = {"Regressor": pm.Laplace.dist(0, 1), "Intercept": pm.Cauchy.dist(0, 1)}
        table = TABLE.assign(flag=TABLE.x > 0)
        pm.GLM.from_formula("y ~ half(x) + C(g) + flag", table, priors, family="poisson")
    point = {"Intercept": 1, "half(x)": 2, "C(g)[T.b]": -1, "C(g)[T.c]": 0.5, "flag[T.True]": -2}
    eta = 1 + TABLE.x + np.tile([0, -1, 0.5], 2) - 2 * table.flag
    prior = stats.cauchy.logpdf(1) + stats.laplace.logpdf([2, -1, 0.5, -2]).sum()
    assert [x.name for x in model.free_RVs] == list(point)
    assert model.logp(point) == pytest.approx(prior + stats.poisson.logpmf(Y, np.exp(eta)).sum())


@pytest.mark.parametrize("dtype", [float, object, "Float64"])
def test_rows_with_gaps_leave_with_their_offsets_and_trials(dtype, caplog):
    table = TABLE.assign(x=pd.array([None, *TABLE.x[1:]], dtype=dtype))
    trials, offset = pd.Series(np.arange(4, 10)), np.linspace(0, 1, 6)
    with pm.Model() as model:
        family = families.Binomial(priors={"n": trials})
        pm.GLM.from_formula("y ~ x", table, family=family, offset=offset)
    exact = stats.binom.logpmf(Y, trials, special.expit(ETA + offset))
    np.testing.assert_allclose(likelihood(model), exact[1:])
    assert "1 of 6 rows" in caplog.text


@pytest.mark.parametrize("response", [Y > 1, np.where(Y > 1, "yes", "no")])
def test_response_of_two_categories(response):
    with pm.Model() as model:
        pm.GLM.from_formula("z ~ x", {"x": list(TABLE.x), "z": response}, family="binomial")
    np.testing.assert_allclose(likelihood(model), stats.bernoulli.logpmf(Y > 1, special.expit(ETA)))


def test_matrix_with_data_a_shared_coefficient_and_a_name():
    with pm.Model() as model:
        x, slope = pm.Data("rows", TABLE[["x"]].to_numpy()), pm.Normal("slope")
        pm.GLM(x, Y, vars={"x0": slope}, family="poisson", name="first")
    point = {"slope": 0.4, "first_Intercept": 0.2}
    assert model["first_y"].logp(point) == pytest.approx(stats.poisson.logpmf(Y, np.exp(ETA)).sum())
    pm.set_data({"rows": [[10.0]]}, model)
    draws = pm.sample_posterior_predictive([point], 1000, model, random_seed=1)["first_y"]
    assert draws.mean() == pytest.approx(np.exp(4.2), rel=0.02)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ nope", {}, "nope"),
        ("g ~ x", {}, "two categories"),
        ("x", {}, "needs a response"),
        ("y ~ x | g", {}, r"\|"),
        ("y ~ I(1 / x)", {}, "must be finite"),
        ("y ~ x", {"family": "gamma"}, "family must be"),
        ("y ~ x", {"priors": {"z": pm.Normal.dist()}}, "no coefficient 'z'"),
    ],
)
def test_refusals(formula, options, message):
    with pm.Model() as model, pytest.raises(ValueError, match=message):
        pm.GLM.from_formula(formula, TABLE, **options)
    assert not model.named_vars


def test_absent_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "formulaic", None)
    with pm.Model(), pytest.raises(ImportError, match="pip install formulaic"):
        pm.GLM.from_formula("y ~ x", TABLE)
