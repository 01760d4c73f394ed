"""The draws that a store really holds: a copy of a running one can have fewer than it lists."""

from __future__ import annotations

import dataclasses
import functools
import json
from pathlib import Path

from ppl.store.files import METADATA, damaged
from ppl.store.manifest import Manifest
from ppl.store.table import Table
from ppl.trace.draws import SAMPLE_DIMS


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
        own = json.loads((directory / key / METADATA).read_bytes())
        if _is_sampled(table, key):
            draws, own["shape"][1] = int(own["shape"][1]), listed["shape"][1]
        agrees = all(own[field] == listed[field] for field in ("shape", "data_type", "chunk_grid"))
    except (LookupError, TypeError, ValueError):
        agrees = False
    if not agrees:
        raise ValueError(f"its {METADATA} does not agree with that of the store")
    return draws
