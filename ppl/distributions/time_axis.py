"""Telling an axis of time by its name or its labels."""

from __future__ import annotations

import datetime
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

_TIME_WORDS = {"t", "time", "timestep", "timestamp", "step", "date", "datetime", "period"}
_TIME_WORDS |= {"minute", "hour", "day", "week", "month", "quarter", "year"}
# A series may well run along these, but they do not show that it should.
_SEQUENCE_WORDS = {"age", "horizon", "lag", "wave"}
_ISO_DATE = re.compile(r"\d{4}-(?:\d\d|Q\d)")


def check_time_is_first(
    dims: Any, coords: Mapping[str, Sequence[Any]], observed: Any, along: str | None
) -> None:
    """Refuse a series whose first axis is not one of time while a later one is."""
    names = list(dims) if isinstance(dims, tuple | list) else [] if dims is None else [dims]
    if along is not None:
        if names[:1] != [along]:
            raise ValueError(f"it runs along its first axis, so dims must start with {along!r}")
        return
    table = [getattr(observed, axis, ()) for axis in ("index", "columns")]
    if len(names) > 1:
        is_time = [names_time(dim) or are_dates(coords.get(dim, ())) for dim in names]
        if any(is_time) and not (is_time[0] or _words(names[0]) & _SEQUENCE_WORDS):
            time = names[is_time.index(True)]
            wanted = (time, *(dim for dim in names if dim != time))
            raise ValueError(
                f"a series runs along its first axis, but its dims have {time!r} later. Write "
                f"dims={wanted} and transpose its arrays, or confirm with along={names[0]!r}"
            )
    elif are_dates(table[1]) and not are_dates(table[0]):
        raise ValueError(
            "a series runs along its first axis, but its data have their dates as columns. "
            "Transpose them, or give dims and `along` if it runs down the rows"
        )


def names_time(dim: Any) -> bool:
    """Whether a dimension has a name such as "day" or "trading_dates"."""
    return bool(_words(dim) & _TIME_WORDS)


def _words(dim: Any) -> set[str]:
    return {word.lower().removesuffix("s") for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", str(dim))}


def are_dates(labels: Any) -> bool:
    """Whether the first label is a date or a duration, as an object or as ISO text."""
    first = None if callable(labels) else next(iter(labels), None)
    if isinstance(first, str):
        return bool(_ISO_DATE.match(first))
    kinds = datetime.date | datetime.timedelta | np.datetime64 | np.timedelta64
    return isinstance(first, kinds) or hasattr(first, "to_timestamp")
