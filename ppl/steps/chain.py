"""One Markov chain, advanced by blocks of draws in machine code."""

from __future__ import annotations

import functools
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppl.model import Joint, SamplingError
from ppl.native import Library, load_together
from ppl.native.struct import Borrowed, Struct
from ppl.steps.protocol import StepMethod
from ppl.steps.state import CHAIN, FAILED, OK

RUNNER = Library("ppl.steps.draw_loop")


class Plan:
    """Step methods compiled for a model's present data. Chains share it and never change it."""

    def __init__(self, joint: Joint, steps: Sequence[StepMethod], backend: str = "native") -> None:
        clock = time.perf_counter()
        self.joint, self.steps, self.backend = joint, list(steps), backend
        load_together([RUNNER, *(library for step in steps for library in step.libraries)])
        self.prepared = [step.prepare(joint, backend) for step in steps]
        self.n_stats = sum(len(step.stats) for step in steps)
        self.compile_seconds = time.perf_counter() - clock

    def bytes_per_draw(self, names: Sequence[str] | None = None) -> int:
        """The memory that one draw takes in a trace of these variables."""
        return self.joint.bytes_per_draw(names) + 8 * self.n_stats

    def split_stats(self, stats: np.ndarray) -> list[dict[str, np.ndarray]]:
        """Rows of statistics as a dict of typed arrays for each step."""
        columns = iter(np.moveaxis(stats, -1, 0))
        return [
            {name: next(columns).astype(kind, copy=False) for name, kind in step.stats.items()}
            for step in self.steps
        ]


class Chain:
    """A position, a random stream and the state of each step.

    The draws depend on the seed alone, not on how they are divided into calls of `advance`.
    `stop` is an int64 array of one element; setting it ends `advance` within one density
    evaluation. With `thin`, a draw after warm-up is the last of that many, and is `diverging` if
    any of them was.
    """

    def __init__(
        self,
        plan: Plan,
        position: np.ndarray,
        seed: np.random.SeedSequence,
        tune: int,
        stop: np.ndarray | None = None,
        thin: int = 1,
    ) -> None:
        self.joint = plan.joint
        self.tune = tune
        self._seed = seed
        self._program = np.zeros((len(plan.steps), 2), np.int64)
        lasting = [name == "diverging" for step in plan.steps for name in step.stats]
        self._state = Struct(
            CHAIN,
            position=position,
            size=position.size,
            rng=np.random.SFC64(seed).state["state"]["state"],
            tune=tune,
            stale=1,
            stop=Borrowed(np.zeros(1, np.int64) if stop is None else stop),
            stats=plan.n_stats,
            n_stats=plan.n_stats,
            program=Borrowed(self._program),
            n_steps=len(plan.steps),
            thin=thin,
            lasting=Borrowed(np.array(lasting, np.int64)),
        )
        self.position: np.ndarray = self._state["position"]
        self.transitions = []
        stats = self._state["stats"]
        for row, step, prepared in zip(self._program, plan.steps, plan.prepared, strict=True):
            transition = step.start(prepared, self)
            transition.state["stats"] = Borrowed(stats[: len(step.stats)])
            stats = stats[len(step.stats) :]
            row[:] = transition.kernel, transition.state.address
            self.transitions.append(transition)
        self._run = RUNNER.function("run")

    @property
    def draw(self) -> int:
        """The number of draws finished, warm-up included."""
        made = self._state["draw"]
        return made if made <= self.tune else self.tune + (made - self.tune) // self._state["thin"]

    @property
    def gradients(self) -> int:
        """The number of gradients evaluated so far."""
        return sum(t.state["gradients"] for t in self.transitions if "gradients" in t.state)

    @property
    def work(self) -> int:
        """Roughly how many operations the chain has made. A seed fixes it, unlike the time."""
        # A step that counts gradients may take some of them outside this chain's count.
        counting = [t.state for t in self.transitions if "gradients" in t.state]
        return max(self._state["spent"], sum(x["gradients"] * x["cost"] for x in counting), 1)

    @functools.cached_property
    def generator(self) -> np.random.Generator:
        """A second stream, for code that runs in Python."""
        branch = np.random.SeedSequence(self._seed.entropy, spawn_key=(*self._seed.spawn_key, 0))
        return np.random.Generator(np.random.SFC64(branch))

    def advance(
        self, count: int, positions: np.ndarray | None = None, stats: np.ndarray | None = None
    ) -> bool:
        """Make `count` draws, into the rows of `positions` and `stats` if those are given.

        Returns False if the stop flag ended the block, which may be in the middle of a draw:
        the finished draws are valid, but a snapshot would not continue the unbroken run.
        """
        if positions is not None:
            shapes = (count, self.position.size), (count, self._state["n_stats"])
            if stats is None or (positions.shape, stats.shape) != shapes:
                raise ValueError(f"positions and stats must have the shapes {shapes}")
        status = self._run(self._state.address, count, positions, stats)
        if status == FAILED:
            for transition in self.transitions:
                transition.raise_pending()
            raise RuntimeError("a step's kernel failed and left no exception")
        return status == OK

    def snapshot(self) -> list[dict[str, np.ndarray]]:
        """All that a chain of the same plan needs to continue from here, as plain arrays."""
        stream = self.generator.bit_generator.state
        words = [*stream["state"]["state"].tolist(), stream["has_uint32"], stream["uinteger"]]
        own = {**self._state.snapshot(), "generator": np.array(words, np.uint64)}
        return [own, *(transition.snapshot() for transition in self.transitions)]

    def restore(self, snapshot: Sequence[Mapping[str, Any]]) -> None:
        """Continue from a snapshot."""
        own = dict(snapshot[0])
        words = own.pop("generator")
        self.generator.bit_generator.state = {
            "bit_generator": "SFC64",
            "state": {"state": words[:4]},
            "has_uint32": int(words[4]),
            "uinteger": int(words[5]),
        }
        self._state.restore(own)
        self.tune = self._state["tune"]
        for transition, saved in zip(self.transitions, snapshot[1:], strict=True):
            transition.restore(saved)


def require_finite_gradients(chain: Chain) -> None:
    """From a start without a gradient, every trajectory would diverge."""
    for transition in chain.transitions:
        density = transition.density
        if density.has_gradient:
            is_finite = np.isfinite(density.value_and_gradient(chain.position)[1])
            if not is_finite.all():
                label = chain.joint.layout.label(int(density.indices[np.argmin(is_finite)]))
                raise SamplingError(
                    f"The gradient of the log-density in '{label}' is not finite at the start. "
                    "Give another start with `initval=` or `start=`."
                )
