"""Telling pandas' code -1, for a missing category, from NumPy's index -1, for the last element."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.graph import INT, Expr, Op, Shared, constant_value, ops
from ppl.graph.escapes import all_codes, refuse_missing_code
from ppl.graph.walk import names_under


def check_codes(given: Any, index: Expr, x: Expr, axis: int) -> None:
    """Refuse -1 in an index into that axis of `x`, if what the user has `given` holds groups."""
    values = constant_value(index)
    if values is None:
        _check_data(index, repr(x))
    elif values.min(initial=0) == -1 and _are_codes(given, values, x.shape[axis]):
        name = getattr(given, "name", None)
        refuse_missing_code(values, f"The column {name!r}" if name else "An array", repr(x))


def _are_codes(given: Any, values: np.ndarray, length: int) -> bool:
    if hasattr(given, "to_numpy") or getattr(given, "dtype", None) in (np.int8, np.int16):
        return True  # a column of a table, or `Categorical.codes`
    others = values[values >= 0]
    groups = len(np.unique(others))
    names_all, repeats = groups == length, groups < len(others)
    if isinstance(given, list | tuple | range):  # perhaps typed by hand
        return names_all and repeats
    return (names_all and repeats) or (groups > 1 and (names_all or repeats))


def _keeps_codes(op: Op) -> bool:
    return op in (ops.to_int, ops.rint) or (op.selects and op is not ops.broadcast_to)


def _check_data(index: Expr, target: str) -> None:
    """An index that is a part of data, not computed from them, is checked now and at `set_data`."""
    chain = [index]
    while _keeps_codes(chain[-1].op):
        chain.append(chain[-1].inputs[0])
    if not isinstance(data := chain[-1], Shared):
        return
    codes = next(node for node in chain if not names_under(node))
    if codes.dtype == INT and codes.ndim:
        try:
            values = all_codes(codes, {})
        except (ValueError, IndexError):
            return  # a mask or the like that fits one minibatch, but not all rows
        refuse_missing_code(values, f"'{data.name}'", target)
        data.indexes = {**data.indexes, codes: target}
