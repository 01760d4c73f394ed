import numpy as np
import pytest
from scipy import stats

import ppl as pm
from tests.plots.drawn import footnote, legend_texts


def rows(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_intervals_quartiles_and_medians(trace):
    (ax,) = pm.forestplot(trace, var_names="theta", combined=True, hdi_prob=0.8)
    assert rows(ax) == ["theta[A]", "theta[B]", "theta[C]"] and ax.yaxis_inverted()
    thin, thick, medians = ax.collections
    for lines, mass in (thin, 0.8), (thick, 0.5):
        ends = np.array(lines.get_segments())
        exact = np.transpose(stats.norm([-5, 0, 5]).interval(mass))
        np.testing.assert_allclose(ends[..., 0], exact, atol=0.12)
        np.testing.assert_allclose(ends[:, 0, 1], [0, 1, 2])
    np.testing.assert_allclose(medians.get_offsets()[:, 0], np.median(trace["theta"], axis=0))


def test_a_stray_chain_shows_in_its_line_and_in_r_hat(rng):
    draws = rng.normal([[0], [0], [9]], 1, (3, 1000))
    main, ess, r_hat = pm.plot_forest({"a": draws}, ess=True, r_hat=True)
    np.testing.assert_allclose(main.collections[2].get_offsets()[:, 0], [0, 0, 9], atol=0.15)
    assert ess.collections[0].get_offsets()[0, 0] < 20
    assert r_hat.collections[0].get_offsets()[0, 0] > 1.5


def test_models_are_matched_by_name_and_may_lack_a_variable(rng):
    first = {"a": rng.normal(1, 0.01, 99), "b": rng.normal(2, 0.01, 99)}
    second = {"c": rng.normal(3, 0.01, 99), "a": rng.normal(4, 0.01, 99)}
    (ax,) = pm.plot_forest([first, second], model_names=["one", "two"], var_names=["a", "c"])
    assert rows(ax) == ["a", "c"] and legend_texts(ax) == ["one", "two"]
    np.testing.assert_array_equal(ax.collections[2].get_offsets().round(), [[1, 0], [4, 0], [3, 1]])
    with pytest.raises(ValueError, match="'d'"):
        pm.plot_forest([first, second], var_names=["d"])


def test_ridges_peak_at_the_modes(trace):
    (ax,) = pm.plot_forest(trace, "ridgeplot", var_names="theta", combined=True)
    peaks = [line.get_xdata()[line.get_ydata().argmin()] for line in ax.lines]
    np.testing.assert_allclose(peaks, [-5, 0, 5], atol=0.35)


def test_thousands_of_parameters_are_cut(rng):
    (ax,) = pm.plot_forest({"z": rng.normal(size=(1, 20, 3000))})
    assert len(rows(ax)) == 100 and "100 of 3,000" in footnote(ax)
