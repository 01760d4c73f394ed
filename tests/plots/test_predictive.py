import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ppl as pm
from tests.plots.drawn import distance, height_at, labelled, legend_texts


def predictions(observed, draws, group="posterior_predictive", name="y"):
    import xarray as xr

    observed = np.asarray(observed)
    dims = ["row"][: observed.ndim]
    return xr.DataTree.from_dict(
        {
            "observed_data": xr.Dataset({"y": (dims, observed)}),
            group: xr.Dataset({name: (["chain", "draw", *dims], draws)}),
        }
    )


def test_observed_replicates_and_mean(rng):
    data = predictions(rng.normal(3, 1, 2000), rng.normal(0, 2, (2, 20, 2000)))
    ax = pm.plot_ppc(data, num_pp_samples=7)
    *replicates, mean, observed = ax.lines
    assert len(replicates) == 7
    assert max(distance(line, stats.norm(0, 2)) for line in replicates) < 0.06
    assert distance(mean, stats.norm(0, 2)) < 0.015 and distance(observed, stats.norm(3)) < 0.05
    assert legend_texts(ax) == ["posterior predictive", "posterior predictive mean", "observed"]


def test_counts_are_shown_as_probabilities(rng):
    data = predictions([0, 0, 1, 1, 1, 9, np.nan], rng.poisson(2, (1, 3000, 7)))
    *_, mean, observed = pm.plot_ppc(data, num_pp_samples=2).lines
    np.testing.assert_allclose(height_at(mean, range(6)), stats.poisson(2).pmf(range(6)), atol=0.01)
    np.testing.assert_allclose(height_at(observed, [0, 1, 2, 9]), [2 / 6, 3 / 6, 0, 1 / 6])


def test_a_single_datum_is_a_line_across_the_predictive_distribution(rng):
    ax = pm.plot_ppc(predictions(10, rng.binomial(50, 0.3, (2, 10_000))))
    exact = stats.binom(50, 0.3).pmf(range(8, 22))
    np.testing.assert_allclose(height_at(ax.lines[0], range(8, 22)), exact, atol=0.01)
    assert labelled(ax, "observed")[0].get_xdata() == [10, 10]


def test_cumulative_and_scatter_show_the_data(rng):
    seen = rng.normal(size=20)
    data = predictions(seen, rng.normal(size=(1, 9, 20)), name="y_new")
    steps = pm.plot_ppc(data, "cumulative", data_pairs={"y": "y_new"}).lines[-1]
    np.testing.assert_allclose(steps.get_xydata()[1:].T, [np.sort(seen), np.arange(1, 21) / 20])
    dots = pm.plot_ppc(data, "scatter", data_pairs={"y": "y_new"}).lines[-1]
    np.testing.assert_array_equal(dots.get_xdata(), seen)
    with pytest.raises(ValueError, match="data_pairs"):
        pm.plot_ppc(data)


def test_a_prior_check_hides_the_data_unless_asked(rng):
    data = predictions(rng.normal(size=9), rng.normal(size=(1, 5, 9)), "prior_predictive")
    assert not labelled(pm.plot_ppc(data, group="prior"), "observed")
    assert labelled(pm.plot_ppc(data, group="prior", observed=True), "observed")
    with pytest.raises(ValueError, match="sample_posterior_predictive"):
        pm.plot_ppc(data)


def band(ax):
    """The x, lower and upper edge of the last band."""
    corners = pd.DataFrame(ax.collections[-1].get_paths()[0].vertices).groupby(0)[1]
    return corners.min().index.to_numpy(), corners.min().to_numpy(), corners.max().to_numpy()


@pytest.mark.parametrize("smooth", [True, False])
def test_band_around_a_line_from_unsorted_and_repeated_x(rng, smooth):
    x = rng.permutation(np.r_[np.linspace(0, 5, 30), 0, 5])
    y = 2 * x + rng.normal(size=(2, 5000, 1))
    grid, low, high = band(pm.plot_hdi(x, y, 0.9, smooth=smooth))
    assert grid[[0, -1]].tolist() == [0, 5]
    np.testing.assert_allclose([low, high], [2 * grid - 1.645, 2 * grid + 1.645], atol=0.1)


def test_smoothing_keeps_a_probability_between_0_and_1():
    x = np.linspace(-1, 1, 50)
    _, low, high = band(pm.plot_hdi(x, hdi_data=np.c_[x > 0.1, x > -0.1]))
    assert (low.min(), high.max()) == (0, 1)


