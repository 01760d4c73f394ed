"""Modes in the user's words: where each is, on the variables' own scales."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ppl.model import Joint
from ppl.model.joint.layout import element_label

MOST_NAMED, MOST_SHOWN = 4, 6  # modes, and elements of a variable


def places(joint: Joint, vars: Any, centres: np.ndarray) -> list[dict[str, Any]]:
    """The variables at each row of unconstrained values."""
    states = np.tile(joint.start_state(), (len(centres), 1))
    states[:, joint.layout.indices(vars)] = centres
    values = joint.expand(states, [slot.natural_name for slot in joint.layout.select(vars)])
    return [{name: x[i].tolist() for name, x in values.items()} for i in range(len(centres))]


def named(
    joint: Joint, vars: Any, weights: np.ndarray, centres: np.ndarray, factors: Sequence[np.ndarray]
) -> str:
    """The heaviest modes by the one element that tells them apart best: '62% at x = 1.3, ...'."""
    shown = max(2, min(MOST_NAMED, int(np.sum(weights >= 0.005))))
    centres, widths = centres[:shown], np.linalg.norm(factors[:shown], axis=2)
    element = int(np.argmax(centres.std(axis=0) / widths.mean(axis=0)))
    slots = [slot for slot in joint.layout.select(vars) for _ in range(slot.size)]
    slot = slots[element]
    values = [np.asarray(place[slot.natural_name]) for place in places(joint, vars, centres)]
    index = element - slots.index(slot)
    if values[0].shape != slot.shape:
        index = int(np.std(values, axis=0).argmax())
    label = element_label(slot.natural_name, values[0].shape, index)
    texts = [f"{label} = {x.flat[index]:.4g}" for x in values]
    gaps = np.diff(np.sort(centres[:, element]))
    if gaps.min() < widths[:, element].min() and values[0].size <= MOST_SHOWN:
        texts = [f"{slot.natural_name} = {_rounded(x)}" for x in values]
    parts = [f"{_share(w)} at {text}" for w, text in zip(weights, texts, strict=False)]
    return ", ".join(parts) + f" and {len(weights) - shown} more" * (len(weights) > shown)


def _rounded(x: np.ndarray) -> str:
    return f"[{', '.join(map(_rounded, x))}]" if x.ndim else f"{x:.3g}"


def _share(weight: float) -> str:
    return "under 1%" if weight < 0.005 else "over 99%" if weight > 0.995 else f"about {weight:.0%}"
