"""The columns that a formula uses and the values of its factors, in the fit and at new rows."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ppl.glm.factors import Factor, Namespace, as_rows, unwrapped
from ppl.glm.table import as_column, like, plain


class Frame:
    """Reads tables. The first is the fit's, and later ones are read into its types.

    A table that it returns has no gaps and is indexed by row number. Gaps go before terms are
    computed, or one would spread through `center(x)` and hide in `x > 0`.
    """

    def __init__(
        self,
        source: Any,
        factors: Sequence[Factor],
        namespace: Mapping[str, Any],
        response: Collection[str],
    ) -> None:
        parts = _with_early_parts(factors)
        computed = {x.early.label for x in factors if x.early}
        self._whole = _no_columns(source)  # with the rows that have gaps
        for name in _names(parts):
            if name not in computed and (column := _column(name, source, namespace)) is not None:
                self._whole[name] = column
        self._outer = [name for name in self._whole if name not in source]
        used = [x for x in _names(parts) if x not in self._whole]
        used += [name for part in parts for name in part.functions]
        self._namespace = Namespace({x: namespace[x] for x in used if x in namespace})
        self._multiplied = _names([x for x in factors if x.multiplies])
        self._values: dict[Factor, np.ndarray] = {}

        self.table = table = self._complete(self._whole, factors)
        for name in table:
            column = self._widened(name, plain(name, table[name]))
            if hasattr(column, "cat") and not (name in response and _count(column) == 2):
                column = column.cat.remove_unused_categories()
            table[name] = column

    def new_table(self, source: Any, factors: Sequence[Factor]) -> Any:
        """The complete rows of a new table, with the columns that these factors need."""
        whole = _no_columns(source)
        for name in _names(_with_early_parts(factors)):
            if name in self._whole and name not in source:
                origin = "came from outside the table" if name in self._outer else "was used"
                raise ValueError(
                    f"The new table has no column {name!r}, which {origin} in the fit."
                )
            if name in self._whole:
                whole[name] = _column(name, source, {})
        table = self._complete(whole, factors)
        for name in table if len(table) else ():
            table[name] = self._widened(
                name, like(name, plain(name, table[name]), self.table[name])
            )
        return table

    def _complete(self, whole: Any, factors: Sequence[Factor]) -> Any:
        table = whole.copy()
        for early in (x.early for x in factors if x.early):
            fitted = _plain_columns(self._whole, early.names)
            columns = fitted if whole is self._whole else _plain_columns(whole, early.names)
            table[early.label] = unwrapped(self._value(early, columns, fitted))
        table = table[[name for name in _names(factors) if name in table]]
        return table[table.notna().all(axis=1).to_numpy()].copy()

    def _widened(self, name: str, column: Any) -> Any:
        # Powers could overflow. Small numbers may also be categories, and stay whole.
        is_large = name in self._multiplied and column.dtype.kind == "i" and abs(column).max() > 100
        return column.astype(float) if is_large else column

    def value(self, factor: Factor, table: Any) -> Any:
        """A factor on the fit's `table`, or afterwards on a new one."""
        return self._value(factor, table, self.table)

    def _value(self, factor: Factor, table: Any, fitted: Any) -> Any:
        value = factor.evaluate(table, self._namespace)
        if factor.sees_neighbours or (factor.is_column and factor.names[0] in table):
            return value
        if table is fitted:
            self._values[factor] = as_rows(value).copy()
        elif not self._goes_row_by_row(factor, fitted, table, as_rows(value)):
            raise ValueError(
                f"`{factor.label}` cannot be computed for new rows as it was in the fit: it "
                "depends on other rows, or on values outside the table. Make it a column of both "
                "tables, or use center, scale, poly or a spline, which keep what they learnt."
            )
        return value

    def _goes_row_by_row(self, factor: Factor, old: Any, new: Any, alone: np.ndarray) -> bool:
        """Whether old and new rows keep their values when they are in one table."""
        import pandas as pd

        names, fitted = [name for name in factor.names if name in new], self._values[factor]
        if not fitted.ndim:
            return True
        both = pd.concat([old[names], new[names]], ignore_index=True)
        together = as_rows(factor.evaluate(both, self._namespace))
        if alone.shape[:1] != (len(new),) or together.shape != (len(both), *fitted.shape[1:]):
            return False
        apart = np.concatenate([fitted, alone])
        if apart.dtype.kind != "f" or together.dtype.kind != "f":
            return bool(((together == apart) | pd.isna(together) & pd.isna(apart)).all())
        size = np.abs(apart[np.isfinite(apart)]).max(initial=0)
        return np.allclose(together, apart, 1e-9, 1e-12 * size, equal_nan=True)


def _plain_columns(whole: Any, names: Sequence[str]) -> Any:
    table = _no_columns(whole)
    for name in filter(whole.__contains__, names):
        table[name] = plain(name, whole[name])
    return table


def _with_early_parts(factors: Sequence[Factor]) -> list[Factor]:
    return [*factors, *(x.early for x in factors if x.early)]


def _names(factors: Sequence[Factor]) -> list[str]:
    return list(dict.fromkeys(name for factor in factors for name in factor.names))


def _count(column: Any) -> int:
    return len(column.cat.categories)


def _no_columns(source: Any) -> Any:
    return type(source)(index=range(len(source)))


def _column(name: str, source: Any, namespace: Mapping[str, Any]) -> Any:
    """The table's column, or else an array of the caller's that could be one; or None."""
    value: Any = source[name] if name in source else namespace.get(name)
    if name in source and value.ndim > 1:
        raise ValueError(f"The table has several columns called {name!r}.")
    is_array = isinstance(value, list | np.ndarray) or hasattr(type(value), "to_numpy")
    if not is_array or np.ndim(value) != 1:
        return None
    column = as_column(name, value, source.index)
    return column if len(column) == len(source) else None
