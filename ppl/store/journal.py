"""The store of a run, as its one writer sees it."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ppl.common.files import PARTIAL, delete_leftover, read_file, sync_directory
from ppl.store.array import StoredArray
from ppl.store.files import (
    METADATA,
    PRIVATE,
    StoreError,
    creating,
    damaged,
    files_under,
    is_vacant,
    write_json,
)
from ppl.store.identity import difference, other_release
from ppl.store.loading import stored_draws
from ppl.store.lock import locked
from ppl.store.manifest import Manifest
from ppl.store.saving import SAMPLED_GROUPS, encode_report, write_groups
from ppl.store.states import Snapshot, read_states, write_states
from ppl.store.table import Table, new_id
from ppl.trace import Report, Trace

_READ_BYTES = 2**24


def earlier_run(root: Path, resume: bool) -> dict[str, Any] | None:
    """The identity of the run that is to be continued, or None if there is no store yet."""
    if is_vacant(root):
        return None
    run = Manifest.read(root).run
    if not resume:
        with locked(root):
            raise FileExistsError(
                f"The store {root} already exists. Pass resume=True to continue its run, or "
                "choose another path."
            )
    if run is None:
        raise StoreError(
            f"The store {root} cannot be resumed: save_trace made it, so it has no sampler state. "
            "pm.sample(trace=pm.load_trace(...)) goes on from its last draws."
        )
    if cause := other_release(run["identity"]):
        raise refusal(root, cause)
    return run["identity"]


def refusal(root: Path, cause: str) -> StoreError:
    return StoreError(f"The store {root} cannot be resumed, as it was made with {cause}.")


@contextlib.contextmanager
def open_journal(
    root: Path,
    resume: bool,
    identity: Mapping[str, Any],
    empty: Trace,
    chunk_draws: int,
    keeps_warmup: bool,
) -> Iterator[Journal]:
    """Lock a store, and make it in the image of `empty` or check that it is this run's."""
    import ppl.store.chunks  # noqa: F401  (without Zarr, fail before making anything)

    with locked(root):
        if is_vacant(root):
            with creating(root):
                manifest = write_groups(empty, root, chunk_draws, keeps_warmup)
                ids = [manifest.tables[name].id for name in SAMPLED_GROUPS]
                attempts = [_new_attempt(ids)]
                manifest.run = dict(identity=identity, attempts=attempts, shown=0, finished=False)
                manifest.write(root)
            yield Journal(root, manifest)
            return
        if not resume:  # another run has made it since we looked
            raise FileExistsError(f"The store {root} already exists.")
        journal = Journal(root, Manifest.read(root))
        if cause := difference(journal.run["identity"], identity):
            raise refusal(root, cause)
        journal.verify()
        journal.tidy()
        yield journal


def _new_attempt(ids: list[str]) -> dict[str, Any]:
    return {
        "groups": ids,
        "draws": 0,
        "state": None,
        "state_checksum": None,
        "probes": {},
        "report": {},
    }


