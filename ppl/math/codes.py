"""Telling pandas' code -1, for a missing category, from NumPy's index -1, for the last element."""

from __future__ import annotations

from typing import Any, NoReturn
from weakref import WeakValueDictionary

import numpy as np

from ppl.graph import (
    INT,
    Expr,
    Op,
    Placeholder,
    Shared,
    constant_value,
    leaves,
    ops,
    substitute,
    toposort,
)
from ppl.graph.escapes import all_codes, refuse_missing_code
from ppl.graph.walk import names_under

_unguarded: WeakValueDictionary[int, Expr] = WeakValueDictionary()


class Unguarded(Placeholder):
    """`x[codes]` with the code -1. It has no value, unless a `switch` discards those rows."""

    def __init__(self, picked: Expr, codes: Expr, fault: str) -> None:
        super().__init__(f"{picked!r}, whose index holds -1", picked.shape, picked.dtype)
        self.picked, self.codes, self.fault = picked, codes, fault
        _unguarded[self.serial] = self

    def default_value(self) -> NoReturn:
        raise ValueError(self.fault)


def check_codes(given: Any, index: Expr, x: Expr, axis: int, picked: Expr) -> Expr:
    """`picked` from that axis of `x`, unless what the user has `given` is groups and holds -1."""
    values = constant_value(index)
    if values is None:
        _check_data(index, repr(x))
    elif values.min(initial=0) == -1 and _are_codes(given, values, x.shape[axis]):
        name = getattr(given, "name", None)
        try:
            refuse_missing_code(values, f"The column {name!r}" if name else "An array", repr(x))
        except ValueError as error:
            if picked.shape != index.shape:
                raise
            return Unguarded(picked, index, str(error))
    return picked


def guarded(branch: Any, condition: Expr, is_taken_if: bool) -> Any:
    """A branch of `switch`, with a value for each `x[codes]` whose -1 it never chooses."""
    if not _unguarded or not isinstance(branch, Expr) or constant_value(condition) is None:
        return branch
    mixing = [x for x in toposort([branch]) if x.inputs and not x.op.is_elementwise]
    safe = {}
    for x in set(leaves([branch])) - set(leaves(mixing)):
        if isinstance(x, Unguarded):
            is_read = constant_value((x.codes == -1) & ((condition != 0) == is_taken_if))
            if is_read is not None and not is_read.any():
                safe[x] = x.picked
    return substitute([branch], safe)[0] if safe else branch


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
