"""What a timed run gives back, and how one that was cut short is scored."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from benchmarks.judge import least_ess
from benchmarks.models import Draws

CORES = 2  # a peer runs one chain on each
QUICK = 1.5  # seconds, under which a run is repeated with other seeds
FEWEST_DRAWS = 100  # in each chain, for an ESS
FEWEST_GRADIENTS = 3  # for an iteration of NUTS, as on a standard normal
CUT = "cut"


@dataclass(frozen=True)
class Run:
    seconds: float
    draws: Draws = field(default_factory=dict)
    ess: float | None = None
    chains: int | None = None
    gradients: float | None = None  # of all chains, with those of warm-up
    compiling: float = 0.0
    megabytes: float | None = None
    note: str = ""


Sampler = Callable[[str, int], Run]  # from a setting and a seed


class Limits(NamedTuple):
    """Of a peer's run. All but the seconds of `cut` are the peers' defaults."""

    cut: float
    tune: int | None = None
    draws: int = 1000
    depth: int = 10


def completed(
    seconds: float, steps: Sequence[np.ndarray], draws: Draws, tune: int, wanted: int
) -> Run:
    """A peer's run, from each chain's gradients in each iteration that it made.

    One that was cut is completed on paper in the peer's favour, at the pace of its best chain.
    """
    kept, furthest = min(map(len, steps)) - tune, max(steps, key=len)
    gradients, chains = sum(float(x.sum()) for x in steps), len(steps)
    if kept >= wanted:
        return Run(seconds, draws, least_ess(draws), chains, gradients)
    if kept >= FEWEST_DRAWS:
        draws, note = {name: x[:, :kept] for name, x in draws.items()}, CUT
        ess, each = least_ess(draws) * wanted / kept, furthest[tune:].mean()
    else:
        draws, note, ess, each = {}, f"{CUT} early", chains * wanted, FEWEST_GRADIENTS
    made, left = max(float(x.sum()) for x in steps), (tune + wanted - len(furthest)) * each
    seconds *= 1 + left / made if made else 1
    return Run(seconds, draws, ess, chains, gradients + chains * left, note=note)


def after_first(sampler: Sampler, slow: float = QUICK) -> Sampler:
    """For a call that compiles as it goes: what its first run takes longer counts as compiling.

    A slow first run is not repeated, and all of it counts as sampling.
    """
    firsts: dict[str, Run] = {}

    def run(setting: str, seed: int) -> Run:
        if setting not in firsts:
            firsts[setting] = sampler(setting, 0)
        if (first := firsts[setting]).seconds >= slow:
            return first
        again = sampler(setting, seed)
        extra = max(first.seconds - again.seconds, 0)
        return replace(again, compiling=extra, megabytes=first.megabytes)

    return run
