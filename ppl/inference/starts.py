"""Initial values of chains: `init` and `start`."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl.common.seeds import branch
from ppl.graph import without_gradient
from ppl.model import Joint
from ppl.model.joint.start import TOLERATED_LOSS
from ppl.steps.climb import climb

log = logging.getLogger("ppl")

Point = Mapping[Any, Any]


@dataclass(frozen=True)
class Init:
    """What a value of `init` asks for."""

    jitter: bool = False
    metric: str = "auto"
    at_map: bool = False
    by_advi: bool = False


INITS = {
    "auto": Init(jitter=True),
    "adapt_diag": Init(metric="diag"),
    "jitter+adapt_diag": Init(jitter=True, metric="diag"),
    "adapt_full": Init(metric="full"),
    "jitter+adapt_full": Init(jitter=True, metric="full"),
    "map": Init(at_map=True),
    "jitter+adapt_diag_grad": Init(jitter=True, metric="diag"),
    "advi": Init(by_advi=True),
    "advi+adapt_diag": Init(by_advi=True),
    "advi+adapt_diag_grad": Init(by_advi=True),
    "advi_map": Init(at_map=True, by_advi=True),
}


def read_init(init: str | None, n_init: int | None) -> Init:
    """The meaning of `init`."""
    if init is not None and not isinstance(init, str):
        raise TypeError(f"init must be a string, not {type(init).__name__}")
    if init is not None and init.lower() not in INITS:
        raise ValueError(f"init must be one of {', '.join(INITS)}, not {init!r}")
    how = Init() if init is None else INITS[init.lower()]
    if n_init is not None and not how.by_advi:
        log.warning('n_init has no effect: it counts the iterations of init="advi".')
    return how


def start_for_each(start: Any, chains: int) -> list[Point | None]:
    """`start` as a list with a point, or None, for each chain."""
    starts = list(start) if isinstance(start, list | tuple) else [start] * chains
    if len(starts) != chains:
        raise ValueError(f"start has {len(starts)} points for {chains} chains")
    for point in starts:
        if point is not None and not isinstance(point, Mapping):
            raise TypeError(
                "start must be a dict of values by name, or a list with one for each chain, "
                f"not {type(point).__name__}"
            )
    return starts


def start_states(
    joint: Joint,
    starts: Sequence[Point | None],
    seeds: Sequence[np.random.SeedSequence],
    jittered: Sequence[Any],
) -> np.ndarray:
    """A state of finite density for each chain, with jitter on the variables `jittered`."""
    if not jittered:
        return joint.start_states(starts)
    rngs = [np.random.Generator(np.random.SFC64(branch(seed, 1))) for seed in seeds]
    return joint.start_states(starts, rngs, jittered)


def climb_from_far(joint: Joint, steps: Sequence[Any], states: np.ndarray, backend: str) -> None:
    """Move starts that a random walk would not leave in time. NUTS does so in its own warm-up."""
    walked = [v for step in steps if step.walks for v in step.vars if not v.is_discrete]
    far = [state for state in states if walked and joint.logp_at(state) < -TOLERATED_LOSS]
    if far and not without_gradient([joint.logp(slots := joint.layout.select(walked))]):
        density = joint.density(slots, backend=backend)
        for state in far:
            if (climbed := climb(density, state)).was_far:
                state[:] = climbed.state
