import numpy as np
import pytest
from scipy import stats

import ppl as pm
from tests.plots.drawn import distance, footnote, labelled


def test_each_panel_holds_the_pair_that_its_labels_name(rng):
    data = {name: rng.normal(size=200) for name in "abc"}
    axes = pm.pairplot(data)
    assert axes.shape == (2, 2) and not axes[0, 1].axison
    for row, column in (0, 0), (1, 0), (1, 1):
        x, y = axes[-1, column].get_xlabel(), axes[row, 0].get_ylabel()
        assert (x, y) == ("ab"[column], "bc"[row])
        np.testing.assert_array_equal(axes[row, column].lines[0].get_data(), [data[x], data[y]])


def test_thinning_keeps_the_extremes_and_every_divergence(trace):
    ax = pm.plot_pair(trace, var_names=["mu", "tau"], divergences=True)
    x, y = ax.lines[0].get_data()
    assert len(x) < 5010 and (x.min(), y.max()) == (trace["mu"].min(), trace["tau"].max())
    assert "5,000 of 6,000 draws" in footnote(ax)
    expected = [trace[name][trace["diverging"]] for name in ("mu", "tau")]
    np.testing.assert_array_equal(labelled(ax, "divergence")[0].get_data(), expected)


def test_hexagons_count_every_draw(trace):
    ax = pm.plot_pair(trace, var_names=["mu", "tau"], kind="hexbin")
    assert ax.collections[0].get_array().sum() == 6000


def test_marginals_and_marks(trace):
    marks = {"point_estimate": "mean", "reference_values": {"theta": [1, 2, 3]}}
    axes = pm.plot_pair(trace, var_names="theta", marginals=True, **marks)
    for ax, mean in zip(axes.diagonal(), [-5, 0, 5], strict=True):
        assert distance(ax.lines[0], stats.norm(mean)) < 0.04
    estimate, reference = (line.get_xydata()[0] for line in axes[2, 0].lines[1:])
    np.testing.assert_allclose([estimate, reference], [[-5, 5], [1, 3]], atol=0.05)


def test_joint_has_a_marginal_on_each_side(trace):
    joint, top, right = pm.plot_joint(trace, var_names=["mu", "tau"], kind="kde", fill_last=True)
    assert (joint.get_xlabel(), joint.get_ylabel()) == ("mu", "tau")
    assert distance(top.lines[0], stats.norm(1, 2)) < 0.04
    density, tau = right.lines[0].get_data()
    assert np.interp(2, tau, density) == pytest.approx(stats.expon(scale=2).pdf(2), rel=0.1)
    with pytest.raises(ValueError, match="two parameters but got 6"):
        pm.plot_joint(trace)


@pytest.mark.parametrize(
    ("method", "rescale"),
    [
        (None, lambda x: x),
        ("normal", stats.zscore),
        ("rank", stats.rankdata),
        ("minmax", lambda x: (x - x.min()) / np.ptp(x)),
    ],
)
def test_parallel_lines_of_the_divergent_draws(trace, method, rescale):
    ax = pm.plot_parallel(trace, ["mu", "k"], norm_method=method)
    expected = [rescale(trace[name])[trace["diverging"]] for name in ("mu", "k")]
    np.testing.assert_allclose(np.array(ax.collections[1].get_segments())[..., 1].T, expected)
