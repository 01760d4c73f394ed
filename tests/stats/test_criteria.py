import pickle
import re
import tracemalloc

import arviz as az
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.optimize import minimize_scalar

import ppl as pm
from tests.arviz_lines import early_arviz, from_dict
from tests.stats.chains import autoregressive

pytestmark = pytest.mark.filterwarnings("ignore:.*(Pareto|variance of the log)")

EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


def mean_fit(y, sd=1.0, shape=(2, 500), phi=0.3):
    """The exact posterior of a normal mean under a flat prior."""
    mu = y.mean() + sd / np.sqrt(len(y)) * autoregressive(phi, shape)
    return from_dict({"mu": mu}, log_likelihood={"y": stats.norm.logpdf(y, mu[..., None], sd)})


@pytest.fixture(scope="module")
def schools():
    with pm.Model(coords={"school": list("ABCDEFGH")}):
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        theta = pm.Deterministic("theta", mu + tau * pm.Normal("z", dims="school"), dims="school")
        pm.Normal("y", theta, pm.Data("errors", ERRORS), observed=EFFECTS, dims="school")
        return pm.sample(500, tune=500, random_seed=1, progressbar=False)


@early_arviz
@pytest.mark.parametrize("scale", ["log", "deviance", "negative_log"])
@pytest.mark.parametrize("ic", ["loo", "waic"])
def test_eight_schools_agree_with_arviz(schools, ic, scale):
    exact = stats.norm.logpdf(EFFECTS, schools.array("theta"), ERRORS)
    reference = from_dict(
        {name: schools.array(name) for name in ("mu", "tau", "z", "theta")},
        log_likelihood={"y": exact},
    )
    theirs = getattr(az, ic)(reference, pointwise=True, scale=scale)
    ours = getattr(pm, ic)(schools, scale=scale)
    for name in (f"elpd_{ic}", "se", f"p_{ic}", f"{ic}_i", *(["pareto_k"] if ic == "loo" else [])):
        assert_allclose(ours[name], theirs[name], rtol=1e-6)
    assert ours[ic] == getattr(ours, f"elpd_{ic}")
    assert ours[f"{ic}_i"].sel(school="B") == ours[f"{ic}_i"][1]
    assert f"{ours[ic]:.2f}" in repr(pickle.loads(pickle.dumps(ours)))


@early_arviz
def test_arviz_accepts_our_output(schools):
    import matplotlib.pyplot as plt

    idata = pm.to_inference_data(schools)
    assert set(idata.groups()) == {
        *("posterior", "sample_stats", "log_likelihood", "observed_data", "constant_data")
    }
    assert_array_equal(idata.observed_data.y.sel(school="C"), -3)
    assert idata.log_likelihood.y.dims == ("chain", "draw", "school")
    assert az.summary(idata).equals(pm.summary(schools))
    assert_allclose(az.loo(idata).elpd_loo, pm.loo(schools).loo)
    assert az.plot_trace(idata, var_names=["mu", "theta"]).shape == (2, 2)
    plt.close("all")


@early_arviz
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@given(
    st.integers(1, 3), st.integers(10, 400), st.floats(0, 30), st.booleans(), st.floats(0.0, 0.9)
)
def test_psis_agrees_with_arviz_on_outliers_and_ties(chains, draws, outlier, ties, phi):
    fit = mean_fit(np.array([-1, 0.2, 0.5, outlier]), shape=(chains, draws), phi=phi)
    if ties:
        fit = fit.isel(draw=np.arange(draws) // 3)
        fit = from_dict(
            {"mu": fit.posterior.mu.values}, log_likelihood={"y": fit.log_likelihood.y.values}
        )
    ours, theirs = pm.loo(fit), az.loo(fit, pointwise=True)
    assert_allclose(ours.loo_i, theirs.loo_i, rtol=1e-6)
    assert_allclose(ours.pareto_k, theirs.pareto_k, rtol=1e-6)
    assert ours.warning == theirs.warning


def test_loo_matches_exact_cross_validation():
    y = np.random.default_rng(0).normal(size=20)
    others = (y.sum() - y) / 19
    exact = stats.norm.logpdf(y, others, np.sqrt(1 + 1 / 19))
    assert_allclose(pm.loo(mean_fit(y, shape=(4, 5000))).loo_i, exact, atol=0.02)


def test_an_influential_observation_is_named(caplog):
    fit = mean_fit(np.array([0.0, 0.1, -0.2, 0.3, 0.1, 0.0, 25.0]))
    for criterion in (pm.loo, pm.waic):
        caplog.clear()
        assert criterion(fit).warning
        assert re.search(r"observations(:|, most of all) y\[6\]", caplog.text)


def regression(x, y, link=lambda value: value):
    with pm.Model() as model:
        slope = pm.Normal("slope")
        pm.Normal("y", link(slope) * pm.Data("x", x), 1, observed=y)
    slopes = 0.1 * autoregressive(0, (2, 1000))
    return model, pm.Trace({"slope": slopes}, model=model), slopes[..., None]


def test_the_likelihood_is_of_the_data_as_sampled():
    x, y = np.arange(4.0), np.ones(4)
    model, trace, slopes = regression(x, y)
    pm.set_data({"x": -x}, model=model)
    expected = stats.norm.logpdf(y, slopes * x)
    for each in (trace, pickle.loads(pickle.dumps(trace))):
        assert_allclose(each.log_likelihood["y"], expected)
        assert_array_equal(each.constant_data["x"], x)
    terms = expected[:, 5:]
    reference = np.sum(np.log(np.exp(terms).mean(axis=(0, 1))) - terms.var(axis=(0, 1)))
    assert_allclose(pm.waic(trace[5:], model=model).waic, reference)


def test_a_lambda_in_the_model_does_not_lose_the_draws():
    link = pm.math.as_op(itypes=None, otypes=None)(lambda value: 2 * value)
    model, trace, _ = regression(np.arange(4.0), np.ones(4), link)
    loaded = pickle.loads(pickle.dumps(trace))
    assert_array_equal(loaded["slope"], trace["slope"])
    with pytest.raises(ValueError, match=r"could not be pickled.*model="):
        pm.loo(loaded)
    assert pm.loo(loaded, model=model).loo == pm.loo(trace).loo


def test_loo_never_holds_the_whole_log_likelihood():
    x = np.linspace(0, 1, 3000)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("slope") * x, 1, observed=x)
    trace = pm.Trace({"slope": 1 + 0.03 * autoregressive(0, (4, 2500))}, model=model)
    tracemalloc.start()
    result = pm.loo(trace)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(result.loo, 3000 * stats.norm.logpdf(0), atol=1)
    assert peak < 0.4 * 8 * 3000 * 10_000