class Journal:
    """The attempts of a run: the first, those that followed divergences, and longer, thinned ones.

    Each keeps its draws and its state, so that a longer run can weigh them again as an unbroken
    one would. One is shown at the store's keys, and the others are parked.
    """

    def __init__(self, root: Path, manifest: Manifest) -> None:
        assert manifest.run is not None and manifest.seals is not None
        self._seals = manifest.seals
        self.root, self._manifest, self.run = root, manifest, manifest.run
        self.attempts: list[dict[str, Any]] = self.run["attempts"]
        self._committed = copy.deepcopy(self.run)

    def _tables(self, number: int) -> list[Table]:
        attempt, tables = self.attempts[number], self._manifest.tables
        return [
            dataclasses.replace(
                tables[name].with_draws(attempt["draws"]), id=own, seals=self._seals[own]
            )
            for name, own in zip(SAMPLED_GROUPS, attempt["groups"], strict=True)
        ]

    def draws(self, number: int) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        return stored_draws(self.root, *self._tables(number))

    def states(self, number: int) -> list[Snapshot] | None:
        attempt, chains = self.attempts[number], len(self._manifest.chains)
        name = attempt["state"]
        return name and read_states(self.root, name, attempt["state_checksum"], chains)

    def verify(self) -> None:
        """Read everything, which checks it against its checksums."""
        self._manifest.read_labels(self.root)
        tables = [t for name, t in self._manifest.tables.items() if name not in SAMPLED_GROUPS]
        for number in range(len(self.attempts)):
            self.states(number)
            tables += self._tables(number)
        for table in tables:
            for key, document in table.arrays.items():
                try:
                    json.loads(read_file(table.locate(self.root) / key / METADATA))
                except (FileNotFoundError, ValueError) as error:
                    raise damaged(self.root, f"in {table.key}/{key}, {error}") from None
                array = StoredArray(self.root, table, key)
                if document["dimension_names"][:2] != ["chain", "draw"]:
                    np.asarray(array)
                    continue
                step = math.ceil(_READ_BYTES * array.shape[1] / (array.nbytes or 1)) or 1
                for start in range(0, array.shape[1], step):
                    np.asarray(array[:, start : start + step])

    def tidy(self) -> None:
        """Delete the files that a killed run was writing."""
        groups = [t.locate(self.root) for i in range(len(self.attempts)) for t in self._tables(i)]
        paths = [group / path for group in groups for path in files_under(group)]
        for path in *paths, *self.root.glob(f"{METADATA}.*"), *(self.root / PRIVATE).iterdir():
            if PARTIAL.fullmatch(path.name):
                delete_leftover(path)

    def find_attempt(self, retries: int, thin: int) -> int | None:
        """The number of the attempt that was made after so many retries, with this thinning."""
        kinds = [(x.get("retries", i), x.get("thin", 1)) for i, x in enumerate(self.attempts)]
        return kinds.index((retries, thin)) if (retries, thin) in kinds else None

    def add_attempt(self, retries: int, thin: int, shown: int | None) -> int:
        """Begin again with no draws; show this attempt, or else `shown`. Returns its number."""
        ids = []
        for table in self._tables(-1):
            fixed = table.arrays.keys() - table.along_draws
            coordinates = {key: StoredArray(self.root, table, key) for key in fixed}
            ids.append(new_id())
            fresh = dataclasses.replace(
                table.with_draws(0), id=ids[-1], seals=self._seals.setdefault(ids[-1], {})
            )
            fresh.create(self.root, coordinates)
        self.attempts.append(_new_attempt(ids) | {"retries": retries, "thin": thin})
        self.run["shown"] = len(self.attempts) - 1 if shown is None else shown
        self.commit()
        return len(self.attempts) - 1

    def write(
        self,
        number: int,
        first: int,
        values: Mapping[str, np.ndarray],
        stats: Sequence[Mapping[str, np.ndarray]],
    ) -> None:
        """Write draws from row `first` on. Readers see them after the next commit."""
        end = first + next(iter(values.values())).shape[1]
        if first < self.attempts[number]["draws"]:  # on another machine they come out otherwise
            self.attempts[number]["draws"] = first
            self.commit()
        for table in self._tables(number):
            directory = table.locate(self.root)
            for entry in table.variables:
                source = stats[entry["step"]] if "step" in entry else values
                table.write(directory, entry["key"], source[entry["name"]], first)
            table.with_draws(end).number_draws(directory)
            for key in table.along_draws:
                sync_directory(directory / key)
        self.attempts[number]["draws"] = end

    def write_states(
        self, number: int, snapshots: Sequence[Snapshot], probes: Mapping[str, Sequence[float]]
    ) -> None:
        """`probes` has values of the model's Python functions, by which to know them again."""
        name = f"state-{new_id()}.npz"
        self.attempts[number] |= {
            "state_checksum": write_states(self.root, name, snapshots),
            "state": name,
            "probes": {key: list(map(repr, values)) for key, values in probes.items()},
        }

    def commit(self, finished: bool = False, report: Report | None = None) -> None:
        """Make all that has been written part of the store. `report` is that of the whole run."""
        manifest, shown = self._manifest, self.attempts[self.run["shown"]]
        self.run["finished"] = finished
        if self.run == self._committed and self._is_shown():
            return
        for name, table in zip(SAMPLED_GROUPS, self._tables(self.run["shown"]), strict=True):
            table.show(self.root)
            if table != manifest.tables[name]:  # for readers that ignore consolidated metadata
                for key in table.along_draws:
                    write_json(self.root / table.key / key / METADATA, table.arrays[key])
            manifest.tables[name] = table
        manifest.draws = shown["draws"]
        manifest.report = shown["report"] if report is None else encode_report(report)
        manifest.write(self.root)
        self._committed = copy.deepcopy(self.run)
        needed = {attempt["state"] for attempt in self.attempts}
        for path in (self.root / PRIVATE).glob("state-*.npz"):
            if path.name not in needed:
                delete_leftover(path)

    def _is_shown(self) -> bool:
        tables = self._tables(self.run["shown"])
        return all(table.locate(self.root).parent == self.root for table in tables)
