"""The keywords that many plots share, explained once and added to each one's docstring."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

MEANINGS = {
    "data": "a trace, an InferenceData or a DataTree, a dict of arrays or an array.",
    "var_names": 'the variables to show. A name that starts with "~" is left out.',
    "filter_vars": '"like" or "regex", to read `var_names` as parts of names or as patterns.',
    "coords": "a dict from dimensions to the labels to show.",
    "group": 'the group of `data` to read, such as "posterior" or "prior".',
    "transform": "a function that is applied to the draws first.",
    "hdi_prob": "the probability of an interval; by default `pm.stats.defaults.hdi_prob`.",
    "point_estimate": '"mean", "median", "mode" or None.',
    "bw": "the standard deviation of a density's kernel, or a rule for it.",
    "cumulative": "whether to draw the distribution function.",
    "rug": "whether to mark the values along the axis.",
    "rotated": "whether the values go up the vertical axis.",
    "label": "its entry in the legend.",
    "legend": "whether to draw a legend.",
    "colors": 'a colour, a list of them, or "cycle" for those of your style.',
    "plot_kwargs": "matplotlib's keywords for the lines.",
    "fill_kwargs": "matplotlib's keywords for the shaded areas.",
    "rug_kwargs": "matplotlib's keywords for the rug.",
    "max_panels": "the most panels to draw. A note names what is left out.",
    "max_rows": "the most rows to draw. A note names what is left out.",
    "max_variables": "the most parameters to draw. A note names what is left out.",
    "grid": "the numbers of rows and columns of the panels.",
    "figsize": "the width and height of a new figure, in inches.",
    "textsize": "the size of the text, in points.",
    "ax": "the matplotlib axes to draw on.",
}


def explain_keywords(plot: F) -> F:
    """List, before the example, the shared keywords that its own text does not mention."""
    text, mark, example = inspect.cleandoc(plot.__doc__ or "").partition(">>>")
    lines = [
        f"{name} : {MEANINGS[name]}\n"
        for name in inspect.signature(plot).parameters
        if name in MEANINGS and f"`{name}`" not in text
    ]
    plot.__doc__ = "".join([text, "Parameters\n----------\n", *lines, "\n", mark, example])
    return plot
