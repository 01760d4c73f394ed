"""A formula and a table as a response, a design matrix and groups; and the same for new rows."""

from __future__ import annotations

import contextlib
import logging
import sys
from collections import ChainMap
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ppl.common.arrays import first_offender
from ppl.common.extras import import_extra
from ppl.common.labels import mention
from ppl.common.rows import along_rows
from ppl.glm.factors import Factor, as_rows, unwrapped
from ppl.glm.formula import parse
from ppl.glm.frame import Frame
from ppl.glm.grouping import Grouping, Membership
from ppl.glm.table import read_table, text_as_objects

log = logging.getLogger("ppl")


class GroupDesign(NamedTuple):
    """The columns `z`, whose coefficients differ by group. The intercept's label is "1"."""

    z: np.ndarray
    labels: list[str]
    grouping: Grouping
    membership: Membership
    is_correlated: bool


@dataclass(frozen=True, eq=False)
class Design:
    """A design matrix `x` and response `y`, of the complete `rows`; `index` labels all rows."""

    x: np.ndarray
    y: np.ndarray | None
    labels: list[str]
    offset: np.ndarray | None
    groups: dict[int, GroupDesign]  # by their place among the formula's group terms
    rows: np.ndarray
    index: Any
    reader: Reader

    def complete(self, what: str, value: Any) -> Any:
        """A value that is given for each row of the table, for the rows that are kept."""
        value = along_rows(what, value, self.index, "the table", is_column=True)
        if np.shape(value) != (len(self.index),):
            return value
        if hasattr(value, "op"):
            return value if len(self.rows) == len(self.index) else value[self.rows]
        return np.asanyarray(value)[self.rows]

    def at(self, data: Any, groupings: Collection[str]) -> Design:
        """The design of new rows, with the group terms of these groupings only."""
        source = read_table(data)
        with _reading(self.reader.formula, source):
            design = self.reader.new_design(source, groupings)
        if gaps := len(source) - len(design.rows):
            log.warning("%d of %d rows have a missing value, and predict NaN.", gaps, len(source))
        return design


def namespace_of_caller(depth: int) -> Mapping[str, Any]:
    """The names that are visible `depth` frames above the function that calls this one."""
    frame = sys._getframe(depth + 2)
    return ChainMap(frame.f_locals, frame.f_globals)


def read_design(formula: str, data: Any, namespace: Mapping[str, Any]) -> Design:
    import_extra("formulaic", "A formula")
    source = read_table(data)
    with _reading(formula, source):
        design = Reader(formula, source, namespace).fitted_design(source.index)
    if dropped := len(source) - len(design.rows):
        log.warning("%d of %d rows have a missing value and are left out.", dropped, len(source))
    return design


@contextlib.contextmanager
def _reading(formula: str, source: Any) -> Iterator[None]:
    from formulaic.errors import FormulaicError

    try:
        yield
    except FormulaicError as error:
        columns = ", ".join(map(str, source.columns))
        raise ValueError(f"{formula!r} does not work on the columns {columns}: {error}") from error


class Reader:
    """A formula, with all that it learns from the table of the fit."""

    def __init__(self, formula: str, source: Any, namespace: Mapping[str, Any]) -> None:
        self.formula, parts = formula, parse(formula, list(source.columns))
        self._response = None if parts.response is None else Columns(parts.response)
        self._common, self._offsets = Columns(parts.common), parts.offsets
        self._groups = [(Columns(x.effects), x.by, x.is_correlated) for x in parts.groups]
        self._groupings: dict[str, Grouping] = {}
        left = [] if self._response is None else self._response.factors
        factors = [*left, *self._factors(range(len(self._groups)))]
        self._frame = Frame(source, factors, namespace, [x.label for x in left])

    def _factors(self, places: Collection[int]) -> list[Factor]:
        groups = [self._groups[i] for i in places]
        inner = [factor for columns, by, _ in groups for factor in (*columns.factors, *by)]
        return [*self._common.factors, *self._offsets, *inner]

    def fitted_design(self, index: Any) -> Design:
        return self._design(self._frame.table, index, range(len(self._groups)), self._response)

    def new_design(self, source: Any, groupings: Collection[str]) -> Design:
        places = [i for i, (_, by, _) in enumerate(self._groups) if _name(by) in groupings]
        table = self._frame.new_table(source, self._factors(places))
        return self._design(table, source.index, places, None)

    def _design(
        self, table: Any, index: Any, places: Collection[int], response: Columns | None
    ) -> Design:
        if not len(table):
            raise ValueError(f"The data have no complete row for {self.formula!r}.")
        y = None if response is None else _response(self.formula, response.read(self._frame, table))
        x, labels = self._common.matrix(self._frame, table)
        offsets = [self._offset(factor, table) for factor in self._offsets]
        offset = np.sum(offsets, axis=0) if offsets else None
        groups = {place: self._group_design(place, table) for place in places}
        return Design(x, y, labels, offset, groups, table.index.to_numpy(), index, self)

    def _offset(self, factor: Factor, table: Any) -> np.ndarray:
        what, values = f"offset({factor.label})", as_rows(self._frame.value(factor, table))
        if values.dtype.kind not in "biuf" or values.shape not in ((), (len(table),)):
            raise ValueError(f"{what} must give a number for each row.")
        values = np.broadcast_to(values.astype(float), len(table))
        check_finite(what, values)
        return values

    def _group_design(self, place: int, table: Any) -> GroupDesign:
        columns, by, is_correlated = self._groups[place]
        values = [self._frame.value(factor, table) for factor in by]
        if any(len(as_rows(x).shape) != 1 or len(x) != len(table) for x in values):
            raise ValueError(f"`{_name(by)}` must give one group for each row of the table.")
        if (name := _name(by)) not in self._groupings:
            self._groupings[name] = Grouping([factor.label for factor in by], values)
        z, labels = columns.matrix(self._frame, table)
        if not labels:
            raise ValueError(f"A group term of {name!r} has no effect but one constant category.")
        labels = ["1" if label == "Intercept" else label for label in labels]
        grouping = self._groupings[name]
        return GroupDesign(z, labels, grouping, grouping.membership(values), is_correlated)


