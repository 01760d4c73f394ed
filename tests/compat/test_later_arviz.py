"""The statistics and plots of later ArviZ, against closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ppl.compat.arviz as az

Y = np.array([0.3, -1.2, 2.0, 0.9, 1.4, -0.4, 0.1, 0.8])


def exact_fit(prior_sd=1.0, seed=0):
    """Independent draws for a normal mean with unit noise."""
    rng, precision = np.random.default_rng(seed), len(Y) + prior_sd**-2
    mu = rng.normal(Y.sum() / precision, precision**-0.5, (2, 4000))
    return az.from_dict(
        {"mu": mu},
        prior={"mu": rng.normal(0, prior_sd, (1, 20_000))},
        posterior_predictive={"y": rng.normal(mu[..., None], 1, (*mu.shape, len(Y)))},
        log_likelihood={"y": stats.norm.logpdf(Y, mu[..., None])},
        observed_data={"y": Y},
    )


def left_out(prior_sd=1.0):
    precision = len(Y) - 1 + prior_sd**-2
    return stats.norm((Y.sum() - Y) / precision, np.sqrt(1 + 1 / precision))


@pytest.fixture(scope="module")
def data():
    return exact_fit()


def test_psislw_finds_the_tail_and_reweights(data):
    ratios = np.log(stats.pareto(1 / 0.6).rvs(40_000, random_state=1))
    assert az.psislw(ratios)[1] == pytest.approx(0.6, abs=0.12)
    terms = data.log_likelihood["y"].stack(__sample__=("chain", "draw"))
    weights, k = az.psislw(-terms)
    assert k.dims == ("y_dim_0",)
    np.testing.assert_allclose(np.exp(weights + terms).sum("__sample__"), left_out().pdf(Y), 0.03)


def test_loo_pit_leaves_each_observation_out(data):
    np.testing.assert_allclose(az.loo_pit(data, y="y"), left_out().cdf(Y), atol=0.015)
    with pytest.raises(ValueError, match="a prediction and a weight for each"):
        az.loo_pit(data, y="y", y_hat=np.zeros((8, 5)))


def test_the_transform_of_counts_is_uniform():
    rng = np.random.default_rng(3)
    predicted = rng.poisson(0.7, (1500, 200))
    shares = az.loo_pit(y=rng.poisson(0.7, 1500), y_hat=predicted, log_weights=0 * predicted)
    assert stats.kstest(shares, "uniform").pvalue > 0.01


def test_bayes_factor_is_the_ratio_of_evidences(data):
    free = stats.multivariate_normal(np.zeros(8), np.eye(8) + 1).pdf(Y)
    factors, ax = az.plot_bf(data, "mu", ref_val=0.2)
    assert factors["BF10"] == pytest.approx(free / stats.norm(0.2).pdf(Y).prod(), rel=0.08)
    assert f"{factors['BF01']:.3g}" in ax.get_title()
    with pytest.raises(ValueError, match="prior and posterior"):
        az.bayes_factor(az.from_dict({"mu": Y}), "mu")


def test_weights_go_to_fits_by_name():
    fits = {
        name: az.from_dict(posterior_predictive={"y": np.full((2, 50, 8), value)})
        for name, value in (("a", 0.0), ("b", 1.0))
    }
    mixed = az.weight_predictions(fits, pd.Series({"b": 0.8, "a": 0.2}))
    np.testing.assert_allclose(mixed.posterior_predictive["y"].mean("sample"), [0.8] * 8)
    fits["b"].add_groups(observed_data={"y": Y})
    with pytest.raises(ValueError, match="same observed data"):
        az.weight_predictions(fits)


def test_r2_samples():
    np.testing.assert_allclose(az.r2_samples(Y, np.array([Y, Y / 2])), [1, 0.5])


def test_p_values_of_statistics_share_a_legend(data):
    ax = az.plot_bpv(data, kind="t_stat", t_stat="mean")
    az.plot_bpv(data, kind="t_stat", t_stat=np.mean, ax=ax)
    exact = stats.norm(Y.sum() / 9, np.sqrt(1 / 9 + 1 / 8)).cdf(Y.mean())
    shown = [float(text.get_text()[4:]) for text in ax.get_legend().texts]
    assert shown == pytest.approx([exact, exact], abs=0.02)


@pytest.mark.parametrize("reference", ["analytical", "samples"])
def test_too_narrow_predictions_pile_up_at_the_ends(reference):
    rng = np.random.default_rng(0)
    narrow = az.from_dict(
        posterior_predictive={"y": rng.normal(0, 0.4, (1, 300, 400))},
        observed_data={"y": rng.normal(size=400)},
    )
    x, density = az.plot_bpv(narrow, reference=reference, n_ref=3).lines[-1].get_data()
    assert np.trapezoid(density, x) == pytest.approx(1, abs=0.01)
    assert min(density[0], density[-1]) > 2 * density[100]
    x, density = az.plot_bpv(narrow, "p_value", reference=reference, n_ref=3).lines[0].get_data()
    assert x[density.argmax()] == pytest.approx(0.5, abs=0.06)


def test_plot_loo_pit(data):
    x, gap = az.plot_loo_pit(data, "y", ecdf=True).lines[-1].get_data()
    assert np.mean(gap + x) == pytest.approx(1 - left_out().cdf(Y).mean(), abs=0.01)
    assert len(az.plot_loo_pit(data, "y", n_unif=3).lines) == 4


def test_independent_draws_are_all_effective(data):
    for kind in "local", "quantile":
        ax = az.plot_ess(data, kind=kind, n_points=4, relative=True, extra_methods=True)
        np.testing.assert_allclose(ax.lines[0].get_ydata(), 1, atol=0.15)
    counts, sizes = az.plot_ess(data, kind="evolution", n_points=4).lines[0].get_data()
    assert list(counts) == [2000, 4000, 6000, 8000] and np.allclose(sizes, counts, 0.2)
    p, errors = az.plot_mcse(data, n_points=4).lines[0].get_data()
    exact = np.sqrt(p * (1 - p) / 8000) / stats.norm.pdf(stats.norm.ppf(p)) / 3
    np.testing.assert_allclose(errors, exact, 0.35)


def test_pointwise_plots(data):
    ax = az.plot_khat(np.array([0.1, 0.9, 0.2, 1.5]), threshold=0.7, show_bins=True)
    assert [text.get_text() for text in ax.texts] == ["3", "1", "50.0%", "25.0%", "25.0%"]
    assert len(az.plot_khat(az.loo(data), xlabels=True).collections[0].get_offsets()) == 8
    ax = az.plot_elpd({"tight": exact_fit(0.1), "wide": data}, threshold=1)
    gaps = left_out(0.1).logpdf(Y) - left_out().logpdf(Y)
    assert ax.get_title() == "tight - wide"
    np.testing.assert_allclose(ax.collections[0].get_offsets()[:, 1], gaps, atol=0.03)


def test_separation_orders_by_probability():
    ax = az.plot_separation(y=[1, 0, 1, 0], y_hat=[0.9, 0.1, 0.4, 0.6], y_hat_line=True)
    assert list(ax.patches[1].get_data().values) == [0, 1, 0, 1]


def test_plots_of_distributions(data):
    posterior = stats.norm(Y.sum() / 9, 1 / 3)
    interval = az.plot_violin(data, hdi_prob=0.9, rug=True).lines[0].get_ydata()
    np.testing.assert_allclose(interval, posterior.interval(0.9), atol=0.05)
    ((_, _, both),) = az.plot_dist_comparison(data)
    peaks = [line.get_ydata().max() for line in both.lines]
    np.testing.assert_allclose(peaks, stats.norm.pdf(0) * np.array([1, 3]), 0.08)
    ax = az.plot_ecdf(data.posterior.mu, cdf=posterior.cdf, difference=True, confidence_bands=True)
    assert np.abs(ax.lines[0].get_ydata()).max() < 0.02


def test_flatten_gives_each_label_a_panel():
    days = np.array(["a", "b", "a", "b"])
    data = az.from_dict(
        posterior_predictive={"y": np.random.default_rng(0).normal(size=(1, 20, 4))},
        observed_data={"y": [1.5, 2.5, 3.5, 4.5]},
        dims={"y": ["day"]},
        coords={"day": days},
    )
    axes = az.plot_ppc(data, coords={"day": [np.array(["b", "a"])]}, flatten=[])
    assert [ax.get_xlabel() for ax in axes] == ["y[b]", "y[a]"]
    assert [line.get_xdata()[0] for line in axes[0].lines[1:]] == [2.5, 4.5]


def test_datasets_and_temporary_settings(data):
    assert az.convert_to_dataset(data, group="prior")["mu"].shape == (1, 20_000)
    assert az.dict_to_dataset({"a": np.ones((2, 5, 3))}, dims={"a": ["k"]}).sizes["k"] == 3
    with az.rc_context({"stats.hdi_prob": 0.5}):
        assert "hdi_25%" in az.summary(data, kind="stats").columns
    assert az.rcParams["stats.hdi_prob"] == 0.94
