"""Small functions of PyMC3 that ppl's own interface does without."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ppl.model import Model, modelcontext
from ppl.trace import select
from ppl.trace.draws import is_hidden, name_of
from ppl.trace.selection import as_numbers, is_bare_array

__all__ = ["is_transformed_name"]

is_transformed_name = is_hidden


def Point(*args: Any, model: Model | None = None, **values: Any) -> dict[str, np.ndarray]:
    """A dict of arrays, from what `dict` takes, with only the names that the model has."""
    model = modelcontext(model)
    point = {name_of(key): value for key, value in dict(*args, **values).items()}
    return {name: np.array(value) for name, value in point.items() if name in model}


def trace_cov(trace: Any, vars: Any = None, model: Model | None = None) -> np.ndarray:
    """The covariance of the draws of `vars`; by default of the free variables, unconstrained."""
    if vars is None:
        vars = modelcontext(model or getattr(trace, "model", None)).free_RVs
    columns = [x.columns().reshape(-1, x.size) for x in select(trace, vars).values()]
    return np.cov(np.hstack(columns), rowvar=False)


def quantiles(x: Any, qlist: Sequence[float] = (2.5, 25, 50, 75, 97.5)) -> dict[Any, Any]:
    """A dict from each percentage to that quantile along the first axis.

    For a trace it gives `{chain: {name: that dict}}`.
    """
    if is_bare_array(x):
        return dict(zip(qlist, np.percentile(as_numbers("x", x), qlist, axis=0), strict=True))
    variables = select(x)
    return {
        chain: {name: quantiles(draws.values[row], qlist) for name, draws in variables.items()}
        for row, chain in enumerate(x.chains)
    }
