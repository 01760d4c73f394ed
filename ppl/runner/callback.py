"""What `sample(callback=...)` is called with after every draw."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl.runner.recording import Recording
from ppl.steps.chain import Chain
from ppl.trace import Trace


class Draw(NamedTuple):
    """One draw of one chain. `stats` has a dict for each step method."""

    chain: int
    is_last: bool
    draw_idx: int
    tuning: bool
    stats: list[dict[str, Any]]
    point: dict[str, np.ndarray]


class TraceSoFar:
    """One chain's draws, warm-up included. It answers as a `Trace`, which it builds on demand."""

    def __init__(self, recording: Recording, index: int, number: int, is_stored: bool) -> None:
        self.chain = number
        self._recording, self._index, self._is_stored = recording, index, is_stored
        self._length = recording.lengths[index] + (recording.first if is_stored else 0)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, key: Any) -> Any:
        return self._trace()[key]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._trace(), name)

    def _trace(self) -> Trace:
        if self._is_stored:
            raise ValueError(
                "With store=, the callback's trace has only its length, as the draws do not stay "
                "in memory. Read draw.point, or pm.load_trace(store) for the draws saved so far."
            )
        draws = self._recording.read(slice(self._index, self._index + 1), slice(self._length))
        return Trace(*draws, chains=[self.chain])


def call_back(
    callback: Callable[..., Any],
    chains: Sequence[Chain],
    numbers: Sequence[int],
    recording: Recording,
    end: int,
    is_stored: bool,
    index: int,
) -> None:
    """Tell `callback` of the latest draw of chain `index`, which stops after `end` draws."""
    chain, row = chains[index], recording.lengths[index] - 1
    stats = recording.plan.split_stats(recording.stats[index, row : row + 1])
    draw = Draw(
        chain=numbers[index],
        is_last=chain.draw == end,
        draw_idx=chain.draw - 1,
        tuning=chain.draw <= chain.tune,
        stats=[{name: value.item() for name, value in step.items()} for step in stats],
        point=chain.joint.point(chain.position.copy()),
    )
    callback(trace=TraceSoFar(recording, index, numbers[index], is_stored), draw=draw)
