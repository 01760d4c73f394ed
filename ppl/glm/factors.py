"""The factors of a formula as Python code, which treats new rows as it treated those of the fit."""

from __future__ import annotations

import ast
import contextlib
import importlib
import pickle
import re
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np

_BACKTICKS = re.compile(r"""`([^`]+)`|'[^']*'|"[^"]*\"""")
# Code that looks at gaps or at neighbouring rows, and so needs the table with all of its rows.
_SEES_GAPS = re.compile(r"\b(fillna|(is|not)(na|null)|isnan|isfinite|nan_to_num)\(")
_SEES_NEIGHBOURS = re.compile(
    r"\b([bf]fill|interpolate|lag|shift|diff|pct_change|rolling|expanding|ewm"
    r"|cum(sum|prod|min|max))\("
)
_MULTIPLIES = re.compile(r"\*|\b(square|power|multiply)\(")
_CUBIC_SPLINES = "cr", "cc", "cs"
_TAKE_NUMBERS = "center", "scale", "standardize", "poly", "bs", *_CUBIC_SPLINES
_LOOKUP = "__lookup"


class Namespace(dict[str, Any]):
    """The caller's values that a formula uses. A pickle leaves out those that it cannot hold."""

    def __deepcopy__(self, memo: dict[int, Any]) -> Namespace:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        packed = {}
        for name, value in self.items():
            with contextlib.suppress(Exception):  # pickle raises many types
                is_module = isinstance(value, ModuleType)
                packed[name] = value.__name__ if is_module else pickle.dumps(value)
        return _unpacked, (packed,)


def _unpacked(packed: Mapping[str, str | bytes]) -> Namespace:
    names = Namespace()
    for name, value in packed.items():
        with contextlib.suppress(Exception):  # a prediction that needs it will say so
            is_module = isinstance(value, str)
            names[name] = importlib.import_module(value) if is_module else pickle.loads(value)  # type: ignore[arg-type]
    return names


class Factor:
    """A column, or code over columns. Its first evaluation is the fit, and fixes what it learns.

    That is the state of formulaic's transforms, such as knots; the first of any dates; and each
    number that the code takes from the data, such as `x.mean()`.

    `early` is its part that needs the rows with gaps too, which the table then holds as a column.
    """

    def __init__(self, label: str, is_lookup: bool = False, is_early: bool = False) -> None:
        self.label = label
        self.early: Factor | None = None
        tree = _looked_up(label) if is_lookup else _parsed(label)
        self.is_column = is_lookup or isinstance(tree, ast.Name)
        self._function = _function_of(tree)
        if not (is_lookup or is_early):
            tree = self._without_early_part(tree)
        nodes = list(ast.walk(tree))
        called = {node.func for node in nodes if isinstance(node, ast.Call)}
        self.functions = [x.id for x in called if isinstance(x, ast.Name)]
        names = (_name_of(node) for node in nodes if node not in called)
        self.names = list(dict.fromkeys(name for name in names if name is not None))
        self.multiplies = not self.is_column and bool(_MULTIPLIES.search(label))
        self.sees_neighbours = is_early and bool(_SEES_NEIGHBOURS.search(label))
        self._code = ast.unparse(_Remembering().visit(tree))
        self._state: dict[str, Any] = {}
        self._learnt: dict[Any, Any] = {}
        self._is_fitted = False

    @classmethod
    def of(cls, factor: Any) -> Factor:
        """From formulaic's."""
        return cls(factor.expr, factor.eval_method.value == "lookup")

    def _without_early_part(self, tree: ast.expr) -> ast.expr:
        holder, part = None, tree
        while _function_of(part) in ("C", *_TAKE_NUMBERS) and isinstance(part, ast.Call):
            if not part.args:
                break
            holder, part = part, part.args[0]
        text = ast.unparse(part)
        if not (_SEES_GAPS.search(text) or _SEES_NEIGHBOURS.search(text)):
            return tree
        self.early, self.is_column = Factor(text, is_early=True), holder is None
        if holder is None:
            return _looked_up(text)
        holder.args[0] = _looked_up(text)
        return tree

    def evaluate(self, columns: Mapping[str, Any], namespace: Mapping[str, Any]) -> Any:
        from formulaic.errors import FactorEvaluationError
        from formulaic.transforms import TRANSFORMS
        from formulaic.utils.stateful_transforms import stateful_eval

        own = {name: columns[name] for name in self.names if name in columns}
        values = {**namespace, **own}

        def lookup(name: str) -> Any:
            if name not in values:
                raise NameError(f"there is no column {name!r}")
            return values[name]

        helpers = {_LOOKUP: lookup, "__kept": self._kept, "__number": self.as_number}
        names = {**TRANSFORMS, "Q": lookup, **values, **helpers}
        try:
            value = stateful_eval(self._code, names, None, self._state, None)
        except Exception as error:  # it is the user's code
            raise FactorEvaluationError(f"`{self.label}` fails: {error}") from error
        if self._function in _CUBIC_SPLINES and isinstance(value, dict):
            value = self._beside_an_intercept(value)
        self._is_fitted = True
        return value

    def _kept(self, place: int, value: Any) -> Any:
        import pandas as pd

        if not self._is_fitted and pd.api.types.is_scalar(unwrapped(value)):
            self._learnt[place] = value
        return self._learnt.get(place, value)

    def as_number(self, place: int, value: Any) -> Any:
        """Durations in days, and dates in days since the first of the fit."""
        import pandas as pd

        if not isinstance(value, pd.Series) or value.dtype.kind not in "mM":
            return value
        if value.dtype.kind == "M":
            value = value - self._learnt.setdefault(("first date", place), value.min())
        return value / pd.Timedelta(days=1)

    def _beside_an_intercept(self, basis: Any) -> Any:
        """A basis that sums to one loses its first column to an intercept, as categories do."""
        if not self._learnt.setdefault("sums to one", np.allclose(sum(basis.values()), 1)):
            return basis
        return type(basis)(basis, spans_intercept=True, drop_field=next(iter(basis)))


