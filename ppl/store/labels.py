"""Coordinate labels as JSON, which keeps their types, and as arrays for xarray."""

from __future__ import annotations

import datetime
import decimal
import logging
import math
import uuid
from collections.abc import Sequence
from typing import Any

import numpy as np

log = logging.getLogger("ppl")


def encode_labels(dim: str, labels: Sequence[Any]) -> Any:
    if isinstance(labels, range):
        return {"range": [labels.start, labels.stop, labels.step]}
    foreign: set[str] = set()
    encoded = [encode_label(label, foreign) for label in labels]
    if foreign:
        kinds = ", ".join(sorted(foreign))
        log.warning("The labels of %r are stored as text: a store cannot hold a %s.", dim, kinds)
    return encoded


def decode_labels(encoded: Any) -> Sequence[Any]:
    if isinstance(encoded, dict):
        return range(*encoded["range"])
    return tuple(map(_decode, encoded))


def encode_label(label: Any, foreign: set[str]) -> Any:
    """A label as JSON. A type that can only be stored as text is added to `foreign`."""
    if isinstance(label, np.generic) and label.dtype.kind in "biufSU":
        label = label.item()
    if isinstance(label, float):
        return label if math.isfinite(label) else {"float": str(label)}
    if label is None or isinstance(label, str | int):
        return label
    if isinstance(label, tuple):
        return {"tuple": [encode_label(part, foreign) for part in label]}
    if isinstance(label, bytes):
        return {"bytes": label.hex()}
    if isinstance(label, decimal.Decimal):
        return {"decimal": str(label)}
    if isinstance(label, uuid.UUID):
        return {"uuid": str(label)}
    if isinstance(label, datetime.time):
        return {"time": label.isoformat()}
    import pandas as pd

    if isinstance(label, datetime.datetime | np.datetime64):
        moment = pd.Timestamp(label)
        zone = getattr(moment.tzinfo, "key", None) or getattr(moment.tzinfo, "zone", None)
        return {"timestamp": [moment.isoformat(), zone]}
    if isinstance(label, datetime.date):
        return {"date": label.isoformat()}
    if isinstance(label, datetime.timedelta | np.timedelta64):
        return {"timedelta": str(pd.Timedelta(label))}
    if isinstance(label, pd.Period):
        return {"period": [label.ordinal, label.freqstr]}
    if isinstance(label, pd.Interval):
        ends = [encode_label(end, foreign) for end in (label.left, label.right)]
        return {"interval": [*ends, label.closed]}
    foreign.add(type(label).__name__)
    return str(label)


def _decode(label: Any) -> Any:
    if not isinstance(label, dict):
        return label
    import pandas as pd

    match next(iter(label.items())):
        case "float", text:
            return float(text)
        case "tuple", parts:
            return tuple(map(_decode, parts))
        case "bytes", digits:
            return bytes.fromhex(digits)
        case "decimal", text:
            return decimal.Decimal(text)
        case "uuid", text:
            return uuid.UUID(text)
        case "time", text:
            return datetime.time.fromisoformat(text)
        case "timestamp", [text, zone]:
            return pd.Timestamp(text).tz_convert(zone) if zone else pd.Timestamp(text)
        case "date", text:
            return datetime.date.fromisoformat(text)
        case "timedelta", text:
            return pd.Timedelta(text)
        case "period", [ordinal, frequency]:
            return pd.Period(ordinal=ordinal, freq=frequency)
        case "interval", [left, right, closed]:
            return pd.Interval(_decode(left), _decode(right), closed)
    raise ValueError(f"unknown label {label}")


def as_coordinate(labels: Sequence[Any]) -> tuple[np.ndarray, dict[str, str]]:
    """Numbers, times in the CF convention, or else text; and the attributes that say which."""
    if all(isinstance(label, int | float | np.number) for label in labels):
        numbers = np.array(labels)
        if numbers.dtype.kind in "biuf":
            return numbers, {}
    elif all(isinstance(label, datetime.date | np.datetime64) for label in labels):
        import pandas as pd

        times = pd.to_datetime(list(labels), utc=True).as_unit("us").asi8
        return times, {"units": "microseconds since 1970-01-01", "calendar": "proleptic_gregorian"}
    text = [str(label).encode(errors="backslashreplace").decode() for label in labels]
    return np.array(text, np.dtypes.StringDType()), {}
