"""The models to time: those of a folder, and the built-in ones."""

import importlib
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.market import MARKET
from benchmarks.simulated import SIMULATED, Data

FIRST_RUN = "first_run"
METROPOLIS = "coin_metropolis"


@dataclass(frozen=True)
class Case:
    name: str
    source: str  # "models", "recursive", "hard", "simulated" or "market"
    declare: Callable[[Any, Data], None]
    load: Callable[[], Data]
    variables: list[str]
    check: Callable[[dict[str, np.ndarray]], dict] | None = None

    @property
    def stan_program(self) -> Path:
        return Path(__file__).parent / "stan" / f"{self.name}.stan"


def find_cases(
    folder: Path | None, sources: Sequence[str] = ("models", "recursive")
) -> dict[str, Case]:
    """Read a folder that holds `check.py`, and those of the modules `sources` that it has."""
    cases = {}
    if folder is not None:
        sys.path.insert(0, str(folder))
        check = importlib.import_module("check")
        for source in sources:
            if not (folder / f"{source}.py").exists():
                continue
            module = importlib.import_module(source)
            for name, declare in module.MODELS.items():
                variables = check.variables(check.load_reference(name))
                load, compare = partial(module.load, name), partial(check.compare, name)
                cases[name] = Case(name, source, declare, load, variables, compare)
    for source, models in ("simulated", SIMULATED), ("market", MARKET):
        for name, (declare, make_data, variables) in models.items():
            cases[name] = Case(name, source, declare, make_data, variables)
    return cases
