"""The tops that a near symmetry takes the known ones to: with labels swapped, or signs flipped.

Random climbs find most of the 24 orders of four components. One that they miss is a wrong answer.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np

from ppl.graph import Placeholder
from ppl.model import Joint
from ppl.steps.modes.search import Search, Tops

Move = Callable[[np.ndarray], np.ndarray]

DEPTH = 12.0  # below the highest top, down to which images are looked for
MOST_FLIPS, MOST_SLICES = 32, 8
GRADIENTS_EACH = 500


def with_images(search: Search, tops: Tops, swaps: Sequence[Move], most: int) -> Tops:
    """Climb from the images of the high tops, and from theirs, until there are `most` of those."""
    done: set[bytes] = set()
    moves = [*swaps, *_flips(tops)]
    while moves:
        high = tops.take(np.flatnonzero(tops.heights > tops.heights[0] - DEPTH))
        fresh = [i for i, x in enumerate(high.points) if x.tobytes() not in done]
        if not fresh or len(high.hits) > most:
            break
        done |= {x.tobytes() for x in high.points}
        for move in moves:
            images = move(high.points[fresh])
            heights = search.evaluate(images)[0]
            # A move that is no near symmetry leads far down.
            images = images[heights > high.heights[fresh] - DEPTH - images.shape[1]]
            unknown = images[[_distances(tops, x).min() > 1 for x in images]][:most]
            tops = search.climb(unknown, search.gradients + GRADIENTS_EACH * len(unknown))
    return tops


def mirrors(joint: Joint, leaves: Sequence[Placeholder]) -> list[Move]:
    """Changes of sign that may be symmetries, for points that hold these leaves end to end.

    They flip a variable or two, all of them, or one row or column, such as a factor's loadings.
    """
    free = {x.leaf for x in joint.parameters if x.transform is None}
    ends, wholes, parts = np.cumsum([0, *(x.size for x in leaves)]), [], []
    for leaf, start in zip(leaves, ends, strict=False):
        if leaf in free and leaf.size:
            places = start + np.arange(leaf.size).reshape(leaf.shape)
            wholes.append(places.ravel())
            for axis in range(leaf.ndim) if leaf.ndim > 1 else ():
                parts += list(np.moveaxis(places, axis, 0)) * (leaf.shape[axis] <= MOST_SLICES)
    pairs = map(np.concatenate, itertools.combinations(wholes, 2))
    everything = [np.concatenate(wholes)] if len(wholes) > 2 else []
    flips = itertools.islice(itertools.chain(everything, wholes, parts, pairs), MOST_FLIPS)
    signs = (np.where(np.isin(np.arange(ends[-1]), flip), -1.0, 1.0) for flip in flips)
    return [functools.partial(np.multiply, x) for x in signs]


def _distances(tops: Tops, point: np.ndarray) -> np.ndarray:
    return (((tops.points - point) / tops.scales) ** 2).mean(axis=1)


def _flips(tops: Tops) -> list[Move]:
    """The changes of sign that take the highest top to another."""
    first, scale = tops.points[0], tops.scales[0]
    is_mirrored = (abs(abs(tops.points) - abs(first)) < 3 * scale).all(axis=1)
    flips = np.unique((tops.points[is_mirrored] * first < 0) & (abs(first) > scale), axis=0)
    fewest_first = sorted(filter(np.any, flips), key=np.sum)[:MOST_FLIPS]
    return [functools.partial(np.multiply, np.where(flip, -1.0, 1.0)) for flip in fewest_first]
