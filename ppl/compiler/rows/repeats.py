"""Deduplication of equal rows into one weighted row, and sorting of rows by their gather index."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ppl.compiler.rows.groups import Groups, find_groups, main_index, may_repeat, order_by
from ppl.compiler.rows.terms import Summand, Weight, masked, shape_of
from ppl.compiler.rows.view import Keys, RowView

# The share of the rows that may be left for grouping to pay.
_WORTHWHILE = 0.7
_FEWEST_TO_SORT = 256
# Sorting copies the data. Beyond so many values that is not worth it for groups that fit the cache.
_MOST_COPIED, _CACHED_GROUPS = 2**23, 2**14


@dataclass
class Bundle:
    """Terms that are computed on the same rows, so that they go on sharing work."""

    keys: Keys | None
    terms: list[Summand]
    groups: Groups | None = None

    def cost(self, view: RowView) -> int:
        return view.count if self.groups is None else len(self.groups)


def _group(bundle: Bundle, view: RowView) -> Groups | None:
    if bundle.keys is None:
        return None
    masks = [term.weight.live for term in bundle.terms]
    rows = np.arange(view.count)
    if all(mask is not None for mask in masks):
        rows = rows[np.any([view.table(mask).any(axis=1) for mask in masks], axis=0)]
    most = _WORTHWHILE * view.count
    if len(rows) > most and not may_repeat(bundle.keys.values(), rows):
        return None
    groups = find_groups(bundle.keys.values(), rows)
    return groups if len(groups) <= most else None


def _bundles(keyed: list[tuple[Summand, Keys | None]], view: RowView) -> list[Bundle]:
    by_keys: dict[frozenset | None, Bundle] = {}
    for term, keys in keyed:
        name = None if keys is None else frozenset(keys)
        by_keys.setdefault(name, Bundle(keys, [])).terms.append(term)
    kept: list[Bundle] = []
    for bundle in sorted(by_keys.values(), key=lambda bundle: -len(bundle.keys or ())):
        bundle.groups = _group(bundle, view)
        # Finer groups serve these terms too. Unless they are many more, one loop beats two.
        hosts = [
            host
            for host in kept
            if host.keys
            and bundle.keys
            and bundle.keys.keys() <= host.keys.keys()
            and (host.groups is None or len(host.groups.rows) == view.count)
            and host.cost(view) <= 2 * bundle.cost(view)
        ]
        if hosts:
            hosts[0].terms += bundle.terms
        else:
            kept.append(bundle)
    return kept


def _on_groups(terms: list[Summand], groups: Groups, view: RowView) -> list[Summand]:
    select, made = view.on_rows(groups.first), []
    shape = view.from_table(view.table(0.0)[: len(groups)]).shape
    for factors, weight, is_condition in terms:
        if not weight.is_uniform or len(groups) < len(groups.rows):
            sums = np.add.reduceat(view.table(weight.value)[groups.rows], groups.starts)
            value, live = view.from_table(sums), weight.live
            weight = Weight(value)
            if live is not None:
                live = np.logical_or.reduceat(view.table(live)[groups.rows], groups.starts)
                weight = masked(value, view.from_table(live))
        factors = select(factors)
        made.append(Summand(factors, weight.summed(shape, shape_of(factors)), is_condition))
    return made


def group_repeats(
    keyed: list[tuple[Summand, Keys | None]], view: RowView
) -> tuple[list[Summand], list[Summand]]:
    """The terms that grouping shortens, in their new form; and the others."""
    made, left = [], []
    for bundle in _bundles(keyed, view):
        if bundle.groups is None:
            left += bundle.terms
        else:
            made += _on_groups(bundle.terms, bundle.groups, view)
    return made, left


def sort_rows(terms: list[Summand], view: RowView) -> list[Summand]:
    """The terms, with the rows in the order of their main index where all can follow it."""
    if view.count < _FEWEST_TO_SORT or view.axis is None:
        return terms
    keyed = [(term, view.keys(term.factors)) for term in terms]
    main = main_index(key for _, keys in keyed for key in (keys or {}).values())
    if main is None or np.all(np.diff(main.table[:, 0]) >= 0):
        return terms
    sizes = {place: key.table.size for _, keys in keyed for place, key in (keys or {}).items()}
    if sum(sizes.values()) > _MOST_COPIED and main.indexes < _CACHED_GROUPS:
        return terms
    rows = np.arange(view.count)
    singly = Groups(order_by(main, rows), rows)
    free = [term for term, keys in keyed if keys is not None]
    return _on_groups(free, singly, view) + [term for term, keys in keyed if keys is None]
