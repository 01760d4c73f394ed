"""A random stream for each chain."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import SeedSequence

from ppl.steps.arguments import whole_number


def chain_seeds(
    random_seed: Any, chains: Sequence[int], earlier_draws: int = 0
) -> list[SeedSequence]:
    """Seeds that depend on a chain's number, and not on how many chains there are.

    A run that continues `earlier_draws` gets other streams than the run that made them.
    """
    if np.ndim(random_seed) == 0:
        entropy, key = _entropy(random_seed)
        return [SeedSequence(entropy, spawn_key=(*key, i, earlier_draws)) for i in chains]
    if len(random_seed) != len(chains):
        raise ValueError(f"random_seed has {len(random_seed)} seeds for {len(chains)} chains")
    roots = [_entropy(seed) for seed in random_seed]
    # Equal seeds must not give equal chains, which would look like perfect agreement.
    return [
        SeedSequence(entropy, spawn_key=(*key, roots[:i].count((entropy, key)), earlier_draws))
        for i, (entropy, key) in enumerate(roots)
    ]


def fit_seeds(random_seed: Any, count: int) -> list[Any]:
    """A `random_seed` for each of many fits, which depends on its place in the list alone."""
    if isinstance(random_seed, list | tuple | range) or np.ndim(random_seed):
        if len(random_seed) != count:
            raise ValueError(f"random_seed has {len(random_seed)} seeds for {count} datasets")
        return list(random_seed)
    entropy, key = _entropy(random_seed)
    return [SeedSequence(entropy, spawn_key=(*key, i)) for i in range(count)]


def is_unseeded(random_seed: Any) -> bool:
    return random_seed is None or (isinstance(random_seed, int | np.integer) and random_seed == -1)


def seeds_as_text(seeds: Sequence[SeedSequence]) -> list[str]:
    """'entropy/spawn key' for each seed: the numbers are too long for most readers of JSON."""
    words = [(np.ravel(np.array(seed.entropy, object)), seed.spawn_key) for seed in seeds]
    return ["/".join(".".join(map(str, part)) for part in parts) for parts in words]


def seeds_from_text(texts: Sequence[str]) -> list[SeedSequence]:
    words = [[list(map(int, part.split("."))) for part in text.split("/")] for text in texts]
    return [SeedSequence(e if len(e) > 1 else e[0], spawn_key=key) for e, key in words]


def branch(seed: SeedSequence, number: int) -> SeedSequence:
    """An independent seed; unlike `spawn`, always the same for a number."""
    return SeedSequence(seed.entropy, spawn_key=(*seed.spawn_key, number))


def _entropy(seed: Any) -> tuple[Any, tuple[int, ...]]:
    if isinstance(seed, SeedSequence):
        return seed.entropy, seed.spawn_key
    if isinstance(seed, np.random.Generator | np.random.RandomState):
        return int.from_bytes(seed.bytes(16), "little"), ()
    if is_unseeded(seed):
        # As in PyMC3, `np.random.seed` fixes a run that has no seed of its own.
        return int.from_bytes(np.random.bytes(16), "little"), ()
    return (seed if type(seed) is int and seed >= 0 else whole_number("random_seed", seed)), ()