def test_several_observed_variables_count_together():
    fit = mean_fit(np.linspace(-1, 1, 6))
    terms = fit.log_likelihood.y.values
    parts = from_dict(
        {"mu": fit.posterior.mu.values}, log_likelihood={"u": terms[..., :5], "v": terms[..., 5]}
    )
    assert_allclose(pm.loo(parts).loo_i, pm.loo(fit).loo_i)
    assert_allclose(pm.loo(parts, var_name="v").loo, pm.loo(fit).loo_i[5])


@pytest.fixture(scope="module")
def fits():
    y = np.random.default_rng(1).standard_t(3, 60)
    return {"wide": mean_fit(y, 3.0), "narrow": mean_fit(y, 1.2)}


@early_arviz
@pytest.mark.parametrize("scale", ["log", "deviance"])
@pytest.mark.parametrize("method", ["stacking", "pseudo-BMA"])
@pytest.mark.parametrize("ic", ["loo", "waic"])
def test_compare_agrees_with_arviz(fits, ic, method, scale):
    ours, theirs = (f(fits, ic=ic, method=method, scale=scale) for f in (pm.compare, az.compare))
    assert " ".join(ours) == f"rank {ic} p_{ic} d_{ic} weight se dse warning {ic}_scale"
    assert list(ours.index) == list(theirs.index)
    numbers = [0, 1, 2, 3, 5, 6]
    assert_allclose(ours.iloc[:, numbers], theirs.iloc[:, numbers], rtol=1e-6)
    assert_allclose(ours.weight, theirs.weight, atol=1e-3)


def test_stacking_weights_are_optimal_and_survive_underflow(fits):
    scores = {name: pm.loo(fit) for name, fit in fits.items()}
    wide, narrow = (np.exp(score.loo_i.values) for score in scores.values())
    best = minimize_scalar(lambda w: -np.log(w * wide + (1 - w) * narrow).sum(), bounds=(0, 1))
    assert 0.01 < best.x < 0.99
    for score in scores.values():
        score.loo_i.values[:] -= 5000
    assert_allclose(pm.compare(scores).weight["wide"], best.x, atol=1e-4)


@early_arviz
def test_bootstrap_weights(fits):
    ours, theirs = (f(fits, method="BB-pseudo-BMA", seed=1) for f in (pm.compare, az.compare))
    assert_allclose(ours.weight, theirs.weight, atol=0.06)
    assert_allclose(ours.se, theirs.se, rtol=0.15)
    assert ours.equals(pm.compare(fits, method="BB-pseudo-BMA", seed=1))


def test_what_cannot_be_compared_is_named(fits):
    with pytest.raises(ValueError, match="'short' has 3"):
        pm.compare({**fits, "short": mean_fit(np.arange(3.0))})
    with pytest.raises(ValueError, match=r"'bare'.*without a model"):
        pm.compare({**fits, "bare": pm.Trace({"x": np.zeros((1, 9))})})
    with pytest.raises(ValueError, match=r"y\[1\] is -inf"):
        pm.loo(from_dict(log_likelihood={"y": np.full((2, 50, 2), [-1, -np.inf])}))
    x, y = np.arange(4.0), np.arange(1.0, 5.0)
    with pytest.raises(ValueError, match="'y' and 'log' were fitted to different data"):
        pm.compare({"y": regression(x, y)[1], "log": regression(x, np.log(y))[1]})


@early_arviz
def test_r2_score():
    y = np.linspace(0, 1, 30)
    predictions = y + 0.2 * autoregressive(0, (100, 30))
    assert_allclose(
        pm.r2_score(list(y), predictions.reshape(2, 50, 30)), az.r2_score(y, predictions)
    )
    assert pm.r2_score(y, y).to_dict() == {"r2": 1, "r2_std": 0}
    with pytest.raises(ValueError, match="y_pred"):
        pm.r2_score(y, predictions.T)


def test_a_constant_likelihood_is_exact_and_raises_no_doubt():
    terms = np.random.default_rng(0).normal(-1, 0.1, (1, 1000, 2))
    terms[..., 0] = -3.0
    result = pm.loo(pm.compat.arviz.from_dict(log_likelihood={"y": terms}))
    assert result.loo_i[0] == pytest.approx(-3) and result.pareto_k[0] == 0 and not result.warning


def test_loo_is_also_where_pymc3_has_it():
    assert pm.stats.loo is pm.loo
