import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ppl as pm
from tests.plots.drawn import distance, height_at, legend_texts


def test_densities_add_to_the_current_axes_which_grow_to_hold_them(rng):
    first = pm.kdeplot(rng.normal(0, 5, 5000), label="wide")
    second = pm.plot_kde(rng.normal(0, 1, 5000), label="_narrow", plot_kwargs={"lw": 4})
    assert first is second is plt.gca() and legend_texts(first) == ["wide", "_narrow"]
    assert distance(first.lines[1], stats.norm()) < 0.04 and first.lines[1].get_linewidth() == 4
    assert first.get_ylim()[0] == 0 and first.get_ylim()[1] > 0.38


def test_cumulative_and_rug(rng):
    values = rng.normal(size=300)
    steps, rug = pm.plot_kde(values, cumulative=True, rug=True).lines
    x, y = steps.get_data()
    np.testing.assert_allclose(y[1:], stats.ecdf(values).cdf.evaluate(x[1:]))
    np.testing.assert_array_equal(rug.get_xdata(), values)


def test_quantiles_split_the_area(rng):
    values = rng.normal(size=300)
    areas = pm.plot_kde(values, quantiles=[0.25, 0.75]).collections
    starts = [area.get_paths()[0].vertices[:, 0].min() for area in areas]
    np.testing.assert_allclose(starts, np.quantile(values, [0, 0.25, 0.75]))


@pytest.mark.parametrize("probability", [0.5, 0.9])
def test_a_contour_is_the_ellipse_that_holds_its_probability(rng, probability):
    x, y = rng.normal([10, 0], [1, 3], (50_000, 2)).T
    contours = pm.plot_kde(x, y, hdi_probs=[probability]).collections[-1]
    points = (contours.get_paths()[0].vertices - [10, 0]) / [1, 3]
    radii, exact = np.hypot(*points.T), stats.chi(2).ppf(probability)
    np.testing.assert_allclose(radii, exact, rtol=0.1)
    assert radii.mean() == pytest.approx(exact, rel=0.03)


def test_gaps_in_any_container_give_the_curve_of_the_rest(rng, caplog):
    values = rng.normal(size=50)
    gappy = np.r_[values, np.nan]
    clean = pm.plot_kde(values).lines[-1].get_data()
    for held in list(gappy), pd.Series(gappy, dtype="Float64"), np.ma.masked_invalid(gappy):
        np.testing.assert_array_equal(pm.plot_kde(held).lines[-1].get_data(), clean)
    assert "left out 1 of 51" in caplog.text


def test_bad_values_are_named():
    with pytest.raises(ValueError, match="no finite"):
        pm.plot_kde([np.nan])
    with pytest.raises(ValueError, match="values2 has 3"):
        pm.plot_kde([1, 2], [1, 2, 3])
    with pytest.raises(TypeError, match="'values' must be real numbers"):
        pm.plot_dist(["a", "b"])


@pytest.mark.parametrize(("cumulative", "heights"), [(False, [0.25, 0.75]), (True, [0.25, 1])])
def test_dist_of_booleans_is_a_histogram(cumulative, heights):
    ax = pm.plot_dist([True, True, False, True], cumulative=cumulative, label="z")
    np.testing.assert_allclose([bar.get_height() for bar in ax.patches], heights)
    assert legend_texts(ax) == ["z"]


def test_dist_of_real_numbers_is_a_density(rng):
    (line,) = pm.plot_dist(rng.normal(size=5000), color="red").lines
    assert distance(line, stats.norm()) < 0.04 and line.get_color() == "red"


def test_density_overlays_models_cut_to_their_intervals(rng):
    models = [{"a": rng.normal(mean, 1, 20_000)} for mean in (0, 3)]
    ((ax,),) = pm.plot_density(models, data_labels=["p", "q"], hdi_prob=0.8, point_estimate=None)
    assert legend_texts(ax) == ["p", "q"]
    for line, exact in zip(ax.lines, [stats.norm(0), stats.norm(3)], strict=True):
        np.testing.assert_allclose(line.get_xdata()[[0, -1]], exact.interval(0.8), atol=0.1)
        assert height_at(line, exact.mean()) == pytest.approx(0.399, abs=0.02)