def test_band_over_dates():
    days = pd.date_range("1970-01-11", periods=5)
    grid, low, high = band(pm.plot_hdi(days, hdi_data=np.tile([1, 2], (5, 1))))
    np.testing.assert_allclose([*grid[[0, -1]], low.min(), high.max()], [10, 14, 1, 2])


def test_band_refuses_draws_of_another_shape(rng):
    with pytest.raises(ValueError, match=r"\(draws, 4\).*\(4, 100\)"):
        pm.plot_hdi(range(4), rng.normal(size=(4, 100)))


def test_curves_of_small_data_sets_taper_off_but_respect_a_bound(rng):
    ax = pm.plot_ppc(predictions(rng.exponential(size=12), rng.exponential(size=(1, 500, 12))))
    assert min(line.get_xdata().min() for line in ax.lines) > 0
    x, density = labelled(ax, "observed")[0].get_data()
    assert density[-1] < 0.05 * density.max() and np.trapezoid(density, x) == pytest.approx(1)


def test_a_models_own_predictions():
    with pm.Model():
        p = pm.Beta("p", 12, 12)
        pm.Binomial("y", n=50, p=p, observed=10)
        trace = pm.sample(2500, random_seed=1, progressbar=False)
        predicted = pm.sample_posterior_predictive(trace, random_seed=1, progressbar=False)
        prior = pm.sample_prior_predictive(10_000, random_seed=1)
    trace.extend(predicted)
    heads = np.arange(5, 35)
    for data, group, exact in [
        (predicted, "posterior", stats.betabinom(50, 22, 52)),
        (trace, "posterior", stats.betabinom(50, 22, 52)),
        (prior, "prior", stats.betabinom(50, 12, 12)),
    ]:
        line = pm.plot_ppc(data, group=group).lines[0]
        np.testing.assert_allclose(height_at(line, heads), exact.pmf(heads), atol=0.012)
    (line,) = labelled(pm.plot_trace(trace, priors=prior)[0, 0], "prior")
    np.testing.assert_allclose(line.get_ydata(), stats.beta(12, 12).pdf(line.get_xdata()), atol=0.3)


def test_band_from_the_intervals_of_a_trace(trace):
    intervals = pm.hdi(trace, 0.9, var_names=["theta"])
    _, low, high = band(pm.plot_hdi([0, 1, 2], hdi_data=intervals, smooth=False))
    np.testing.assert_allclose([low, high], stats.norm([-5, 0, 5]).interval(0.9), atol=0.15)


@pytest.mark.parametrize("smooth", [True, False])
def test_a_band_holds_the_draws_at_a_peak(rng, smooth):
    draws = rng.normal(8.0 * (np.arange(300) % 37 == 5), 1, (1000, 300))
    _, low, high = band(pm.plot_hdi(np.arange(300), draws, 0.9, smooth=smooth))
    held = ((low <= draws) & (draws <= high)).mean(axis=0)
    assert held.min() >= 0.9 and held.max() < 0.96


def test_a_band_follows_labels(rng):
    import xarray as xr

    x = pd.Series([3.0, 1.0, 2.0], list("cab"))
    draws = xr.DataArray(rng.normal([1, 2, 3], 0.01, (50, 3)), {"row": [*"abc"]}, ("sample", "row"))
    ends = pd.DataFrame({"low": [1, 2, 3], "high": [1.01, 2.01, 3.01]}, list("abc"))
    for ax in (
        lambda: pm.plot_hdi(x, draws.T),
        lambda: pm.plot_hdi(x, hdi_data=ends),
        lambda: pm.plot_hdi(x.to_numpy(), draws.assign_coords(row=[1.0, 2.0, 3.0])),
    ):
        np.testing.assert_allclose(band(ax())[1], [1, 2, 3], atol=0.05)


def test_the_mean_is_the_mean_of_the_curves(rng):
    data = predictions(np.arange(8.0), rng.normal([-3, 3] * 4, 0.3, (1, 40, 8)))
    *curves, mean = pm.plot_ppc(data, num_pp_samples=40, observed=False).lines
    at = np.linspace(-3, 3, 13)
    expected = np.mean([height_at(curve, at) for curve in curves], axis=0)
    np.testing.assert_allclose(height_at(mean, at), expected, atol=1e-3)
