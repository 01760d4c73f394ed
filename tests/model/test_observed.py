from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ppl as pm

COUNTS = [3, 0, 1, 7]


@pytest.mark.parametrize(
    "data",
    [
        COUNTS,
        tuple(COUNTS),
        np.array(COUNTS, np.uint8),
        np.array(COUNTS, np.float16),
        np.array(COUNTS, ">i4"),
        np.array(COUNTS, object),
        np.ma.array(COUNTS),
        [Decimal(n) for n in COUNTS],
        pd.Index(COUNTS),
        pd.Series(COUNTS, index=[3, 1, 0, 2]),
        pd.Series(COUNTS, dtype="UInt16"),
        pd.Series(COUNTS, dtype="Float32"),
        pd.Series(COUNTS, dtype="category"),
        pd.Series(COUNTS, dtype="Sparse[int]"),
    ],
    ids=lambda data: f"{type(data).__name__}-{getattr(data, 'dtype', '')}",
)
def test_any_container_gives_the_same_density(data):
    rates = np.array([1.0, 2.0, 3.0, 4.0])
    with pm.Model() as model:
        pm.Poisson("y", pm.Flat("s") * rates, observed=data)
        pm.Poisson("z", model.s * rates, observed=pm.Data("held", data))
    assert_allclose(model.logp(s=2), 2 * stats.poisson.logpmf(COUNTS, 2 * rates).sum())


@pytest.mark.parametrize(
    "data",
    [
        [3, None, 1],
        [3, pd.NA, 1],
        [3, np.ma.masked, 1],
        np.array([3, np.nan, 1], np.float32),
        np.ma.masked_equal([3, -999, 1], -999),
        pd.Series([3, None, 1], dtype="Int64"),
        pd.Series([3, None, 1], dtype="category"),
        pd.DataFrame({"a": pd.array([3], "Int8"), "b": pd.array([None], "Int8"), "c": [1.0]}),
        [np.ma.masked_equal([3, -1, 1], -1)],
    ],
    ids=lambda data: type(data).__name__,
)
def test_any_kind_of_gap_is_imputed(data):
    with pm.Model() as model:
        pm.Poisson("y", 2.5, observed=data)
    assert model.y_missing.shape == (1,) and model.y_missing.dtype == np.int64
    assert_allclose(model.logp(y_missing=[4]), stats.poisson.logpmf([3, 4, 1], 2.5).sum())


def test_later_changes_to_the_users_array_do_not_reach_the_model():
    data = np.array([1.0, 2.0])
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu"), observed=data)
    data[:] = 0
    assert_allclose(model.logp(mu=0), stats.norm.logpdf([1, 2]).sum())


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda x: pm.Poisson("y", 2, observed=[1, 2.6, 4]), r"whole.*2\.6 at index 1"),
        (lambda x: pm.Binomial("y", pm.math.exp(x), 0.5, observed=[1, -2]), "-2 at index 1"),
        (lambda x: pm.Binomial("y", [5, 3], 0.5, observed=[4, 4]), "4 at index 1"),
        (lambda x: pm.Gamma("y", 1, 1, observed=[[1, None], [-3, -1]]), r"-3.* \(1, 0\).*1 more"),
        (lambda x: pm.Normal("y", x, observed=[0, np.inf]), "inf at index 1"),
        (lambda x: pm.Categorical("y", [1, 1], observed=[1, 2]), "2 at index 1"),
        (lambda x: pm.Dirichlet("y", [1, 1], observed=[[0.5, 0.5], [0.5, 0.6]]), "at index 1"),
        (lambda x: pm.Normal("y", x * np.ones(3), observed=np.ones((3, 1))), r"\(3, 1\).*\(3,\)"),
        (lambda x: pm.Normal("y", x * np.ones((3, 1)), observed=np.ones(3)), r"\(3,\).*\(3, 1\)"),
        (lambda x: pm.Normal("y", x * np.ones(3), observed=1.0), "several times"),
        (lambda x: pm.Normal("y", x * np.ones(3), observed=np.ones(4)), r"\(4,\).*\(3,\)"),
        (lambda x: pm.Normal("y", shape=3, observed=np.ones(4)), "declared shape"),
        (lambda x: pm.Normal("y", x * np.array([1, np.nan]), observed=[1, 2]), "mu is nan at.* 1"),
        (lambda x: pm.Normal("y", observed=["a", "b"]), "codes"),
        (lambda x: pm.Normal("y", observed=pd.Series(["a"], dtype="category")), "codes"),
        (lambda x: pm.Normal("y", observed=pd.date_range("2020", periods=2)), "datetime"),
        (lambda x: pm.Normal("y", observed=[1j]), "complex"),
        (lambda x: pm.Normal("y", observed={1, 2}), "set"),
        (lambda x: pm.Normal("y", observed=[[1, 2], [3]]), "same length"),
        (lambda x: pm.Normal("y", observed={"a": [1]}), "DensityDist"),
        (lambda x: pm.Multinomial("y", 3, [0.5, 0.5], observed=[[1, None]]), "cannot be imputed"),
        (lambda x: pm.Dirichlet("y", [1, 1], observed=[[0.5, None]]), "cannot be imputed"),
        (lambda x: pm.Normal("y", shape=3, initval=[1, 2]), "initval"),
        (lambda x: pm.Poisson("y", 1, initval=1.5), "initval"),
    ],
)
def test_bad_data_are_refused_with_name_and_cause(declare, message):
    with pm.Model() as model:
        x = pm.Normal("x")
        with pytest.raises((ValueError, TypeError), match=f"'y'.*{message}"):
            declare(x)
    assert list(model.named_vars) == ["x"]