def _parsed(code: str) -> ast.expr:
    def unquoted(found: re.Match[str]) -> str:
        return f"{_LOOKUP}({found[1]!r})" if found[1] else found[0]

    try:
        return ast.parse(_BACKTICKS.sub(unquoted, code).strip(), mode="eval").body
    except SyntaxError as error:
        raise ValueError(f"The term `{code}` is not valid Python: {error.msg}.") from None


def _call(function: str, *args: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(function, ast.Load()), list(args), [])


def _looked_up(name: str) -> ast.Call:
    return _call(_LOOKUP, ast.Constant(name))


def _function_of(node: ast.AST) -> str | None:
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else None


def _name_of(node: Any) -> str | None:
    if _function_of(node) in (_LOOKUP, "Q") and node.args:
        return getattr(node.args[0], "value", None)
    return node.id if isinstance(node, ast.Name) else None


class _Remembering(ast.NodeTransformer):
    """Passes each result through `__kept`, and what must be a number through `__number`."""

    def __init__(self) -> None:
        self._count = 0

    def visit(self, node: Any) -> Any:
        if isinstance(node, ast.Lambda) or hasattr(node, "generators"):  # they run many times
            return node
        self.generic_visit(node)
        if _function_of(node) in _TAKE_NUMBERS and node.args:
            node.args[0] = self._through("__number", node.args[0])
        return self._through("__kept", node) if isinstance(node, ast.Call | ast.Subscript) else node

    def _through(self, function: str, node: ast.expr) -> ast.Call:
        self._count += 1
        return _call(function, ast.Constant(self._count), node)


def unwrapped(value: Any) -> Any:
    """A factor's value without formulaic's notes on it."""
    while hasattr(value, "__formulaic_metadata__") and hasattr(value, "__wrapped__"):
        value = value.__wrapped__
    return value


def as_rows(value: Any) -> np.ndarray:
    """A factor's value as an array, with a row for each of the table."""
    value = unwrapped(value)
    if isinstance(value, dict):
        return np.column_stack([as_rows(x) for k, x in value.items() if str(k)[:2] != "__"])
    return np.asarray(value)
