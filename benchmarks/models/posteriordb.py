"""Data and reference draws from a checkout of https://github.com/stan-dev/posteriordb."""

import json
import zipfile
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.models import Case, Data, Draws

# A model, the name of its posterior in posteriordb, and its variables.
Entry = tuple[Callable[[Any, Data], None], str, str]


def _unzipped(folder: Path, name: str) -> Any:
    with zipfile.ZipFile(folder / f"{name}.json.zip") as archive:
        return json.loads(archive.read(f"{name}.json"))


def read_data(database: Path, name: str) -> Data:
    fields = _unzipped(database / "data" / "data", name)
    return {key: np.array(x) if isinstance(x, list) else x for key, x in fields.items()}


def read_draws(database: Path, name: str) -> Draws:
    """Scalars and vectors, whose elements are stored in order as `beta[1]`, `beta[2]` and so on."""
    chains = _unzipped(database / "reference_posteriors" / "draws" / "draws", name)
    elements = defaultdict(list)
    for label in chains[0]:
        elements[label.partition("[")[0]].append([chain[label] for chain in chains])
    return {variable: np.stack(x, axis=2) for variable, x in elements.items()}


def from_checkout(checkout: Path | None, entries: list[Entry]) -> dict[str, Case]:
    if checkout is None:
        names = ", ".join(declare.__name__ for declare, *_ in entries)
        print(f"Left out, since --posteriordb is not given: {names}.")
        return {}
    database, cases = checkout / "posterior_database", {}
    for declare, posterior, variables in entries:
        data, _, model = posterior.partition("-")  # with no model, only the data are posteriordb's
        known = partial(read_draws, database, posterior) if model else None
        load = partial(read_data, database, data)
        cases[declare.__name__] = Case(declare, load, variables.split(), known)
    return cases
