"""Symbolic lengths and data that were read as plain numbers, which `set_data` must not outdate.

Nothing can trace a plain number. So whatever is built after one has escaped may hold it, and is
refused with data that would give another number. What was built before is not affected.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl.graph.evaluator import value_of
from ppl.graph.expr import Expr, implements, serials
from ppl.graph.lengths import Live, plain, sources_of
from ppl.graph.named import SHARED, Shared
from ppl.graph.op import CONSTANT, as_expr, own_constant
from ppl.graph.walk import is_random, leaves, names_under, toposort

Replacements = Mapping[Any, Any]
_HOLD_DATA = SHARED, CONSTANT  # their serials do not tell when they joined a graph


def _digest(value: Any) -> bytes:
    array = np.asarray(value, float)
    return hashlib.blake2b(repr(array.shape).encode() + array.tobytes()).digest()


@dataclass(eq=False)
class Escape:
    """The value of `probe` was taken. Nodes with serials from `since` to `until` may hold it."""

    probe: Expr
    digest: bytes
    what: str
    since: float
    until: float = math.inf
    is_in_model: bool = False

    def holds(self, replacements: Replacements) -> bool:
        try:
            return _digest(value_of(self.probe, replacements)) == self.digest
        except (ValueError, IndexError):
            return False

    def error(self, data: Shared) -> ValueError:
        return ValueError(
            f"'{data.name}' cannot take this value: {self.what} while the model or expression was "
            "being built, and that plain number would stay as it was. To follow new data, write "
            f"{data.name}.shape[0] for a length, and use pm.math, such as sum, arange or switch. "
            f"To keep a number fixed on purpose, take it from {data.name}.get_value()."
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # Serials mean nothing after loading.
        return Escape, (self.probe, self.digest, self.what, 0, 0, self.is_in_model)


def _data_under(nodes: Iterable[Expr]) -> list[Shared]:
    return [leaf for leaf in leaves(nodes) if isinstance(leaf, Shared)]


def _note(probe: Expr, what: str) -> None:
    escape = None
    for data in _data_under([probe]):
        if not any(x.probe is probe and x.until == math.inf for x in data.escapes):
            escape = escape or Escape(probe, _digest(value_of(probe)), what, next(serials))
            data.escapes = (*data.escapes, escape)


@implements("escape")
def escaped(n: Any, how: str) -> Any:
    """`n` as a plain number. If it follows data, they may no longer change it."""
    if isinstance(n, Live):
        is_length = all(isinstance(x, Shared) and x.ndim for x in sources_of([n]))
        _note(as_expr(n), f"its {'length' if is_length else 'value'} was read by {how}")
    return plain(n)


@implements("to_array")
def _to_array(node: Expr) -> np.ndarray:
    if names := names_under(node):
        raise TypeError(
            f"An expression of {names} has no value until the model is sampled, so `if`, `and`, "
            "`float` and functions that need plain numbers cannot take it. Use pm.math.switch "
            "for a choice, `&` and `|` for logic, pm.math for functions, or pm.as_op. "
            "Write pm.math.dot(X, b) for X.dot(b), pm.math.constant(array)[k] for array[k], "
            "and pm.math.stack([a, b]) for np.array([a, b])."
        )
    value = _eval(node, {})
    _note(node, f"the value of {node!r} was read by `if`, float(), int() or a function of arrays")
    return value


@implements("eval")
def _eval(node: Expr, inputs: Replacements) -> np.ndarray:
    refuse_stale([node], inputs)
    return value_of(node, inputs)


def refuse_stale(outputs: Sequence[Expr], replacements: Replacements) -> None:
    """Refuse expressions that may hold a number which the data, or their replacements, outdate."""
    replaced = [x for x in replacements if isinstance(x, Shared)]
    found = {x: data for data in (*_data_under(outputs), *replaced) for x in data.escapes}
    if not found:
        return
    built = np.array([node.serial for node in toposort(outputs) if node.op not in _HOLD_DATA])
    for escape, data in found.items():
        if np.any((escape.since < built) & (built < escape.until)):
            known = {
                x: replacements[x] for x in replaced if not is_random(as_expr(replacements[x]))
            }
            if not escape.holds(known):
                raise escape.error(data)


def enter_model(data: Iterable[Shared]) -> None:
    """A model of these data has gained a part, which may hold what has escaped so far."""
    for one in data:
        for escape in one.escapes:
            escape.is_in_model = escape.is_in_model or escape.until == math.inf


@implements("replace")
def replace_values(arrays: Mapping[Shared, np.ndarray]) -> None:
    """Give each of the data its new array: all of them or, after an error, none."""
    new: dict[Expr, Expr] = {data: own_constant(array) for data, array in arrays.items()}
    outdated = []
    for data in arrays:
        for escape in data.escapes:
            if (escape.is_in_model or escape.until == math.inf) and not escape.holds(new):
                if escape.is_in_model:
                    raise escape.error(data)
                outdated.append(escape)
        for index, target in data.indexes.items():
            try:
                values = all_codes(index, arrays)
            except (ValueError, IndexError):
                continue  # other data have yet to follow
            refuse_missing_code(values, f"'{data.name}'", target)
    for escape in outdated:
        escape.until = next(serials)
    for data, array in arrays.items():
        data.hold(array)


def all_codes(index: Expr, arrays: Replacements) -> np.ndarray:
    """The values of an index with these new arrays, and with all the rows of a minibatch."""
    whole: dict[Expr, Any] = {
        x: getattr(x, "data", arrays.get(x, x.value)) for x in _data_under([index])
    }
    return value_of(index, {x: own_constant(array) for x, array in whole.items()})


def refuse_missing_code(codes: np.ndarray, name: str, target: str) -> None:
    """Refuse a column of group codes that holds -1. With lower numbers it is no such column."""
    if codes.ndim and codes.min(initial=0) == -1:
        rows = np.argwhere(codes == -1)[:, 0]
        raise ValueError(
            f"{name} indexes {target}, but holds -1 in {len(rows)} of its places, first in row "
            f"{rows[0]}. That is pandas' code for a missing or unknown category, and it would "
            "pick the last group. Drop those rows or give them a group of their own. If you do "
            "mean the last element, write its position, or index % length."
        )
