"""Tables as users hold them, as pandas columns of a few plain types."""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ppl.common.rows import along_rows, row_index

_NUMBERS = "integer", "floating", "mixed-integer-float", "decimal"


def read_table(data: Any) -> Any:
    """A pandas DataFrame of a DataFrame, a polars or Arrow table, a dict of columns, or records."""
    import pandas as pd

    if hasattr(type(data), "collect"):  # a lazy polars frame
        data = data.collect()
    if hasattr(type(data), "get_column"):
        return pd.DataFrame({x: as_column(x, data.get_column(x), None) for x in data.columns})
    if hasattr(type(data), "column_names"):
        return data.to_pandas()
    if isinstance(data, Mapping):
        rows = first_index(data.values())
        columns = {name: as_column(name, value, rows) for name, value in data.items()}
        table = pd.DataFrame(columns)
        return table if rows is None else table.set_axis(rows)
    return pd.DataFrame(data)


def first_index(values: Iterable[Any]) -> Any:
    return next((index for index in map(row_index, values) if index is not None), None)


def as_column(name: str, value: Any, rows: Any) -> Any:
    """One column without an index, in the order of `rows`."""
    import pandas as pd

    if type(value).__module__.startswith("polars"):
        if type(value.dtype).__name__ == "Enum":
            return pd.Categorical(value.to_list(), value.dtype.categories.to_list())
        if zone := getattr(value.dtype, "time_zone", None):  # NumPy gets them in UTC
            return pd.to_datetime(value.to_numpy(), utc=True).tz_convert(zone).array
        return pd.array(value.to_list()) if value.dtype.is_integer() else value.to_numpy()
    value = along_rows(f"The column {name!r}", value, rows, "the table", is_column=True)
    if isinstance(value, pd.Series):
        return value.array
    if np.ma.isMaskedArray(value):
        return value.tolist()  # with None in the gaps
    return value


def plain(name: str, column: Any) -> Any:
    """A column as bool, int64, float64, categories or times. Numbers with gaps are floats."""
    import pandas as pd

    if isinstance(column.dtype, pd.CategoricalDtype):
        return column
    if isinstance(column.dtype, pd.PeriodDtype):
        return column.dt.to_timestamp()
    if column.dtype.kind not in "biufmM" or isinstance(column.dtype, pd.ArrowDtype):
        column = column.astype(object).where(column.notna(), None)
    kind = pd.api.types.infer_dtype(column)
    if kind == "boolean" or kind in _NUMBERS or _holds_numbers(column, kind):
        if column.hasnans:
            return column.astype(object).where(column.notna(), np.nan).astype(float)
        is_whole = kind == "integer" and column.max() < 2**63 and column.min() >= -(2**63)
        return column.astype(bool if kind == "boolean" else np.int64 if is_whole else float)
    if kind in ("date", "datetime", "datetime64"):
        return pd.to_datetime(column)
    if kind in ("timedelta", "timedelta64"):
        return pd.to_timedelta(column)
    if kind.startswith("mixed") and len({isinstance(x, str) for x in column.dropna()}) > 1:
        text = next(x for x in column if isinstance(x, str))
        raise ValueError(
            f"The column {name!r} holds both numbers and text such as {text!r}. Make it one or "
            "the other, as pd.to_numeric(column, errors='coerce') or column.astype(str) does."
        )
    return column


def text_as_objects(value: Any, rows: Any) -> Any:
    """Text in the one type that formulaic always takes for categories, and never for numbers."""
    import pandas as pd

    dtype = getattr(value, "dtype", None)
    if hasattr(value, "__formulaic_metadata__") or dtype is None or np.ndim(value) != 1:
        return value
    if len(value) != len(rows) or not pd.api.types.is_string_dtype(dtype):
        return value
    return pd.Series(np.asarray(value, object), getattr(value, "index", rows), object)


def _holds_numbers(column: Any, kind: str) -> bool:
    """Whether numbers of several types, such as Decimal and int, share a column."""
    return kind.startswith("mixed") and all(isinstance(x, numbers.Number) for x in column.dropna())


def like(name: str, column: Any, fitted: Any) -> Any:
    """A plain column of new rows in the type of the fit's, so that terms treat both alike."""
    import pandas as pd

    if hasattr(column, "cat"):
        column = plain(name, column.astype(object))
    if hasattr(fitted, "cat"):
        known = fitted.cat.categories
        column = like(name, column, plain(name, pd.Series(known)))
        added = pd.Index(column.unique()).difference(known, sort=False)
        every = known.append(added) if len(added) else known
        return column.astype(pd.CategoricalDtype(every, fitted.cat.ordered))
    now, then = _content(column), _content(fitted)
    if fitted.dtype == bool and now == then and not column.isin([0, 1, False, True]).all():
        then = "truth values"
    if now != then:
        raise ValueError(f"The column {name!r} holds {now}, but in the fit it held {then}.")
    if now == "numbers" and (fitted.dtype.kind != "i" or _is_whole(column)):
        return column.astype(fitted.dtype)
    return column.dt.tz_convert(fitted.dt.tz) if hasattr(fitted.dtype, "tz") else column


def _content(column: Any) -> str:
    if column.dtype.kind == "M":
        return "dates" if column.dt.tz is None else "dates with a time zone"
    return {"m": "durations", "O": "text"}.get(column.dtype.kind, "numbers")


def _is_whole(column: Any) -> bool:
    values = column.to_numpy(float)
    return bool(((np.round(values) == values) & (abs(values) < 2.0**63)).all())
