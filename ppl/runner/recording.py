"""Where the draws of running chains go, and the blocks in which they come."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence

import numpy as np

from ppl.common.locks import Lock
from ppl.common.memory import require_memory
from ppl.graph import calls_python
from ppl.steps.chain import Chain, Plan

# Naming the variables copies them, so states beyond this number of values are named in blocks.
WHOLE_VALUES = 2**20
BLOCK_VALUES = 2**17


def python_outputs(plan: Plan, names: Sequence[str] | None) -> list[str]:
    """The recorded variables whose values come from a Python function."""
    outputs = plan.joint.outputs
    chosen = [name for name in (outputs if names is None else names) if name in outputs]
    if not calls_python(outputs[name] for name in chosen):
        return []
    return [name for name in chosen if calls_python([outputs[name]])]


class Recording:
    """Room for the draws numbered `first` to `end` of each chain, or for `names` among them."""

    def __init__(
        self, plan: Plan, chains: int, first: int, end: int, names: Sequence[str] | None = None
    ) -> None:
        self.plan, self.first, self.end, self.names = plan, first, end, names
        joint, shape = plan.joint, (chains, end - first)
        require_memory(math.prod(shape) * plan.bytes_per_draw(names))
        self.lengths = [0] * chains
        self.stats = np.empty((*shape, plan.n_stats))
        self._in_blocks = math.prod(shape) * joint.layout.size > WHOLE_VALUES
        if not self._in_blocks:
            self._states = np.empty((*shape, joint.layout.size))
        else:
            self._expanding = Lock() if python_outputs(plan, names) else contextlib.nullcontext()
            example = joint.expand(joint.start_state()[None], names)
            self._values = {k: np.empty(shape + v.shape[1:], v.dtype) for k, v in example.items()}

    def advance(self, index: int, chain: Chain, count: int) -> None:
        """Take chain number `index` on by at most `count` draws."""
        if chain.draw < self.first:
            chain.advance(min(count, self.first - chain.draw))
            return
        row, size = chain.draw - self.first, chain.position.size
        count = min(count, self.end - chain.draw)
        if not self._in_blocks:
            states = self._states[index, row : row + count]
        else:
            states = np.empty((min(count, 1 + BLOCK_VALUES // size), size))
        chain.advance(len(states), states, self.stats[index, row : row + len(states)])
        self._finish(index, states[: chain.draw - self.first - row])

    def put(self, index: int, states: np.ndarray, stats: np.ndarray) -> None:
        """Take the next draws of chain number `index`, which were made elsewhere."""
        rows = slice(self.lengths[index], self.lengths[index] + len(states))
        self.stats[index, rows] = stats
        if not self._in_blocks:
            self._states[index, rows] = states
        self._finish(index, states)

    def _finish(self, index: int, states: np.ndarray) -> None:
        rows = slice(self.lengths[index], self.lengths[index] + len(states))
        if self._in_blocks and len(states):
            with self._expanding:
                blocks = self.plan.joint.expand(states, self.names)
            for name, block in blocks.items():
                self._values[name][index, rows] = block
        self.lengths[index] = rows.stop

    def count(self, stat: str, since: int) -> int:
        """How often a flag among the statistics is raised, from draw number `since` on."""
        names = [name for step in self.plan.steps for name in step.stats]
        return sum(
            int(np.count_nonzero(self.stats[i, max(since - self.first, 0) : length, column]))
            for column, name in enumerate(names)
            if name == stat
            for i, length in enumerate(self.lengths)
        )

    def read(
        self, chains: slice | list[int], rows: slice
    ) -> tuple[dict[str, np.ndarray], list[dict[str, np.ndarray]]]:
        """The values and the statistics of some finished draws, as `Trace` takes them."""
        if not self._in_blocks:
            values = self.plan.joint.expand(self._states[chains, rows], self.names)
        else:
            values = {name: array[chains, rows] for name, array in self._values.items()}
        return values, self.plan.split_stats(self.stats[chains, rows])


class Pace:
    """Blocks that take longer as the run goes on, up to `longest` seconds.

    So a short run loses little to a crash, and a long one pays little for saving or sending draws.
    """

    def __init__(self, draws: int = 16, growth: int = 8, longest: float = 5.0) -> None:
        self.draws, self.seconds = draws, min(0.25, longest)
        self._growth, self._longest, self._spent = growth, longest, 0.0

    def update(self, draws: int, seconds: float, overhead: float = 0.0) -> None:
        """`draws` have taken `seconds`, and ending a block takes `overhead`."""
        self._spent += seconds
        self.seconds = max(min(0.25 + self._spent / 3, self._longest), 10 * overhead)
        fitting = int(draws * self.seconds / max(seconds, 1e-6))
        self.draws = max(1, min(fitting, self._growth * max(self.draws, draws)))
