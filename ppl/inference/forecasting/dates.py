"""The labels that follow those of an axis of time."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import numpy as np

from ppl.common.labels import as_index

_PERIODS = {r"\d{4}": "Y", r"\d{4}-?Q[1-4]": "Q", r"\d{4}-\d\d": "M"}
_DAY = r"\d{4}-\d\d-\d\d"


class Later(NamedTuple):
    labels: Any
    is_exact: bool  # if not, holidays may yet take some out


def as_times(labels: Any) -> Any:
    """An index of dates, periods or numbers, also from text in ISO's forms; or else None."""
    import pandas as pd

    index = as_index(labels)
    if index.inferred_type == "string":
        try:
            for pattern, frequency in _PERIODS.items():
                if all(re.fullmatch(pattern, text) for text in index):
                    return pd.PeriodIndex(index, freq=frequency)
            if all(re.match(_DAY, text) for text in index):
                return pd.DatetimeIndex(index)
        except ValueError:
            return None
    is_ordered = isinstance(index, pd.PeriodIndex) or index.dtype.kind in "iufmM"
    return index if is_ordered and not index.hasnans else None


def is_dated(times: Any) -> bool:
    return times is not None and times.inferred_type in ("datetime64", "period")


def later(times: Any, count: int) -> Later | None:
    """The `count` times after these increasing ones, if they keep to a calendar or a step."""
    import pandas as pd

    if len(times) < 2:
        return None
    ahead = np.arange(1, count + 1)
    if isinstance(times, pd.DatetimeIndex):
        offset, is_exact = _frequency(times)
        if offset is None:
            return None
        is_month_end = isinstance(offset, pd.offsets.BMonthEnd)  # a holiday may have moved it
        last = offset.rollforward(times[-1]) if is_month_end else times[-1]
        dates = [last + int(k) * offset for k in ahead]
        return Later(pd.DatetimeIndex(dates).as_unit(times.unit), is_exact)
    if isinstance(times, pd.PeriodIndex):
        if times.freqstr == "D" and (days := later(times.to_timestamp(), count)):
            return Later(days.labels.to_period("D"), days.is_exact)
        step = _usual_step(np.diff(times.asi8))
        return (
            None if step is None else Later(as_index([times[-1] + step * k for k in ahead]), True)
        )
    step = _usual_step(np.diff(times.to_numpy()))
    if step is None:
        return None
    labels = times[-1] + step * ahead
    return Later(as_index(labels.round(12) if labels.dtype.kind == "f" else labels), True)


def like(labels: Any, times: Any) -> Any:
    """`times` in the type of `labels`: as text or as `datetime.date`, if those are."""
    first = next(iter(labels))
    if isinstance(first, str) and is_dated(times):
        is_day = re.fullmatch(_DAY, first)
        return list(times.strftime("%Y-%m-%d") if is_day else times.astype(str))
    return list(times.date) if type(first).__name__ == "date" and hasattr(times, "date") else times


def _usual_step(gaps: np.ndarray) -> Any:
    """The least gap, if most are that and the others skip whole steps."""
    least = gaps.min()
    multiples = gaps / least
    is_grid = np.allclose(multiples, multiples.round(), rtol=1e-6)
    return least if is_grid and np.mean(multiples < 1.5) > 0.5 else None


def _frequency(dates: Any) -> tuple[Any, bool]:
    """A pandas offset, and whether it gives every date to come."""
    import pandas as pd

    if len(dates) > 2 and (offset := pd.DatetimeIndex(dates, freq="infer").freq) is not None:
        if isinstance(offset, pd.offsets.Day):  # before pandas 3 that is 24 hours
            return pd.DateOffset(days=offset.n), True
        return offset, offset.rule_code[0] not in "BCb"
    gaps = np.diff(dates.tz_localize(None).to_numpy())
    day = np.timedelta64(1, "D")
    if gaps.min() >= 25 * day:
        return _monthly(dates)
    if gaps.min() < day:
        gaps = np.diff(dates.asi8).astype(f"m8[{dates.unit}]")  # clocks change in summer
    if (step := _usual_step(gaps)) is None:
        return None, False
    weekdays = set(dates.day_of_week)
    closes = len(weekdays) < 7 and dates[-1] - dates[0] >= 7 * day
    if step < day:
        closes = closes or dates.hour.nunique() < min(24, day // step)
        return (None if closes else pd.tseries.frequencies.to_offset(pd.Timedelta(step))), True
    if step == day and closes:
        # Five days that are open, unless a long series shows others.
        is_usual = weekdays <= set(range(5)) and len(dates) < 20
        mask = [i < 5 if is_usual else i in weekdays for i in range(7)]
        return pd.offsets.CustomBusinessDay(weekmask=np.array(mask, int)), False
    return (None if step % day else pd.DateOffset(days=int(step // day))), True


def _monthly(dates: Any) -> tuple[Any, bool]:
    import pandas as pd

    gaps = np.diff(dates.year * 12 + dates.month)
    if gaps.min() < 1 or (months := _usual_step(gaps)) is None:
        return None, False
    if dates.is_month_end.all():
        return pd.offsets.MonthEnd(months), True
    if dates.day.nunique() == 1:
        return pd.DateOffset(months=int(months)), True
    if (dates.day_of_week < 5).all() and (dates.days_in_month - dates.day < 5).all():
        return pd.offsets.BMonthEnd(months), False
    if (dates.day_of_week < 5).all() and (dates.day <= 5).all():
        return pd.offsets.BMonthBegin(months), False
    return None, False
