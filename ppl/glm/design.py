"""A formula and a table as a response and a design matrix."""

from __future__ import annotations

import logging
import re
import sys
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl.common.extras import import_extra
from ppl.common.rows import along_rows
from ppl.glm.table import as_column, in_days, plain, read_table

log = logging.getLogger("ppl")

# A column in a term: `in backticks`, Q("quoted"), or a name that is no function, attribute or text.
_NAME = re.compile(
    r"""`([^`]+)`|\bQ\(['"](.+?)['"]\)|'[^']*'|"[^"]*"|(?<![\w.])([^\W\d]\w*)\b(?!\s*(?:\(|=(?!=)))"""
)
# Terms that look at gaps or at neighbouring rows, and so need the table with all of its rows.
_SEES_ALL_ROWS = re.compile(
    r"\b(fillna|[bf]fill|interpolate|(is|not)(na|null)|isnan|isfinite|nan_to_num|lag|shift|diff"
    r"|pct_change|rolling|expanding|ewm|cum(sum|prod|min|max))\("
)
_TAKES_NUMBERS = r"\b(center|scale|standardize|poly|bs|cr|cc|cs)\(\s*"
_MULTIPLIES = re.compile(r"\*|\b(square|power|multiply)\(")
_DAYS = "__days"


@dataclass(frozen=True)
class Design:
    """A design matrix `x` and response `y`, of the complete `rows`; `index` labels all rows."""

    x: np.ndarray
    y: np.ndarray | None
    labels: list[str]
    rows: np.ndarray
    index: Any

    def complete(self, what: str, value: Any) -> Any:
        """A value that is given for each row of the table, for the rows that are kept."""
        value = along_rows(what, value, self.index, "the table", is_column=True)
        if np.shape(value) != (len(self.index),):
            return value
        if hasattr(value, "op"):
            return value if len(self.rows) == len(self.index) else value[self.rows]
        return np.asanyarray(value)[self.rows]


def namespace_of_caller(depth: int) -> Mapping[str, Any]:
    """The names that are visible `depth` frames above the function that calls this one."""
    frame = sys._getframe(depth + 2)
    return ChainMap(frame.f_locals, frame.f_globals)


def read_design(formula: str, data: Any, namespace: Mapping[str, Any]) -> Design:
    formulaic = import_extra("formulaic", "A formula")
    source = read_table(data)
    try:
        context = {"__formulaic_variables_available__": list(source.columns)}
        parsed = formulaic.Formula(formula, _context=context)
        left, right = getattr(parsed, "lhs", None), getattr(parsed, "rhs", parsed)
        if not all(isinstance(x, formulaic.SimpleFormula | None) for x in (left, right)):
            raise ValueError(f"{formula!r} has a `|`. Write group effects with pm.Normal instead.")
        factors = [x for side in (left or (), right) for term in side for x in term.factors]
        table = _prepared(source, factors, namespace, [str(term) for term in left or ()])
        if not len(table):
            raise ValueError(f"The data have no complete row for {formula!r}.")
        matrices = _matrices(parsed, table, namespace)
    except formulaic.errors.FormulaicError as error:
        columns = ", ".join(map(str, source.columns))
        raise ValueError(f"{formula!r} does not work on the columns {columns}: {error}") from error
    if dropped := len(source) - len(table):
        log.warning("%d of %d rows have a missing value and are left out.", dropped, len(source))
    x = matrices if left is None else matrices.rhs
    # PyMC3 named the coefficient of a column of truth values as that of a category.
    flags = {name for name in table if table[name].dtype == bool}
    labels = [
        ":".join(f"{part}[T.True]" if part in flags else part for part in label.split(":"))
        for label in (label.replace(_DAYS, "") for label in x.columns)
    ]
    y = None if left is None else _response(formula, matrices.lhs)
    return Design(x.to_numpy(float), y, labels, table.index.to_numpy(), source.index)


def _matrices(parsed: Any, table: Any, namespace: Mapping[str, Any]) -> Any:
    try:
        return parsed.get_model_matrix(table, context=namespace, na_action="raise")
    except ValueError as error:
        if "null values" not in str(error):
            raise
        raise ValueError(
            f"A term is undefined in rows that have no gap, as the log of a negative number is: "
            f"{error} Change the term, or leave those rows out."
        ) from error


