"""Users' inputs and parameters as expressions."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl import math as pmath
from ppl.common.arrays import axes_of, first_offender
from ppl.common.labels import label_order, share_labels
from ppl.graph import Expr, constant_value
from ppl.model.declare import read_expression


def numbers(what: str, value: Any) -> Expr:
    """A real expression; if it is data, without gaps."""
    x = pmath.floatX(read_expression(what, value))
    known = constant_value(x)
    if known is not None and not np.isfinite(known).all():
        offender = first_offender(~np.isfinite(known), known)
        raise ValueError(f"{what} must be finite, but holds {offender}. Leave out rows with gaps.")
    return x


def positive(what: str, value: Any) -> Expr:
    x = numbers(what, value)
    known = constant_value(x)
    if known is not None and (known <= 0).any():
        raise ValueError(f"{what} must be positive, but holds {first_offender(known <= 0, known)}.")
    return x


def scalar(what: str, value: Any) -> Expr:
    x = numbers(what, value)
    if x.size != 1:
        raise ValueError(f"{what} must be a scalar, but has shape {x.shape}.")
    return x.reshape(())


def like_columns(X: Any, fitted: Any) -> Any:
    """A table of new points, with its columns in the order of the labels `fitted`."""
    columns = columns_of(X)
    if columns is None or fitted is None or not share_labels(columns, fitted):
        return X
    order = label_order("The table of new points", columns, fitted, "X")
    return X if order is None else points("The new points", X)[:, order]


def columns_of(X: Any) -> Any:
    labels = X.labels if isinstance(X, Expr) and hasattr(X, "labels") else axes_of(X)[0]
    return labels[1] if len(labels) == 2 else None


def points(what: str, value: Any) -> Expr:
    """A matrix with a row for each point. A vector is one column."""
    x = numbers(what, value)
    if x.ndim not in (1, 2):
        raise ValueError(f"{what} must have a row for each point, but has shape {x.shape}.")
    return x if x.ndim == 2 else x[:, None]


def one_for_each(what: str, value: Any, X: Expr) -> Expr:
    """A vector with an element for each row of `X`."""
    y = numbers(what, value)
    y = y[:, 0] if y.ndim == 2 and y.shape[1] == 1 else y
    if y.shape != X.shape[:1]:
        raise ValueError(f"{what} has shape {y.shape}, but X has {X.shape[0]} rows.")
    return y


def outputs_at(what: str, value: Any, X: Expr) -> Expr:
    """As `one_for_each`, or a matrix with such a row for each of several outputs."""
    y = numbers(what, value)
    return (
        y
        if y.ndim == 2 and y.shape[1] == X.shape[0] and y.size > y.shape[0]
        else one_for_each(what, y, X)
    )


def for_each_point(value: Any, X: Expr) -> Expr:
    return value + pmath.zeros_like(X[:, 0])


def for_each_pair(value: Any, X: Expr, Xs: Expr | None) -> Expr:
    return for_each_point(value, X if Xs is None else Xs) + pmath.zeros_like(X[:, :1])
