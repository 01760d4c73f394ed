"""Reading and checking the arguments of a linear model."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ppl import math as pmath
from ppl.common.rows import along_rows, row_index
from ppl.distributions import Distribution
from ppl.glm.defaults import present
from ppl.glm.design import Design, check_finite
from ppl.glm.effects import GroupEffects
from ppl.glm.families import Family
from ppl.glm.table import first_index
from ppl.graph import Expr, constant_value
from ppl.model.declare import read_expression


def check_priors(
    priors: Mapping[str, Any], vars: Mapping[str, Any], names: list[str], groups: list[GroupEffects]
) -> None:
    names = [*names, *(name for group in groups for name in group.hyperparameters)]
    shared = ["Regressor", "Group"] if groups else ["Regressor"]
    for key in [*vars, *(key for key in priors if key not in shared)]:
        if key not in names:
            raise ValueError(
                f"There is no coefficient {key!r}, only: {', '.join(names)}. "
                "Priors of the likelihood's own parameters go to its family."
            )
    for group in groups:
        group.check({**priors, **vars})


def rows_of(x: Any) -> Any:
    if isinstance(x, Design):
        return None
    return first_index(x.values()) if isinstance(x, Mapping) else row_index(x)


def is_numeric(y: Any) -> bool:
    try:
        read_expression("y", y)
    except (TypeError, ValueError):
        return False
    return True


def read_columns(x: Any, labels: Sequence[str] | None, rows: Any) -> tuple[Expr, list[str]]:
    if isinstance(x, Mapping):
        labels = list(x) if labels is None else labels
        named = {f"The column {key!r}": value for key, value in x.items()}
        columns = [read_expression(k, along_rows(k, v, rows, "x")) for k, v in named.items()]
        design = pmath.stack(columns, axis=1)
    else:
        if labels is None and len(getattr(x, "columns", ())):
            labels = list(x.columns)
        elif labels is None and hasattr(x, "index") and getattr(x, "name", None):
            labels = [x.name]
        design = read_expression("x", x)
    design = pmath.floatX(design[:, None] if design.ndim == 1 else design)
    if design.ndim != 2:
        raise ValueError(f"x must have a row for each observation, but has shape {design.shape}.")
    count = design.shape[1]
    names = [f"x{i}" for i in range(count)] if labels is None else list(map(str, labels))
    if len(names) != count:
        raise ValueError(f"There are {len(names)} labels for {count} columns of x.")
    if (known := constant_value(design)) is not None:
        for label, column in zip(names, known.T, strict=True):
            check_finite(f"The column {label!r}", column)
    return design, names


def with_values(family: Family, read: Callable[[str, Any], Any]) -> Family:
    """A copy whose parameters, but for distributions, have passed through `read`."""
    other = copy.copy(family)
    other.priors = {
        key: value if isinstance(value, Distribution) else read(f"The family's {key}", value)
        for key, value in family.priors.items()
    }
    return other


def check_bounds_the_intercept(family: Family, y: Expr) -> None:
    """Under a flat prior, counts that are all at one end leave the intercept no posterior."""
    counts, trials = constant_value(y), family.priors.get("n")
    if counts is None or not getattr(family.likelihood, "discrete", False):
        return
    ends: list[Any] = [0]
    if trials is not None and not isinstance(trials, Distribution):
        ends.append(present(read_expression("n", trials)))
    for end in ends:
        if np.shape(end) in ((), counts.shape) and np.all((counts == end) | np.isnan(counts)):
            raise ValueError(
                f"The response is {'0' if end is ends[0] else 'a success'} in every row, so the "
                "data do not bound the intercept. Give it a prior, such as "
                "priors={'Intercept': pm.Normal.dist(0, 2.5)}."
            )
