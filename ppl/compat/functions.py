"""Small functions of PyMC3 that ppl's own interface does without."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.model import Model, modelcontext
from ppl.trace import select
from ppl.trace.draws import is_hidden

__all__ = ["is_transformed_name"]

is_transformed_name = is_hidden


def trace_cov(trace: Any, vars: Any = None, model: Model | None = None) -> np.ndarray:
    """The covariance of the draws of `vars`; by default of the free variables, unconstrained."""
    if vars is None:
        vars = modelcontext(model or getattr(trace, "model", None)).free_RVs
    columns = [x.columns().reshape(-1, x.size) for x in select(trace, vars).values()]
    return np.cov(np.hstack(columns), rowvar=False)
