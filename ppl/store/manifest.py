"""The root metadata, which alone says what a store holds: replacing it commits a change."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ppl.common.files import read_file, sync_directory
from ppl.store.files import METADATA, PRIVATE, StoreError, damaged, is_vacant, write_json
from ppl.store.table import KEY, Document, Seals, Table, id_at

FORMAT_VERSION = 3
LABELS = f"{PRIVATE}/labels.json"


def digest(document: Any) -> str:
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()


def _layout(document: Document) -> str:
    """A digest of what gives an array's bytes their meaning. Zarr may respell the rest."""
    chunk = document["chunk_grid"]["configuration"]["chunk_shape"]
    names = document.get("dimension_names") or []
    return digest([document["shape"], document["data_type"], chunk, names])[:16]


@dataclass
class Manifest:
    """`tables` by group name; `labels` is the digest of that file; `run` is what resuming needs.

    `seals` has those of every group by its id, parked ones too. It is None in format 1.
    """

    chains: list[int]
    draws: int
    labels: str
    tables: dict[str, Table]
    report: dict[str, Any] = field(default_factory=dict)
    run: dict[str, Any] | None = None
    seals: dict[str, dict[str, Seals]] | None = None

    def write(self, root: Path) -> None:
        """Commit. The contents of the groups are on the disk, and their places get there first."""
        for directory in root / PRIVATE / "parked", root / PRIVATE, root:
            sync_directory(directory)
        tables = self.tables.values()
        groups = [
            {
                "name": name,
                "key": table.key,
                "id": table.id,
                "variables": table.variables,
                "layout": {key: _layout(x) for key, x in table.arrays.items()},
            }
            for name, table in self.tables.items()
        ]
        own = {k: v for k, v in vars(self).items() if k != "tables"} | {"groups": groups}
        nodes = {path: node for table in tables for path, node in table.documents().items()}
        text = json.dumps(own, allow_nan=False)  # netCDF has no nested attributes
        attributes = {"format_version": FORMAT_VERSION, "ppl": text, "checksum": digest(own)}
        write_json(
            root / METADATA,
            {
                "zarr_format": 3,
                "node_type": "group",
                "attributes": attributes,
                "consolidated_metadata": {
                    "kind": "inline",
                    "must_understand": False,
                    "metadata": nodes,
                },
            },
            durably=True,
        )

    @classmethod
    def read(cls, root: Path) -> Manifest:
        document = _read_root(root)
        own = dict(document["attributes"]["ppl"])
        nodes = document.get("consolidated_metadata") or {}
        try:
            tables = {
                g["name"]: _table(g, nodes["metadata"], own.get("seals")) for g in own.pop("groups")
            }
            manifest = cls(tables=tables, **own)
            posterior = tables["posterior"]
            for variable in posterior.variables:
                shape = posterior.arrays[variable["key"]]["shape"]
                if shape[:2] != [len(manifest.chains), manifest.draws]:
                    raise ValueError(f"{variable['name']!r} has the wrong shape, {shape}")
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise damaged(root, f"its {METADATA} is inconsistent ({error!r})") from None
        return manifest

    def pending_labels(self, root: Path) -> Path:
        """Where the labels lie while a store is being overwritten."""
        return root / PRIVATE / f"labels-{digest(self.labels)[:16]}.json"

    def read_labels(self, root: Path) -> dict[str, Any]:
        with contextlib.suppress(FileNotFoundError, ValueError):
            if digest(labels := json.loads(read_file(self.pending_labels(root)))) == self.labels:
                return labels
        try:
            labels = json.loads(read_file(root / LABELS))
        except (FileNotFoundError, ValueError) as error:
            raise damaged(root, f"{LABELS} cannot be read ({error})") from None
        if digest(labels) != self.labels:
            raise damaged(root, f"{LABELS} does not match its checksum")
        return labels


def is_store(root: Path) -> bool:
    """Whether ppl made this directory, however damaged it is now."""
    return os.path.exists(root / LABELS) or (
        (root / PRIVATE).is_dir() and id_at(root / "posterior") is not None
    )


def _read_root(root: Path) -> dict[str, Any]:
    if is_vacant(root):
        raise FileNotFoundError(f"There is no store at {root}.")
    is_ours = is_store(root)
    try:
        document = json.loads(read_file(root / METADATA))
        attributes = document["attributes"]
        version = attributes["format_version"]
        if (
            isinstance(version, int)
            and version > FORMAT_VERSION
            and (is_ours or "ppl" in attributes)
        ):
            raise StoreError(
                f"The store {root} has format version {version}, which is newer than this release "
                f"of ppl reads (up to {FORMAT_VERSION}). It needs a later ppl-bayes, from where "
                "you got this one."
            )
        if version not in range(1, FORMAT_VERSION + 1):
            raise ValueError(f"unknown format version {version!r}")
        if version >= 3:
            attributes["ppl"] = json.loads(attributes["ppl"])
        if digest(attributes["ppl"]) != attributes["checksum"]:
            raise ValueError("it does not match its checksum")
    except StoreError:
        raise
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError) as error:
        if is_ours:
            raise damaged(root, f"its {METADATA} cannot be read ({error})") from None
        raise StoreError(
            f"{root} is not a ppl store: it exists, and holds something else. A store is a "
            "directory that pm.sample(store=...) or pm.save_trace made."
        ) from None
    return document


def _table(group: dict[str, Any], nodes: dict[str, Any], seals: dict[str, Any] | None) -> Table:
    prefix = f"{group['key']}/"
    arrays = {k.removeprefix(prefix): v for k, v in nodes.items() if k.startswith(prefix)}
    if seals is not None:
        arrays = {key: arrays[key] for key in group["layout"]}
        for key, document in arrays.items():
            if _layout(document) != group["layout"][key]:
                raise ValueError(f"the shape or type of {prefix}{key} does not match its checksum")
            document["dimension_names"] = document.get("dimension_names") or []
    # A store may come from anywhere: it names no path outside itself, and no codec of its choice.
    for key in group["key"], group["id"], *arrays:
        if not KEY.fullmatch(key):
            raise ValueError(f"{key!r} is not a key")
    for key in [*arrays, *(variable["key"] for variable in group["variables"])]:
        codecs = [codec["name"] for codec in arrays[key]["codecs"]]
        if codecs not in (["bytes", "blosc", "crc32c"], ["vlen-utf8", "blosc", "crc32c"]):
            raise ValueError(f"{key!r} has the codecs {codecs}")
    return Table(
        group["key"],
        group["id"],
        group["variables"],
        arrays,
        None if seals is None else seals[group["id"]],
    )
