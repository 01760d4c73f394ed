"""Where in the posterior the divergences gather."""

from __future__ import annotations

import numpy as np
from scipy.special import ndtri

from ppl.stats.batches import for_each_element
from ppl.trace import Draws

MOST_DIVERGENT = 100
MOST_OTHERS = 200
SHARE_DESCRIBED = 0.8
MOST_NAMED = 3


def describe_region(variables: list[Draws], diverging: np.ndarray) -> str:
    """A sentence that names the elements in whose tails the divergent draws lie."""
    divergent = _spaced(np.flatnonzero(diverging), MOST_DIVERGENT)
    others = _spaced(np.flatnonzero(~diverging), MOST_OTHERS)
    if not len(others):
        return ""
    picked = np.unravel_index(np.concatenate([divergent, others]), diverging.shape)
    count = len(divergent)

    def shift(values: np.ndarray) -> np.ndarray:
        """The chance that a divergent draw is above another draw, less the chance it is below."""
        ours, theirs = values[:, 0, :count, None], values[:, 0, None, count:]
        above, below = (
            np.count_nonzero(side, axis=(1, 2)) for side in (ours > theirs, ours < theirs)
        )
        return (above - below) / (count * len(others))

    candidates = []
    for draws in variables:
        shifts = for_each_element([Draws(draws.name, draws.values[picked][None])], shift)
        index = int(np.abs(shifts).argmax())
        # Mann and Whitney's test, allowing for the search over all variables and elements.
        z = abs(shifts[index]) / np.sqrt((count + len(others) + 1) / (3 * count * len(others)))
        needed = -ndtri(0.025 / (len(variables) * draws.size))
        is_clear = z > needed and abs(shifts[index]) > 0.3
        candidates.append((is_clear, z - needed, draws, index, shifts[index] < 0))
    candidates.sort(key=lambda candidate: candidate[:2], reverse=True)
    clear = [candidate for candidate in candidates if candidate[0]][:MOST_NAMED]
    regions = "; ".join(_region(*each[2:], diverging) for each in clear or candidates[:1])
    if clear:
        return f"They gather where {regions}."
    return f"No region stands out clearly; the likeliest is where {regions}."


def _region(draws: Draws, index: int, is_low: bool, diverging: np.ndarray) -> str:
    values = draws.elements(index).astype(float)
    signed = values if is_low else -values
    ordered = np.sort(signed[diverging])
    edge = ordered[int(np.ceil(SHARE_DESCRIBED * len(ordered))) - 1]
    inside = signed <= edge
    bound = f"below {edge:.3g}" if is_low else f"above {-edge:.3g}"
    of_them = f"{percent(inside[diverging].mean())} of them, " if len(ordered) > 1 else ""
    return f"{draws.label(index)} is {bound} ({of_them}{percent(inside.mean())} of all draws)"


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.1 else f"{100 * share:.2g}%"


def _spaced(indices: np.ndarray, most: int) -> np.ndarray:
    return indices[:: -(-len(indices) // most) or 1]
