"""What `sample(callback=...)` is called with after every draw."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ppl.runner.recording import Recording
from ppl.trace import Trace

if TYPE_CHECKING:
    from ppl.runner.run import Run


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

    def __init__(self, recording: Recording, index: int, number: int) -> None:
        self.chain = number
        self._recording, self._index = recording, index
        self._length = recording.lengths[index]

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, key: Any) -> Any:
        return self._trace()[key]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._trace(), name)

    def _trace(self) -> Trace:
        draws = self._recording.read(slice(self._index, self._index + 1), slice(self._length))
        return Trace(*draws, chains=[self.chain])


class LengthSoFar(TraceSoFar):
    """The trace of a stored run, whose recording holds only the latest block."""

    def __len__(self) -> int:
        return self._recording.first + self._length

    def _trace(self) -> Trace:
        raise ValueError(
            "With store=, the callback's trace has only its length, as the draws do not stay "
            "in memory. Read draw.point, or pm.load_trace(store) for the draws saved so far."
        )


def call_back(callback: Callable[..., Any], run: Run, recording: Recording, index: int) -> None:
    """Tell `callback` of the latest draw of chain `index`."""
    chain, row = run.chains[index], recording.lengths[index] - 1
    stats = recording.plan.split_stats(recording.stats[index, row : row + 1])
    draw = Draw(
        chain=run.options.numbers[index],
        is_last=chain.draw == run.end,
        draw_idx=chain.draw - 1,
        tuning=chain.draw <= chain.tune,
        stats=[{name: value.item() for name, value in step.items()} for step in stats],
        point=chain.joint.point(chain.position.copy()),
    )
    callback(trace=run.storage.trace_so_far(recording, index, draw.chain), draw=draw)