def test_leading_axes_of_length_one_count_each_observation_once():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", shape=(1, 2)), observed=[1, 2])
    assert_allclose(model.y.logp(mu=[[0, 0]]), stats.norm.logpdf([1, 2]).sum())
    assert pm.sample_prior_predictive(5, model)["y"].shape == (5, 2)
    assert model.snapshot().log_likelihood({"mu": np.zeros((1, 3, 1, 2))})["y"].shape == (1, 3, 2)


def test_a_nan_that_switch_keeps_out_is_no_fault():
    x = np.array([2.0, np.nan])
    with pm.Model() as model:
        pm.Normal("y", pm.math.switch(np.isnan(x), 0, pm.Flat("b") * x), observed=[1, 1])
    assert_allclose(model.dlogp()(b=0), [2])


def test_expressions_and_dicts_can_be_observed():
    with pm.Model() as model:
        a = pm.Flat("a")
        pm.Normal("residual", 0, 2, observed=np.array([1.0, 3.0]) - a)
        pm.DensityDist("d", lambda t, k: k * a - t, observed={"t": [1.0, 2.0], "k": [1, 0]})
    assert_allclose(model.logp(a=0.5), stats.norm.logpdf([0.5, 2.5], 0, 2).sum() - 2.5)
    assert list(model.snapshot().observed_data) == ["t", "k"]


def test_total_size_scales_the_density_but_not_the_pointwise_likelihood():
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu"), observed=[1, 2], total_size=10)
    assert_allclose(model.logp(mu=0), 5 * stats.norm.logpdf([1, 2]).sum())
    pointwise = model.snapshot().log_likelihood({"mu": np.zeros((1, 1))})
    assert_allclose(pointwise["y"][0, 0], stats.norm.logpdf([1, 2]))


def sample(**options):
    return pm.sample(3000, chains=2, random_seed=1, progressbar=False, **options)


def test_imputed_bounded_values_have_the_posterior_predictive_distribution():
    with pm.Model():
        pm.Exponential("wait", pm.Gamma("rate", 2, 1), observed=[1.0, None, 2.0, 0.5])
        pm.Uniform("u", [0, 10, 20], [1, 12, 21], observed=[0.5, None, None])
        trace = sample()
    assert_allclose(trace["rate"].mean(), 5 / 4.5, atol=0.04)
    assert stats.kstest(trace["wait_missing"][::5, 0], stats.lomax(5, scale=4.5).cdf).pvalue > 1e-3
    assert_allclose(trace["u_missing"].mean(axis=0), [11, 20.5], atol=0.05)
    assert not trace["diverging"].any()


def test_imputed_discrete_predictor_has_the_exact_posterior():
    with pm.Model():
        group = pm.Bernoulli("group", [0.5, 0.3, 0.6], observed=[1, None, None])
        pm.Normal("y", group, 1, observed=[0.0, 1.5, -0.5])
        pm.Categorical("c", [[1, 1, 1], [1, 2, 7]], observed=[0, None])
        trace = sample()
    odds = np.array([0.3 / 0.7, 0.6 / 0.4]) * np.exp(np.array([1.5, -0.5]) - 0.5)
    assert_allclose(trace["group_missing"].mean(axis=0), odds / (1 + odds), atol=0.04)
    assert_allclose(np.bincount(trace["c_missing"][:, 0]) / 6000, [0.1, 0.2, 0.7], atol=0.04)


def test_imputed_multivariate_normal_is_conditional_on_its_row():
    with pm.Model():
        pm.MvNormal("y", np.zeros(2), [[1, 0.8], [0.8, 1]], observed=[[2, None], [0, 0]])
        draws = sample()["y_missing"]
    assert_allclose([draws.mean(), draws.std()], [1.6, 0.6], atol=0.05)


