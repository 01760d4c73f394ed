import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

import ppl as pm
from tests.plots.drawn import distance, footnote, labelled, texts


def quantiles_of(exact, count=20_000):
    return exact.ppf((np.arange(count) + 0.5) / count)


def test_curve_interval_and_probabilities_of_a_normal():
    exact = stats.norm(1, 2)
    ax = pm.plot_posterior(quantiles_of(exact), ref_val=0, rope=(-1, 3), hdi_prob=0.9)
    assert distance(ax.lines[0], exact) < 0.01
    (bar,) = labelled(ax, "_hdi")
    np.testing.assert_allclose(bar.get_xdata(), exact.interval(0.9), atol=0.01)
    expected = {
        "mean = 1.00",
        "30.9% < 0 < 69.1%",
        "68.3% in ROPE [-1, 3]",
        "90% HDI",
        "-2.29",
        "4.29",
    }
    assert set(texts(ax)) == expected


@pytest.mark.parametrize(
    ("estimate", "text"), [("mean", "mean = 4"), ("median", "median = 3.7"), ("mode", "mode = 3")]
)
def test_point_estimates_of_a_gamma(estimate, text):
    ax = pm.plot_posterior(quantiles_of(stats.gamma(4)), point_estimate=estimate, round_to=2)
    assert text in texts(ax)


def test_digits_follow_the_spread():
    ax = pm.plot_posterior(quantiles_of(stats.norm(1234.5, 0.001)))
    assert {"1234.49812", "1234.50188", "mean = 1234.50000"} <= set(texts(ax))


@pytest.mark.parametrize("dtype", [int, float, np.uint8])
def test_whole_numbers_get_a_bar_each(dtype):
    draws = np.repeat([1, 2, 4], [20, 50, 30]).astype(dtype)
    ax = pm.plot_posterior(draws, point_estimate="mode", ref_val=2)
    bars = [(bar.get_center()[0], bar.get_height()) for bar in ax.patches]
    np.testing.assert_allclose(bars, [(1, 0.2), (2, 0.5), (3, 0), (4, 0.3)])
    assert {"mode = 2", "70.0% ≤ 2 < 30.0%"} <= set(texts(ax))


def test_bins_imply_a_histogram_and_other_keywords_reach_it(rng):
    draws = rng.normal(size=500)
    ax = pm.plot_posterior(draws, bins=12, color="red", alpha=1)
    heights = [bar.get_height() for bar in ax.patches]
    np.testing.assert_allclose(heights, np.histogram(draws, 12, density=True)[0])
    assert ax.patches[0].get_facecolor() == (1, 0, 0, 1)


def test_two_modes_get_two_intervals(rng):
    ax = pm.plot_posterior(rng.normal(rng.choice([-8, 8], 8000)), multimodal=True)
    ends = [bar.get_xdata() for bar in labelled(ax, "_hdi")]
    np.testing.assert_allclose(ends, [[-9.9, -6.1], [6.1, 9.9]], atol=0.8)


@pytest.mark.parametrize(
    ("ref_val", "expected"),
    [
        ([1, 2, 3], [[1], [2], [3]]),
        ({"theta": [1, 2, 3]}, [[1], [2], [3]]),
        ({"theta[C]": 4}, [[], [], [4]]),
        ({"theta": [{"school": "B", "ref_val": 9}]}, [[], [9], []]),
    ],
)
def test_reference_values_by_panel(trace, ref_val, expected):
    axes = pm.plot_posterior(trace, "theta", ref_val=ref_val, hdi_prob="hide")
    assert [[line.get_xdata()[0] for line in ax.lines[1:]] for ax in axes] == expected


def test_a_long_vector_does_not_crowd_out_a_scalar(rng):
    data = {"z": rng.normal(size=(1, 50, 3000)), "s": rng.normal(size=(1, 50))}
    axes = pm.plot_posterior(data, max_panels=3)
    assert [ax.get_title() for ax in axes] == ["z[0]", "z[1]", "s"]
    assert "3 of 3,001 parameters; left out: z after z[1]" in footnote(axes[0])


def test_far_tails_are_left_out_of_the_curve_but_not_of_the_mean(rng):
    ax = pm.plot_posterior(np.r_[rng.normal(size=999), 1e6], round_to=3)
    assert ax.get_xlim()[1] < 5 and "mean = 1000" in texts(ax)
    assert "leaves out 1 far values" in footnote(ax)


@pytest.mark.parametrize(
    "bad",
    [{"rope": (1, 0)}, {"rope": 1}, {"ref_val": [1, 2]}, {"point_estimate": "max"}, {"kind": "x"}],
)
def test_a_bad_keyword_is_named_and_leaves_no_figure(trace, bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        pm.plot_posterior(trace, "mu", **bad)
    assert not plt.get_fignums()


@pytest.mark.parametrize("form", ["by name", "alone", "by element"])
def test_labelled_reference_values_are_matched_by_label(rng, form):
    import pandas as pd

    draws = rng.normal([1, 2, 3], 1, (1, 200, 3))
    trace = pm.Trace({"v": draws}, dims={"v": "k"}, coords={"k": list("abc")})
    truth = pd.Series([3.0, 1.0, 2.0], list("cab"))
    given = {"by name": {"v": truth}, "alone": truth, "by element": truth.rename("v[{}]".format)}
    for value, ax in enumerate(np.ravel(pm.plot_posterior(trace, ref_val=given[form]))[:3], 1):
        assert any(f"< {value} <" in text.get_text() for text in ax.texts)
    rows = pm.plot_trace(trace, compact=False, lines={"v": truth})
    for value, (left, _) in enumerate(rows, 1):
        assert [value, value] in [list(line.get_xdata()) for line in left.lines]