def _name(by: list[Factor]) -> str:
    return ":".join(factor.label for factor in by)


class Columns:
    """Terms as the columns of a matrix. formulaic encodes the factors' values, as it first did."""

    def __init__(self, terms: Any) -> None:
        theirs = [x for term in terms for x in term.factors if x.eval_method.value != "literal"]
        self.factors = [Factor.of(x) for x in dict.fromkeys(theirs)]
        for factor in theirs:
            factor.eval_method = "lookup"
        self._spec = terms
        self._levels: dict[str, set[Any]] = {}
        self._flags: set[str] = set()

    def read(self, frame: Frame, table: Any) -> Any:
        """formulaic's matrix."""
        values = {x.label: frame.value(x, table) for x in self.factors}
        values = {x.label: x.as_number(0, values[x.label]) for x in self.factors}
        values = {label: text_as_objects(x, table.index) for label, x in values.items()}
        for label, known in self._levels.items():
            if unknown := [x for x in _distinct(values[label]) if x not in known]:
                raise ValueError(
                    f"`{label}` has {mention(unknown)}, for which the fit has no coefficient. Only "
                    "a group term, such as (1 | g), predicts for categories that it has not seen."
                )
        try:
            matrix = self._spec.get_model_matrix(table[[]], context=values, na_action="raise")
        except ValueError as error:
            if "null values" not in str(error):
                raise
            raise ValueError(
                "A term is undefined in rows that have no gap, as the log of a negative number is: "
                f"{error} Change the term, or leave those rows out."
            ) from error
        if table is frame.table:
            self._learn(matrix.model_spec, values)
        return matrix

    def _learn(self, spec: Any, values: Mapping[str, Any]) -> None:
        self._spec = spec
        for label, (kind, state) in spec.encoder_state.items():
            if kind.value == "categorical":
                self._levels[label] = {*state.get("categories", ()), *_distinct(values[label])}
        columns = [x.label for x in self.factors if x.is_column]
        self._flags = {x for x in columns if getattr(values[x], "dtype", None) == np.dtype(bool)}

    def matrix(self, frame: Frame, table: Any) -> tuple[np.ndarray, list[str]]:
        matrix = self.read(frame, table)
        # PyMC3 named the coefficient of a column of truth values as that of a category.
        labels = [
            ":".join(f"{x}[T.True]" if x in self._flags else x for x in label.split(":"))
            for label in matrix.columns
        ]
        values = matrix.to_numpy(float)
        for label, column in zip(labels, values.T, strict=True):
            check_finite(f"The column {label!r}", column)
        return values, labels


def _distinct(value: Any) -> list[Any]:
    import pandas as pd

    value = unwrapped(value)
    return [] if isinstance(value, dict) else pd.Series(value).dropna().unique().tolist()


def check_finite(what: str, column: np.ndarray) -> None:
    if not np.isfinite(column).all():
        offender = first_offender(~np.isfinite(column), column)
        raise ValueError(f"{what} must be finite, but holds {offender}.")


def _response(formula: str, left: Any) -> np.ndarray:
    """The one column, or for two categories whether a row has the second."""
    kinds = [kind.value for kind, _ in left.model_spec.encoder_state.values()]
    is_label, columns = "categorical" in kinds, ", ".join(map(str, left.columns))
    if is_label and left.shape[1] == 1:
        raise ValueError(
            f"The response of {formula!r} has the one category {columns}, which does not show "
            "whether it counts as 0 or as 1. Write it as a comparison, such as I(y == 'yes')."
        )
    if left.shape[1] != 1 + is_label or len(left.model_spec.terms) != 1:
        raise ValueError(
            f"The response of {formula!r} must be one column of numbers or of two categories, but "
            f"it has the columns {columns}. For successes out of several trials, "
            "use pm.glm.families.Binomial(priors={'n': trials})."
        )
    return left.to_numpy(float)[:, -1]
