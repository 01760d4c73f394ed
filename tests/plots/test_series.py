import matplotlib.dates
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import ppl as pm
from tests.plots.drawn import footnote, labelled, legend_texts

DAYS = pd.date_range("2024-01-01", periods=33)
Y = pd.Series(np.arange(30.0), DAYS[:30])
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def fit(rng):
    with pm.Model() as model:
        level = pm.GaussianRandomWalk("level", mu=1.0, shape=30)
        scale = pm.GaussianRandomWalk("log_scale", sigma=0.1, shape=30)
        pm.Normal("y", level + pm.Normal("b", shape=2).sum(), pm.math.exp(scale), observed=Y)
    noise = rng.normal(size=(2, 2000, 30))
    values = {"level": noise + Y.to_numpy(), "log_scale": noise / 9, "b": noise[..., :2]}
    return pm.Trace(values, model=model)


def band(ax, label, which=0):
    """The times of a band, and its two edges."""
    points = [x for x in ax.collections if x.get_label() == label][which].get_paths()[0].vertices
    edges = pd.DataFrame(points).groupby(0)[1].agg(["min", "max"])
    return edges.index, edges["min"], edges["max"]


def test_the_fan_has_the_quantiles_at_the_dates_and_the_data_that_it_follows(fit):
    level, scale = pm.plot_series(fit, probs=[0.5, 0.9])
    times, low, high = band(level, "90%")
    assert_allclose(times, matplotlib.dates.date2num(DAYS[:30]))
    assert_allclose([low - Y.values, Y.values - high], stats.norm.ppf(0.05), atol=0.15)
    assert_allclose(labelled(level, "median")[0].get_ydata(), Y, atol=0.1)
    assert_array_equal(labelled(level, "data")[0].get_ydata(), Y)
    assert legend_texts(level) == ["median", "50%", "90%", "y"] and not labelled(scale, "data")
    assert labelled(pm.plot_series(fit, "log_scale", observed="y"), "data")


def test_a_forecast_follows_the_fit_or_the_data(fit):
    future = pm.forecast(fit, 3, random_seed=1)
    ax = pm.plot_series(fit, "level", forecast=future, last=5)
    past, later = labelled(ax, "median")
    assert_array_equal([*past.get_xdata(), *later.get_xdata()], DAYS[25:].to_numpy())
    assert_allclose(later.get_ydata(), [30, 31, 32], atol=0.2)
    alone = pm.plot_series(future, "y")
    assert_array_equal(labelled(alone, "data")[0].get_xdata(), DAYS[:30].to_numpy())
    assert_allclose(band(alone, "50%")[0], matplotlib.dates.date2num(DAYS[30:]))
    fit.extend(future)
    assert len(labelled(pm.plot_series(pm.to_inference_data(fit), "level"), "median")) == 2


def test_arrays_with_times_in_any_order_and_gaps(rng):
    draws = rng.normal([2, 0, 1], 0.1, (500, 3))
    draws[0, 0] = np.nan
    ax = pm.plot_series(draws, x=[30, 10, 20], observed=[5, None, 7], transform=np.exp, paths=2)
    assert_allclose(labelled(ax, "median")[0].get_data(), [[10, 20, 30], np.exp([0, 1, 2])], 0.03)
    assert_allclose(labelled(ax, "data")[0].get_ydata(), np.exp([np.nan, 7, 5]))
    assert "left out 1 of 1,500" in footnote(ax) and len(ax.lines) == 4


def test_a_panel_for_each_column_with_names_as_written(rng):
    shops, quarters = [r"$\nosuch$", "b", "c"], pd.period_range("2024Q1", periods=4, freq="Q")
    values = {"v": rng.normal(np.arange(3)[:, None], 0.01, (1, 50, 3, 4))}
    trace = pm.Trace(values, dims={"v": ["shop", "q"]}, coords={"shop": shops, "q": quarters})
    axes = pm.plot_series(trace, max_panels=2)
    assert [ax.get_title() for ax in axes] == [r"v[$\nosuch$]", "v[b]"]
    assert_allclose(labelled(axes[1], "median")[0].get_ydata(), [1] * 4, atol=0.01)
    assert "2 of 3 series" in footnote(axes[0])
    across = pm.plot_series(trace, dim="shop", coords={"q": quarters[0]})
    assert [label.get_text() for label in across.get_xticklabels()] == shops
    for ax in axes[0], across:
        ax.figure.draw_without_rendering()


@pytest.mark.parametrize(
    ("message", "options"),
    [
        ("nope", {"var_names": "nope"}),
        ("No dimension 'day'", {"dim": "day"}),
        ("probs", {"probs": 94}),
        ("x must have 30 times", {"x": [1, 2]}),
        ("No observed variable 'z'", {"observed": "z"}),
        ("observed has 2 values", {"observed": [1, 2]}),
    ],
)
def test_bad_arguments_leave_no_figure(fit, message, options):
    with pytest.raises(ValueError, match=message):
        pm.plot_series(fit, **options)
    assert not plt.get_fignums()
