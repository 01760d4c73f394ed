"""What all plots of named draws promise."""

from functools import partial

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.text import Text

import ppl as pm

PLOTS = {
    "trace": partial(pm.plot_trace, legend=True, rug=True),
    "trace ranks": partial(pm.plot_trace, kind="rank_vlines"),
    "posterior": partial(pm.plot_posterior, point_estimate="mode", ref_val=0),
    "forest": partial(pm.plot_forest, r_hat=True, ess=True),
    "ridge": partial(pm.plot_forest, kind="ridgeplot"),
    "autocorr": partial(pm.plot_autocorr, combined=True),
    "rank": pm.plot_rank,
    "density": pm.plot_density,
    "pair": partial(pm.plot_pair, kind=["scatter", "kde", "hexbin"], marginals=True),
    "parallel": partial(pm.plot_parallel, norm_method="normal"),
}
pytestmark = pytest.mark.filterwarnings("error")
every_plot = pytest.mark.parametrize("plot", PLOTS.values(), ids=PLOTS)


def shown_texts(figure):
    return [text for text in figure.findobj(Text) if text.get_visible() and text.get_text()]


@every_plot
def test_names_stay_as_written_and_the_style_is_respected(plot, rng):
    # As mathtext, the first would fail to draw.
    names = [r"$\nosuch_$", "_cost"]
    with plt.style.context("dark_background"):
        before = dict(mpl.rcParams)
        plot({name: rng.normal(size=(2, 30)) for name in names})
        assert dict(mpl.rcParams) == before
        figure = plt.gcf()
        figure.draw_without_rendering()
    for name in names:
        holders = [text for text in shown_texts(figure) if name in text.get_text()]
        assert holders and not ("$" in name and any(text.get_parse_math() for text in holders))
        assert all(mpl.colors.same_color(text.get_color(), "white") for text in holders)
    assert not any(
        mpl.colors.same_color(line.get_color(), "black") for ax in figure.axes for line in ax.lines
    )


@every_plot
@pytest.mark.parametrize("draws", [1, 40])
def test_constant_discrete_and_missing_draws(plot, rng, draws):
    gappy = rng.normal(size=(2, draws))
    gappy[0, 0] = np.inf
    awkward = {
        "constant": np.full((2, draws), 0.3),
        "binary": rng.random((2, draws)) < 0.5,
        "gappy": gappy,
        "void": np.full((2, draws), np.nan),
    }
    plot(awkward)
    figure = plt.gcf()
    assert all(np.isfinite([ax.get_xlim(), ax.get_ylim()]).all() for ax in figure.axes)
    said = " ".join(" ".join(text.get_text() for text in shown_texts(figure)).split())
    assert "NaN or infinite" in said and all(name in said for name in awkward)


@every_plot
def test_an_unknown_name_is_refused_before_a_figure_is_made(plot, trace):
    with pytest.raises(ValueError, match="nope"):
        plot(trace, var_names=["nope"])
    assert not plt.get_fignums()


@every_plot
def test_the_user_can_still_relabel_with_a_formula(plot, trace):
    plot(trace, var_names=["mu", "tau"])
    for ax in plt.gcf().axes:
        labels = [ax.set_title(r"$\mu$"), ax.set_xlabel(r"$\mu$"), *ax.get_yticklabels()]
        assert all(label.get_parse_math() for label in labels)


def test_legends_keep_a_leading_underscore(rng):
    data = {"_v": rng.normal(size=(1, 9, 2))}
    legends = [
        pm.plot_trace(data, legend=True)[0, 1].get_legend(),
        pm.plot_forest([data, data], model_names=["_a", "$b$"])[0].get_legend(),
    ]
    entries = [text for legend in legends for text in legend.get_texts()]
    assert [text.get_text() for text in entries] == ["_v[0]", "_v[1]", "_a", "$b$"]
    assert not any(text.get_parse_math() for text in entries)


def test_on_a_users_axes_the_note_stays_with_them(rng):
    figure, (ax, other) = plt.subplots(1, 2)
    assert pm.plot_posterior(np.r_[rng.normal(size=9), np.nan], ax=ax, textsize=7) is ax
    assert any("left out 1" in text.get_text() for text in ax.texts)
    assert ax.title.get_fontsize() == 7
    assert not figure.texts and not other.has_data() and figure.get_layout_engine() is None


def test_every_plot_is_in_both_namespaces():
    assert all(getattr(pm, name) is getattr(pm.plots, name) for name in pm.plots.__all__)