@pytest.mark.parametrize("hold", [np.asarray, lambda data: pm.Data("held", data)])
def test_float32_data_on_a_bound_are_on_the_bound(hold):
    # float32(0.7) is just below 0.7, and float32(0.1) just above 0.1.
    with pm.Model() as model:
        cut = np.float32([0.1, 0.5, 0.7])
        pm.Censored("y", pm.Normal.dist(pm.Flat("mu"), 1), lower=0.1, upper=0.7, observed=hold(cut))
        pm.Uniform("u", 0, 0.1, observed=cut[:1])
        pm.VonMises("angle", 0, 1, observed=np.float32([np.pi]))
    law = stats.norm(1, 1)
    assert_allclose(model.y.logp_elemwise(mu=1), [law.logcdf(0.1), law.logpdf(0.5), law.logsf(0.7)])
    assert_allclose(model.u.logp(), np.log(10))
    assert_allclose(model.angle.logp(), stats.vonmises.logpdf(np.pi, 1))


def test_a_column_whose_cells_are_rows_is_a_matrix():
    rows = pd.Series([np.array([1.0, 2.0]), [3.0, 5.0]])
    with pm.Model() as model:
        pm.Normal("y", [1, 2], 1, observed=rows)
    assert_allclose(model.y.logp_elemwise(), stats.norm.logpdf([[0, 0], [2, 3]]))


class OwnNormal(pm.Continuous):
    def __init__(self, mu, **kwargs):
        super().__init__(**kwargs)
        self.mu = mu

    def logp(self, value):
        return -0.5 * (value - self.mu) ** 2


@pytest.mark.parametrize(
    "declare",
    [
        lambda mu, y: OwnNormal("y", mu, observed=y[:, None]),
        lambda mu, y: OwnNormal("y", mu[:, None], observed=y),
        lambda mu, y: OwnNormal("y", mu[:, None], shape=4),
        lambda mu, y: pm.DensityDist("y", OwnNormal.dist(mu).logp, observed=y[:, None]),
        lambda mu, y: pm.DensityDist("y", lambda a, b: a * b, observed={"a": mu, "b": y[:, None]}),
    ],
)
def test_users_own_density_may_not_pair_a_column_with_a_row(declare):
    with pm.Model(), pytest.raises(ValueError, match=r"'y'.*\(4, 1\).*\(4,\)"):
        declare(pm.Normal("mu", shape=4), np.arange(4.0))


@pytest.mark.parametrize(
    "declare",
    [
        lambda k: pm.Gamma("y", k, 1, observed=[2, 0]),
        lambda k: pm.Weibull("y", k, 1, observed=[np.nan, 0]),
        lambda k: pm.Beta("y", 2, k, observed=[0.5, 1]),
        lambda k: pm.Kumaraswamy("y", k, 2, observed=pm.Data("held", [0.5, 0])),
        lambda k: pm.Dirichlet("y", k * np.ones(3), observed=[0.5, 0, 0.5]),
    ],
)
def test_data_on_an_edge_that_pin_a_parameter_are_refused(declare):
    with pm.Model():
        declare(pm.HalfCauchy("k", 1))  # it starts at 1, where the density is finite
        with pytest.raises(pm.SamplingError, match=r"'y'.*index 1.*edge"):
            pm.sample(10, pm.Metropolis())


def test_data_on_an_edge_are_fine_with_a_known_shape():
    with pm.Model():
        pm.Gamma("y", pm.Data("k", 1.0), pm.HalfFlat("rate"), observed=[0, 4])
        assert_allclose(pm.find_MAP()["rate"], 0.5, rtol=1e-6)


def test_keywords_of_free_variables_do_not_change_data_or_their_predictions(caplog):
    with pm.Model():
        pm.Normal("y", initval=3, transform=pm.transforms.ordered, observed=[1, 0])
        assert "'y' is observed, so its initval" in caplog.text
        first, second = pm.sample_prior_predictive(draws=1000, random_seed=1)["y"].T
    assert stats.binomtest(int(np.sum(first < second)), 1000).pvalue > 1e-3


def test_a_matrix_of_expressions_can_be_observed():
    with pm.Model() as model:
        a = pm.Flat("a")
        pm.Normal("y", observed=[[a, 1], [2, a]])
        pm.Normal("z", observed=np.array([a, 1]))
    assert_allclose(model.logp(a=3), stats.norm.logpdf([3, 1, 2, 3, 3, 1]).sum())


def test_gap_in_a_discrete_hidden_markov_series_is_imputed():
    # The state never changes, so the gap is the other value with probability 0.18.
    with pm.Model():
        emission = pm.Bernoulli.dist([0.1, 0.9])
        pm.HiddenMarkov("y", np.eye(2), emission, [0.5, 0.5], observed=[1, np.nan])
        trace = pm.sample(2000, random_seed=1, progressbar=False)
    assert_allclose(trace["y_missing"].mean(), 0.82, atol=0.03)
