import logging

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

import ppl as pm
from tests.plots.drawn import distance, footnote, height_at, labelled, legend_texts, unlabelled


def test_a_row_for_each_variable_and_a_colour_for_each_chain(trace):
    axes = pm.traceplot(trace)
    assert [[ax.get_title() for ax in row] for row in axes] == [
        [name, name] for name in ("mu", "tau", "theta", "k")
    ]
    densities, chains = map(unlabelled, axes[0])
    assert [line.get_color() for line in densities] == ["C0", "C1", "C2"]
    assert [line.get_color() for line in chains] == ["C0", "C1", "C2"]
    assert max(distance(line, stats.norm(1, 2)) for line in densities) < 0.05
    np.testing.assert_array_equal([line.get_ydata() for line in chains], trace.array("mu"))
    assert min(line.get_xdata().min() for line in unlabelled(axes[1, 0])) > 0
    assert footnote(axes[0, 0]) == ""


def test_a_vector_shares_a_row_or_has_one_for_each_element(trace):
    ((left, right),) = pm.plot_trace(trace, "theta", combined=True, legend=True)
    for line, mean in zip(unlabelled(left), [-5, 0, 5], strict=True):
        assert distance(line, stats.norm(mean)) < 0.04
    assert legend_texts(right) == ["theta[A]", "theta[B]", "theta[C]"]
    axes = pm.plot_trace(trace, "theta", compact=False, coords={"school": ["C", "A"]})
    assert [ax.get_title() for ax in axes[:, 0]] == ["theta[C]", "theta[A]"]


def test_a_discrete_variable_shows_probabilities(trace):
    (line,) = unlabelled(pm.plot_trace(trace, "k", combined=True)[0, 0])
    np.testing.assert_allclose(height_at(line, range(8)), stats.poisson(3).pmf(range(8)), atol=0.02)


def test_divergences_are_marked_at_their_draws_and_values(trace):
    ((left, right),) = pm.plot_trace(trace, "mu")
    np.testing.assert_array_equal(labelled(right, "divergence")[0].get_xdata(), [5, 7, 900])
    values = trace.array("mu")[[0, 2, 2], [5, 7, 900]]
    np.testing.assert_array_equal(labelled(left, "divergence")[0].get_xdata(), values)
    one_chain = pm.plot_trace(trace, "mu", coords={"chain": [2]})[0, 1]
    np.testing.assert_array_equal(labelled(one_chain, "divergence")[0].get_xdata(), [7, 900])
    assert not labelled(pm.plot_trace(trace, "mu", divergences=None)[0, 1], "divergence")


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ({"theta": [1, 2, 3]}, [[1], [2], [3]]),
        ({"theta": 7}, [[7], [7], [7]]),
        ([("theta", {"school": "B"}, [4, 5])], [[], [4, 5], []]),
    ],
)
def test_lines_land_on_their_elements(trace, lines, expected):
    axes = pm.plot_trace(trace, "theta", compact=False, lines=lines)
    for (left, right), values in zip(axes, expected, strict=True):
        assert [line.get_xdata()[0] for line in unlabelled(left)[3:]] == values
        assert [line.get_ydata()[0] for line in unlabelled(right)[3:]] == values


def test_a_line_for_an_unknown_variable_is_reported(trace, caplog):
    pm.plot_trace(trace, "mu", lines={"nu": 0})
    assert "'nu'" in caplog.text


def test_priors_from_ppl_scipy_and_draws_agree(trace, rng):
    exact = stats.norm(0, 5)
    for prior in pm.Normal.dist(0, 5), exact, exact.rvs(50_000, random_state=rng):
        (line,) = labelled(pm.plot_trace(trace, "mu", priors=[prior])[0, 0], "prior")
        np.testing.assert_allclose(line.get_ydata(), exact.pdf(line.get_xdata()), atol=0.003)


def test_priors_of_vectors_and_whole_numbers(trace):
    priors = {"theta": pm.Normal.dist([-1, 0, 1], 4), "k": pm.Poisson.dist(5)}
    vector, whole = pm.plot_trace(trace, ["theta", "k"], priors=priors)[:, 0]
    peaks = [line.get_xdata()[line.get_ydata().argmax()] for line in labelled(vector, "prior")]
    np.testing.assert_allclose(sorted(peaks), [-1, 0, 1], atol=0.05)
    x, y = labelled(whole, "prior")[0].get_data()
    np.testing.assert_allclose(y, stats.poisson(5).pmf(x))


def test_long_chains_are_thinned_but_keep_their_extremes(rng, caplog):
    caplog.set_level(logging.INFO, "ppl")
    draws = rng.normal(size=(4, 100_000))
    right = pm.plot_trace({"x": draws})[0, 1]
    for line, chain in zip(right.lines, draws, strict=True):
        x, y = line.get_data()
        assert len(x) < 5000
        np.testing.assert_array_equal(y, chain[x])
        assert (y.min(), y.max()) == (chain.min(), chain.max())
    assert "every 50 draws" in footnote(right) and "every 50 draws" in caplog.text


def test_a_long_vector_is_cut_and_says_so(rng, caplog):
    data = {"z": rng.normal(size=(1, 50, 3000)), "s": rng.normal(size=(1, 50))}
    axes = pm.plot_trace(data)
    assert [len(ax.lines) for ax in axes[:, 1]] == [20, 1]
    assert axes[0, 0].get_title() == "z (first 20 of 3,000)"
    assert "20 of 3,000 elements of z" in footnote(axes[0, 0])
    assert "max_elements" in caplog.text


def test_given_axes_are_used_and_must_suffice(trace):
    _, axes = plt.subplots(2, 2)
    assert pm.plot_trace(trace, ["mu", "tau"], axes=axes) is axes
    assert axes[1, 1].get_title() == "tau" and len(plt.get_fignums()) == 1
    with pytest.raises(ValueError, match="needs 8 axes but was given 4"):
        pm.plot_trace(trace, ax=axes)


def test_a_plain_number_marks_a_scalar(rng):
    left, _ = pm.plot_trace({"x": rng.normal(size=50)}, lines={"x": 2})[0]
    assert [2, 2] in [list(line.get_xdata()) for line in left.lines]


@pytest.mark.parametrize(
    ("plot", "keyword"), [(pm.plot_trace, "lines"), (pm.plot_posterior, "ref_val")]
)
def test_marks_for_variables_that_are_not_plotted_warn_only_if_misspelt(
    plot, keyword, trace, caplog
):
    plot(trace, "mu", **{keyword: {"mu": 1, "tau": 1, "tua": 1}})
    assert "'tua'" in caplog.text and "'tau'" not in caplog.text
