"""From a store to a trace."""

from __future__ import annotations

import dataclasses
import functools
import json
import logging
from pathlib import Path
from typing import Any

import numpy as np

from ppl.common.files import read_file
from ppl.distributions.context import open_models
from ppl.model import Joint, Model, modelcontext
from ppl.store.array import StoredArray
from ppl.store.files import METADATA, damaged, read_path
from ppl.store.labels import decode_labels
from ppl.store.manifest import Manifest
from ppl.store.table import Table
from ppl.trace import Draws, Report, Trace
from ppl.trace.datasets import DATA_GROUPS
from ppl.trace.draws import SAMPLE_DIMS
from ppl.trace.origin import Origin

log = logging.getLogger("ppl")


def load_trace(directory: Any, model: Model | None = None) -> Trace:
    """Open a store as a trace, which reads its draws from the disk when they are asked for.

    The store may be one that a run is still writing, or was writing when it crashed: the trace
    has the draws that were saved when it was opened. Only the log-likelihood needs a `model`. The
    model of an open `with` block serves if it has the store's variables and data.

    >>> trace = pm.load_trace("fit.zarr")
    >>> trace["mu", -1000:].mean()
    """
    root = read_path(directory)
    listed = Manifest.read(root)
    manifest, shortfall = as_held(root, listed)
    labels, tables = manifest.read_labels(root), manifest.tables
    values, stats = stored_draws(root, tables["posterior"], tables["sample_stats"])
    trace = Trace(values, stats, chains=manifest.chains, report=_report(manifest))
    if shortfall:
        log.warning("%s", shortfall)
        trace.report.warnings = [shortfall]  # the others were about all the draws
        if trace.report.n_draws is not None:
            trace.report.n_draws = max(trace.report.n_draws - listed.draws + manifest.draws, 0)
    data: dict[str, Any] = {
        name: {key: np.asarray(array) for key, array in _arrays(root, tables[name]).items()}
        for name in DATA_GROUPS
        if name in tables
    }
    trace.origin = Origin(
        {name: tuple(dims) for name, dims in labels["dims"].items()},
        {dim: decode_labels(each) for dim, each in labels["coords"].items()},
        why_no_likelihood="a store holds no model",
        fingerprint=labels.get("fingerprint"),
        **data,
    )
    trace.add_groups({k: _group(root, tables[k], axes) for k, axes in labels["groups"].items()})

    if model is not None:
        model = modelcontext(model)
        if difference := _other_variables(trace, model):
            raise ValueError(f"The store {root} is not of this model: {difference}.")
    elif open_models():
        model = modelcontext()
        if not _fits(trace, model):
            model = None
    if model is not None:
        trace.model, trace.origin = model, trace.origin.with_likelihood_of(model)
    return trace


def stored_draws(
    root: Path, posterior: Table, sample_stats: Table
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The values and the statistics, as `Trace` takes them."""
    count = 1 + max((entry["step"] for entry in sample_stats.variables), default=-1)
    stats: list[dict[str, Any]] = [{} for _ in range(count)]
    for entry in sample_stats.variables:
        stats[entry["step"]][entry["name"]] = StoredArray(root, sample_stats, entry["key"])
    return _arrays(root, posterior), stats


def _arrays(root: Path, table: Table) -> dict[str, StoredArray]:
    return {entry["name"]: StoredArray(root, table, entry["key"]) for entry in table.variables}


def _group(root: Path, table: Table, axes: dict[str, Any]) -> dict[str, Draws]:
    labels, group = {axis: decode_labels(each) for axis, each in axes.items()}, {}
    for entry in table.variables:
        name, key, dims = entry["name"], entry["key"], entry["dims"]
        own = [labels[axis] for axis in table.arrays[key]["dimension_names"][2:]]
        coords = dict(zip(dims, own, strict=True))
        group[name] = Draws(name, StoredArray(root, table, key), dims, coords)
    return group


def _report(manifest: Manifest) -> Report:
    report = Report(**manifest.report)
    if (evidence := manifest.report.get("log_marginal_likelihood")) is not None:
        report.log_marginal_likelihood = np.array(evidence).astype(float)
    if manifest.run and not manifest.run["finished"]:
        report.warnings = [
            f"The run has not finished: it has saved {manifest.draws:,} draws in each chain.",
            *report.warnings,
        ]
    return report


def _fits(trace: Trace, model: Model) -> bool:
    try:
        return not _other_variables(trace, model) and _has_same_data(trace, model)
    except (ValueError, IndexError):  # its data were set for prediction, so it has no density
        return False


def _other_variables(trace: Trace, model: Model) -> str | None:
    shapes, group = Joint(trace.origin.contents_of(model)).shapes, trace.group("posterior")
    shared = [name for name in group if name in shapes]
    for name in shared:
        if group[name].shape != shapes[name]:
            return f"{name!r} has shape {group[name].shape} in it and {shapes[name]} in the model"
    return None if shared else "they have no variable in common"


def _has_same_data(trace: Trace, model: Model) -> bool:
    ours, theirs = trace.origin, model.snapshot()
    pairs = [(getattr(ours, name), getattr(theirs, name)) for name in DATA_GROUPS]
    return all(
        a.keys() == b.keys() and all(np.array_equal(a[k], b[k], equal_nan=True) for k in a)
        for a, b in pairs
    )


def as_held(root: Path, manifest: Manifest) -> tuple[Manifest, str | None]:
    """The manifest, cut to the first draws that every array of a run has; and why, if it is cut."""
    held, shortest = manifest.draws, ""
    for table in manifest.tables.values():
        for key in (variable["key"] for variable in table.variables):
            is_growing = manifest.run is not None and _is_sampled(table, key)
            if table.seals is None:
                draws = table.reading(root, key, functools.partial(_own_draws, table, key))
            elif is_growing:
                draws = table.reading(root, key, functools.partial(_sealed_draws, table, key))
            if is_growing and draws is not None and draws < held:
                held, shortest = draws, f"{table.key}/{key}"
    if held == manifest.draws:
        return manifest, None
    if not held:
        raise damaged(root, f"{shortest} has none of its {manifest.draws:,} draws")
    tables = {
        name: table.with_draws(held)
        if all(_is_sampled(table, variable["key"]) for variable in table.variables)
        else table
        for name, table in manifest.tables.items()
    }
    return dataclasses.replace(manifest, draws=held, tables=tables), (
        f"The store {root} holds only the first {held:,} of its {manifest.draws:,} draws in each "
        f"chain: {shortest} lacks the others. It was copied during the run, or is damaged."
    )


def _is_sampled(table: Table, key: str) -> bool:
    return tuple(table.arrays[key]["dimension_names"][:2]) == SAMPLE_DIMS


def _sealed_draws(table: Table, key: str, directory: Path) -> int:
    return table.chunks(directory, key).draws_held()


def _own_draws(table: Table, key: str, directory: Path) -> int | None:
    """Format 1 has no seals, but the metadata beside an array's chunks is a second witness."""
    listed, draws = table.arrays[key], None
    try:
        own = json.loads(read_file(directory / key / METADATA))
        if _is_sampled(table, key):
            draws, own["shape"][1] = int(own["shape"][1]), listed["shape"][1]
        agrees = all(own[field] == listed[field] for field in ("shape", "data_type", "chunk_grid"))
    except (LookupError, TypeError, ValueError):
        agrees = False
    if not agrees:
        raise ValueError(f"its {METADATA} does not agree with that of the store")
    return draws
