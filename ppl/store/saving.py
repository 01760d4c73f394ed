"""From a trace to a store."""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import Any

import numpy as np

from ppl.store.files import (
    PRIVATE,
    creating,
    is_vacant,
    parked_groups,
    read_path,
    write_json,
)
from ppl.store.labels import encode_labels
from ppl.store.lock import locked
from ppl.store.manifest import LABELS, Manifest, digest, is_store
from ppl.store.replacing import discard_unused, replace_contents
from ppl.store.table import Keys, describe
from ppl.trace import Draws, Report, Trace
from ppl.trace.datasets import DATA_GROUPS
from ppl.trace.trace import ARVIZ_STAT_NAMES
from ppl.trace.warmup import warmup_length

SAMPLED_GROUPS = "posterior", "sample_stats"


def save_trace(trace: Trace, directory: Any = None, overwrite: bool = False) -> str:
    """Write a trace as a Zarr store, which `load_trace` and xarray open, and return its path.

    The store has the draws, statistics, report, labels and data, and the groups that were added
    with `trace.extend`. By default `directory` is a new `.ppl_1.trace`, `.ppl_2.trace`, ...
    `overwrite=True` replaces a store, once the new one is whole, and never anything else. Traces
    that this process opened from the old store keep their draws.

    >>> pm.save_trace(trace, "fit.zarr")
    """
    if not isinstance(trace, Trace):
        raise TypeError(f"save_trace takes a trace and then a path, not {type(trace).__name__}.")
    if directory is None:
        names = (Path(f".ppl_{number}.trace") for number in itertools.count(1))
        directory = next(name for name in names if not name.exists())
    root = read_path(directory)
    import ppl.store.chunks  # noqa: F401  (without Zarr, fail before making anything)

    if is_vacant(root):
        _save(trace, root)
        return str(directory)
    if not overwrite:
        raise FileExistsError(f"{root} already exists. Pass overwrite=True to replace a store.")
    if not is_store(root):
        raise FileExistsError(f"{root} is not a ppl store, so it is not overwritten.")
    with locked(root):
        earlier = parked_groups(root)
        try:
            replace_contents(root, *_park_groups(trace, root))
            earlier = set()
        finally:
            discard_unused(root, parked_groups(root) - earlier)
    return str(directory)


def _save(trace: Trace, root: Path) -> None:
    with locked(root):
        if not is_vacant(root):
            raise FileExistsError(f"{root} already exists.")
        with creating(root):
            write_groups(trace, root).write(root)


def write_groups(
    trace: Trace, root: Path, chunk_draws: int | None = None, keeps_warmup: bool = False
) -> Manifest:
    """Write all of a new store but its manifest. The last two arguments are for a run to come."""
    manifest, labels = _park_groups(trace, root, chunk_draws, keeps_warmup)
    for table in manifest.tables.values():
        table.show(root)
    write_json(root / LABELS, labels)
    return manifest


def _park_groups(
    trace: Trace, root: Path, chunk_draws: int | None = None, keeps_warmup: bool = False
) -> tuple[Manifest, dict[str, Any]]:
    """Write a trace's groups where no reader looks, and return their manifest and labels."""
    origin, keys = trace.origin, Keys([PRIVATE])
    labels: dict[str, Any] = {
        "dims": {name: list(dims) for name, dims in origin.dims.items()},
        "coords": {dim: encode_labels(dim, each) for dim, each in origin.coords.items()},
        "groups": {},
        "fingerprint": origin.fingerprint,
    }
    stats = [(i, k, v) for i, step in enumerate(trace.step_stats) for k, v in step.items()]
    # Under ArviZ's own names, warm-up would be summarised as if it were part of the posterior.
    prefix = "warmup_and_" if keeps_warmup or warmup_length(trace) else ""
    tables = {}
    for name in dict.fromkeys([*SAMPLED_GROUPS, *trace.groups()]):
        if name == "sample_stats":
            variables = [Draws(ARVIZ_STAT_NAMES.get(k, k), v) for _, k, v in stats]
        elif name != "log_likelihood" or trace.stores(name):
            variables = list(trace.group(name).values())
        else:
            continue
        is_sampled = name in SAMPLED_GROUPS
        table, values = describe(
            keys.new(prefix * is_sampled + name),
            variables,
            trace.chains if is_sampled else None,
            chunk_draws,
            sampled=name not in DATA_GROUPS,
        )
        if name == "sample_stats":
            for entry, (step, stat, _) in zip(table.variables, stats, strict=True):
                entry.update(name=stat, step=step)
        elif not is_sampled and name not in DATA_GROUPS:
            axes = labels["groups"].setdefault(name, {})
            for entry, draws in zip(table.variables, variables, strict=True):
                names = table.arrays[entry["key"]]["dimension_names"][2:]
                for axis, (dim, each) in zip(names, draws.coords.items(), strict=True):
                    axes[axis] = axes.get(axis) or encode_labels(dim, each)
        values |= {e["key"]: d.source for e, d in zip(table.variables, variables, strict=True)}
        table.create(root, values)
        tables[name] = table
    chains, report = [int(number) for number in trace.chains], encode_report(trace.report)
    seals = {table.id: table.seals or {} for table in tables.values()}
    return Manifest(chains, len(trace), digest(labels), tables, report, seals=seals), labels


def encode_report(report: Report) -> dict[str, Any]:
    fields = {k: np.asarray(v).tolist() for k, v in vars(report).items() if k != "modes" or v}
    if not report.plan:
        fields.pop("plan", None)
    if report.thin == 1:
        del fields["thin"]
    if (evidence := vars(report)["log_marginal_likelihood"]) is not None:  # JSON has no -inf
        fields["log_marginal_likelihood"] = np.asarray(evidence, float).astype(str).tolist()
    return fields
