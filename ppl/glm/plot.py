"""Regression lines from the posterior."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.cbook import normalize_kwargs
from matplotlib.lines import Line2D

from ppl.common.arguments import whole_number
from ppl.trace import select


def plot_posterior_predictive_glm(
    trace: Any,
    eval: Any = None,
    lm: Callable[[Any, Any], Any] | None = None,
    samples: int = 30,
    ax: Any = None,
    **style: Any,
) -> Any:
    """Draw the curve `lm(eval, point)` for `samples` draws spread over all chains.

    By default `eval` runs from 0 to 1 and the curve is `Intercept + x * eval`. `style` goes to
    matplotlib's `plot`; a label is given to the first curve only.

    >>> pm.plot_posterior_predictive_glm(trace, eval=np.linspace(0, 10), label="posterior")
    """
    import matplotlib.pyplot as plt

    x = np.linspace(0, 1, 100) if eval is None else np.asarray(eval)
    arrays = {name: x.values for name, x in select(trace, include_transformed=True).items()}
    if lm is None and not {"Intercept", "x"} <= set(arrays):
        raise ValueError(
            "The default line needs the variables 'Intercept' and 'x', but the trace has "
            f"{', '.join(arrays)}. Pass lm=lambda x, point: ... ."
        )
    chains, draws = next(iter(arrays.values())).shape[:2]
    count = min(whole_number("samples", samples, least=1), chains * draws)
    style = {"linewidth": 0.2, "color": "k", **normalize_kwargs(style, Line2D)}
    ax = plt.gca() if ax is None else ax
    for index in np.linspace(0, chains * draws - 1, count).astype(int):
        point = {name: array[divmod(index, draws)] for name, array in arrays.items()}
        ax.plot(x, point["Intercept"] + point["x"] * x if lm is None else lm(x, point), **style)
        style.pop("label", None)
    ax.set_title("Posterior predictive")
    return ax


plot_posterior_predictive = plot_posterior_predictive_glm
