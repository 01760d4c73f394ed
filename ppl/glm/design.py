"""A formula and a table as a response and a design matrix."""

from __future__ import annotations

import logging
import sys
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl.extras import import_extra

log = logging.getLogger("ppl")


@dataclass(frozen=True)
class Design:
    """`x` and `y` hold the `rows` of the table that have no gap, out of `length`."""

    x: np.ndarray
    y: np.ndarray | None
    labels: list[str]
    rows: np.ndarray
    length: int

    def complete(self, value: Any) -> Any:
        """A value that is given for each row of the table, for the rows that are kept."""
        if len(self.rows) == self.length or np.shape(value) != (self.length,):
            return value
        return (value if hasattr(value, "op") else np.asarray(value))[self.rows]


def namespace_of_caller(depth: int) -> Mapping[str, Any]:
    """The names that are visible `depth` frames above the function that calls this one."""
    frame = sys._getframe(depth + 2)
    return ChainMap(frame.f_locals, frame.f_globals)


def read_design(formula: str, data: Any, namespace: Mapping[str, Any]) -> Design:
    import pandas as pd

    formulaic = import_extra("formulaic", "A formula")
    table = pd.DataFrame(data).reset_index(drop=True)
    # None does not make numbers labels.
    for name in table.columns[table.dtypes == np.dtype(object)]:
        if pd.api.types.infer_dtype(table[name]) in ("integer", "floating", "mixed-integer-float"):
            table[name] = pd.to_numeric(table[name])
    try:
        matrices = formulaic.model_matrix(formula, table, context=namespace)
    except formulaic.errors.FormulaicError as error:
        columns = ", ".join(map(str, table.columns))
        raise ValueError(f"{formula!r} does not work on the columns {columns}: {error}") from error
    if isinstance(matrices, formulaic.ModelMatrix):
        left, right = None, matrices
    else:
        left, right = matrices.lhs, matrices.rhs
    if not isinstance(right, formulaic.ModelMatrix):
        raise ValueError(f"{formula!r} has a `|`. Write group effects with pm.Normal instead.")
    if not len(right):
        raise ValueError(f"The data have no complete row for {formula!r}.")
    if dropped := len(table) - len(right):
        log.warning("%d of %d rows have a missing value and are left out.", dropped, len(table))
    # PyMC3 named the coefficient of a column of truth values as that of a category.
    flags = {name for name in table if pd.api.types.is_bool_dtype(table[name])}
    labels = [
        ":".join(f"{part}[T.True]" if part in flags else part for part in label.split(":"))
        for label in right.columns
    ]
    y = None if left is None else _response(formula, left)
    return Design(right.to_numpy(float), y, labels, right.index.to_numpy(), len(table))


def _response(formula: str, left: Any) -> np.ndarray:
    """The one column, or for two categories whether a row has the second."""
    if left.shape[1] > 2 or len(left.model_spec.terms) != 1:
        raise ValueError(
            f"The response of {formula!r} must be one column of numbers or of two categories, but "
            f"it has the columns {', '.join(left.columns)}. For successes out of several trials, "
            "use pm.glm.families.Binomial(priors={'n': trials})."
        )
    return left.to_numpy(float)[:, -1]