def _names_in(factor: Any) -> list[str]:
    if factor.eval_method.value == "lookup":
        return [factor.expr]
    return [name for groups in _NAME.findall(factor.expr) for name in groups if name]


def _prepared(
    source: Any, factors: list[Any], namespace: Mapping[str, Any], response: list[str]
) -> Any:
    """The columns that `factors` use, in plain types and without gaps, indexed by row number.

    Gaps go before terms are computed, or one would spread through `center(x)` and hide in `x > 0`.
    """
    import pandas as pd

    table = pd.DataFrame(index=range(len(source)))
    for name in dict.fromkeys(name for factor in factors for name in _names_in(factor)):
        value: Any = source[name] if name in source else namespace.get(name)
        if name in source and value.ndim > 1:
            raise ValueError(f"The table has several columns called {name!r}.")
        is_array = isinstance(value, list | np.ndarray) or hasattr(type(value), "to_numpy")
        if is_array and np.ndim(value) == 1:
            column = as_column(name, value, source.index)
            if len(column) == len(table):
                table[name] = column
    complete = np.ones(len(table), bool)
    for factor in factors:
        if factor.eval_method.value == "python" and _SEES_ALL_ROWS.search(factor.expr):
            if factor.expr.startswith("C("):  # its contrasts are formulaic's to apply
                continue
            _compute_early(factor, table, namespace)
        complete &= (
            table[[x for x in _names_in(factor) if x in table]].notna().all(axis=1).to_numpy()
        )
    table = table[complete].copy()
    for name in list(table):
        table[name] = column = plain(name, table[name])
        users = [factor for factor in factors if name in _names_in(factor)]
        if isinstance(column.dtype, pd.CategoricalDtype):
            if name not in response or len(column.cat.categories) != 2:
                table[name] = column.cat.remove_unused_categories()
        elif column.dtype.kind in "mM":
            table[name + _DAYS] = in_days(column)
            for factor in users:
                number = rf"(^(?={re.escape(name)}$)|{_TAKES_NUMBERS}`?){re.escape(name)}(?![\w.])"
                factor.expr = re.sub(number, lambda found: found[0] + _DAYS, factor.expr)
        elif column.dtype.kind == "i" and any(_MULTIPLIES.search(x.expr) for x in users):
            # Powers could overflow. Small numbers may also be categories, and stay whole.
            table[name] = column.astype(float) if column.abs().max() > 100 else column
    return table


def _compute_early(factor: Any, table: Any, namespace: Mapping[str, Any]) -> None:
    """Make a term a column of the table."""
    from formulaic.errors import FactorEvaluationError
    from formulaic.transforms import TRANSFORMS
    from formulaic.utils.stateful_transforms import stateful_eval

    columns = {name: plain(name, table[name]) for name in _names_in(factor) if name in table}
    names = ChainMap(columns, dict(namespace), dict(TRANSFORMS))
    try:
        value = stateful_eval(factor.expr, names, None, {}, None)
        table[factor.expr] = getattr(value, "__wrapped__", value)
    except Exception as error:  # it is the user's code
        raise FactorEvaluationError(f"`{factor.expr}` fails: {error}") from error
    factor.eval_method = "lookup"


def _response(formula: str, left: Any) -> np.ndarray:
    """The one column, or for two categories whether a row has the second."""
    kinds = [kind.value for kind, _ in left.model_spec.encoder_state.values()]
    is_label, columns = "categorical" in kinds, ", ".join(map(str, left.columns))
    if is_label and left.shape[1] == 1:
        raise ValueError(
            f"The response of {formula!r} has the one category {columns}, which does not show "
            "whether it counts as 0 or as 1. Write it as a comparison, such as I(y == 'yes')."
        )
    if left.shape[1] != 1 + is_label or len(left.model_spec.terms) != 1:
        raise ValueError(
            f"The response of {formula!r} must be one column of numbers or of two categories, but "
            f"it has the columns {columns}. For successes out of several trials, "
            "use pm.glm.families.Binomial(priors={'n': trials})."
        )
    return left.to_numpy(float)[:, -1]
