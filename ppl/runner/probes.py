"""Whether a model's Python functions give what they gave when its run was stored.

Digests know all the rest of a model, but these only by name.
"""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl.runner.run import Run

RECHECK_SECONDS = 5.0
_BLOCK_VALUES = 2**20
_DENSITY = ""  # no variable has this name


def probe(run: Run) -> dict[str, list[float]]:
    """For the log-density and the deterministics that call Python, a number at each chain."""
    joint, found = run.plan.joint, {}
    if run.options.density_calls_python:
        found[_DENSITY] = [float(sum(joint.term_values(c.position).values())) for c in run.chains]
    if run.python_outputs:
        states = np.stack([chain.position for chain in run.chains])
        for name, values in joint.expand(states, run.python_outputs).items():
            rows = np.nan_to_num(values.reshape(len(states), -1).astype(float), posinf=1, neginf=-1)
            # Unequal weights, since a sum alone is 1 for any shares.
            found[name] = (rows @ np.sqrt(np.arange(1, rows.shape[1] + 1))).tolist()
    return found


def changed_function(run: Run, probes: Mapping[str, Any], draws: Mapping[str, Any]) -> str | None:
    """What now has other values than in the stored `probes` and `draws`, in words."""
    now = probe(run)
    if _DENSITY in now and not _agree(probes[_DENSITY], now[_DENSITY], atol=1e-9):
        return "a Python function in it"
    again = probe(run) if run.python_outputs else {}
    # A function that draws random numbers has no values to compare.
    names = [name for name in run.python_outputs if _agree(now[name], again[name])]
    changed = next((name for name in names if not _agree(probes[name], now[name])), None)
    changed = changed or _changed_in_draws(run, names, draws)
    return changed and f"the Python function of {changed!r}"


def _changed_in_draws(run: Run, names: list[str], draws: Mapping[str, Any]) -> str | None:
    """Compute the deterministics again from the last draws back, for a limited time."""
    joint = run.plan.joint
    if not names or any(slot.name not in draws for slot in joint.layout):
        return None
    chains, end = draws[names[0]].shape[:2]
    values = joint.layout.size + joint.bytes_per_draw(names) // 8
    count, longest = 1, 1 + _BLOCK_VALUES // (chains * values)
    deadline = time.perf_counter() + RECHECK_SECONDS
    while end > 0 and time.perf_counter() < deadline:
        start = max(end - count, 0)
        parts = [
            np.asarray(draws[slot.name][:, start:end], float).reshape(
                chains, end - start, slot.size
            )
            for slot in joint.layout
        ]
        for name, found in joint.expand(np.concatenate(parts, axis=2), names).items():
            if not _agree(draws[name][:, start:end], found):
                return name
        end, count = start, min(2 * count, longest)
    return None


def _agree(stored: Any, present: Any, atol: float | None = None) -> bool:
    stored = np.asarray(stored, float)
    if atol is None:
        atol = 1e-12 * np.abs(stored[np.isfinite(stored)]).max(initial=0.0)
    return np.allclose(stored, present, rtol=1e-9, atol=atol, equal_nan=True)
