import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from ppl.plots import estimates
from ppl.plots.canvas import Notes, envelope, scatter_subset


@pytest.mark.parametrize(
    "exact",
    [
        stats.norm(1e9, 1e-3),
        stats.norm(0, 1e-12),
        stats.beta(22, 52),
        stats.uniform(2, 3),
        stats.expon(),
        stats.halfnorm(),
        stats.lognorm(1),
        stats.t(3),
        stats.cauchy(),
    ],
    ids=lambda exact: exact.dist.name,
)
def test_kde_is_close_to_the_density_and_stays_in_its_support(exact, rng):
    x, density = estimates.kde(exact.rvs(20_000, random_state=rng))
    assert np.trapezoid(np.abs(density - exact.pdf(x)), x) / 2 < 0.03
    assert np.trapezoid(density, x) == pytest.approx(exact.cdf(x[-1]) - exact.cdf(x[0]), abs=0.003)
    assert exact.support()[0] <= x[0] < x[-1] <= exact.support()[1]


def test_kde_does_not_sag_at_a_bound(rng):
    _, density = estimates.kde(rng.uniform(size=50_000))
    np.testing.assert_allclose(density[[0, -1]], 1, atol=0.06)


def test_kde_with_a_given_width_is_a_sum_of_reflected_kernels(rng):
    values = rng.normal(size=50)
    x, density = estimates.kde(values, bw=0.3)
    centres = np.r_[values, 2 * values.min() - values, 2 * values.max() - values]
    exact = stats.norm(centres, 0.3).pdf(x[:, None]).sum(axis=1) / 50
    np.testing.assert_allclose(density, exact, atol=2e-4)


def test_kde_resolves_narrow_modes_far_apart(rng):
    x, density = estimates.kde(rng.normal(rng.choice([-10, 10], 8000), 0.1))
    peak = stats.norm(0, 0.1).pdf(0) / 2
    np.testing.assert_allclose(np.interp([-10, 0, 10], x, density), [peak, 0, peak], atol=peak / 5)


def test_repeated_draws_do_not_roughen_the_kde(rng):
    values = rng.normal(size=500)
    np.testing.assert_allclose(estimates.kde(values.repeat(8)), estimates.kde(values), atol=5e-3)


@given(st.lists(st.floats(-1e100, 1e100, allow_subnormal=False), min_size=2, max_size=30))
def test_kde_of_any_finite_draws_is_finite(values):
    values = np.r_[values, 0.5, 1.5]
    x, density = estimates.kde(values)
    assert np.isfinite(x).all() and np.isfinite(density).all() and density.max() > 0


@pytest.mark.parametrize("bw", [0, -1, "wide", None, np.nan])
def test_a_bad_bandwidth_is_refused(bw):
    with pytest.raises(ValueError, match="bw must be"):
        estimates.kde(np.arange(5.0), bw)


def test_wide_bins_hold_equally_many_whole_numbers():
    values = np.arange(1000.0)
    _, density = estimates.histogram(values, estimates.bin_edges(values, True, bins=7))
    np.testing.assert_allclose(density[:-1], 1 / 1000)


@pytest.mark.parametrize("correlation", [0, 0.8, -0.99])
def test_kde_2d_is_close_to_a_normal_density(correlation, rng):
    exact = stats.multivariate_normal([1, -2], [[1, 3 * correlation], [3 * correlation, 9]])
    x, y, density = estimates.kde_2d(*exact.rvs(20_000, random_state=rng).T)
    truth = exact.pdf(np.stack(np.meshgrid(x, y, indexing="ij"), axis=-1))
    assert np.abs(density - truth).sum() * (x[1] - x[0]) * (y[1] - y[0]) / 2 < 0.04


def test_envelope_keeps_every_spike_and_both_ends(rng):
    series = rng.normal(size=100_003)
    series[[17, 50_001, 100_001]] = 50, -50, 60
    series[18] = np.nan
    kept = envelope(series, 1000, Notes())
    assert {0, 17, 50_001, 100_001, 100_002} <= set(kept.tolist())
    assert kept.size <= 1002


def test_scatter_subset_keeps_the_extremes_of_each_variable(rng):
    columns = rng.normal(size=(3, 50_000))
    kept = columns[:, scatter_subset(columns, 100, Notes())]
    assert kept.shape[1] <= 106
    np.testing.assert_array_equal(np.ptp(kept, axis=1), np.ptp(columns, axis=1))


@pytest.mark.parametrize("step", [0.1, 0.25, 0.5])
def test_rounded_values_make_no_comb(rng, step):
    values = (rng.normal(size=50_000) / step).round() * step
    at = np.linspace(-1.5, 1.5, 61)
    np.testing.assert_allclose(np.interp(at, *estimates.kde(values)), stats.norm.pdf(at), rtol=0.1)
    edges, heights = estimates.histogram(values, estimates.bin_edges(values, False))
    centres = (edges[1:] + edges[:-1]) / 2
    np.testing.assert_allclose(heights, stats.norm.pdf(centres), atol=0.02)
