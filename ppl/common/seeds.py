"""The one reader of `random_seed`: a random stream for each chain and for each purpose."""

from __future__ import annotations

import numbers
import zlib
from collections.abc import Sequence
from typing import Any, SupportsIndex

import numpy as np
from numpy.random import BitGenerator, Generator, RandomState, SeedSequence

_Seed = SupportsIndex | SeedSequence | BitGenerator | Generator | RandomState | None
RandomSeed = _Seed | Sequence[_Seed] | np.ndarray


def generator(random_seed: Any, purpose: str | None = None) -> np.random.Generator:
    """A generator from a seed. With none, or -1, it follows `np.random.seed`, as PyMC3 did.

    Scripts pass one seed to every call, so noise that is added to earlier draws needs a `purpose`.
    Its stream is independent of other purposes, of the chains and of `default_rng(random_seed)`.
    A generator is used as it is.
    """
    if isinstance(random_seed, np.random.Generator | np.random.BitGenerator):
        return np.random.default_rng(random_seed)
    entropy: Any
    key: tuple[int, ...] = ()
    if is_unseeded(random_seed):
        entropy = np.random.randint(2**32, size=4, dtype=np.uint32)
    elif np.ndim(random_seed):
        entropy = [_as_seed(seed) for seed in np.ravel(np.array(random_seed, object))]
    else:
        entropy, key = _entropy(random_seed)
    if purpose is not None:
        key = (*key, zlib.crc32(purpose.encode()))
    return np.random.default_rng(SeedSequence(entropy, spawn_key=key))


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
    """A child seed; unlike `SeedSequence.spawn`, always the same for a number."""
    return SeedSequence(seed.entropy, spawn_key=(*seed.spawn_key, number))


def _entropy(seed: Any) -> tuple[Any, tuple[int, ...]]:
    if isinstance(seed, SeedSequence):
        return seed.entropy, seed.spawn_key
    if isinstance(seed, np.random.BitGenerator):
        seed = np.random.default_rng(seed)
    if isinstance(seed, np.random.Generator | np.random.RandomState):
        return int.from_bytes(seed.bytes(16), "little"), ()
    if is_unseeded(seed):
        # As in PyMC3, `np.random.seed` fixes a run that has no seed of its own.
        return int.from_bytes(np.random.bytes(16), "little"), ()
    return _as_seed(seed), ()


def _as_seed(seed: Any) -> int:
    if isinstance(seed, bool) or not isinstance(seed, numbers.Real):
        raise TypeError(f"random_seed must be a whole number or a NumPy generator, not {seed!r}")
    number: Any = seed
    if not 0 <= number < np.inf or number != int(number):
        raise ValueError(f"random_seed must be a whole number of at least 0, not {seed!r}")
    return int(number)
