"""Slice sampling, one element at a time."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ppl.common.arguments import whole_number
from ppl.model import Joint, Model
from ppl.steps.arguments import positive_vector
from ppl.steps.chain import Chain
from ppl.steps.protocol import StepMethod, Transition
from ppl.steps.sweep.blocks import KERNELS, Block, InSequence, blocks_of, by_state
from ppl.steps.sweep.state import SEARCH, SLICE

_DEFAULT_STEP_LIMIT = 200


class Slice(StepMethod):
    """Neal's slice sampler with stepping out, for continuous variables. It needs no gradient.

    Parameters
    ----------
    vars : the variables to sample; by default all continuous ones.
    w : the width of a step on the unconstrained scale, for all elements or for each.
    tune : whether to adapt `w` in warm-up.
    iter_limit : the most widths that an interval spans, 200 by default. Any limit is exact.

    >>> trace = pm.sample(step=pm.Slice())
    """

    continuous_only = True
    walks = True
    libraries = (KERNELS,)

    def __init__(
        self,
        vars: Any = None,
        w: Any = 1.0,
        tune: bool = True,
        model: Model | None = None,
        iter_limit: float = _DEFAULT_STEP_LIMIT,
    ) -> None:
        super().__init__(vars, model)
        self.w, self.tune = w, bool(tune)
        # An unlimited search would never end on a flat density.
        self.iter_limit = whole_number(
            "iter_limit", 10**6 if iter_limit == math.inf else iter_limit, 1
        )
        self._widths(self.model.joint())

    def prepare(self, joint: Joint, backend: str) -> tuple[list[Block], np.ndarray]:
        return blocks_of(self, joint, backend, self.vars), self._widths(joint)

    def start(self, prepared: tuple[list[Block], np.ndarray], chain: Chain) -> Transition:
        blocks, widths = prepared
        return InSequence(
            [
                block.transition(
                    "slice_",
                    SLICE,
                    width=widths[block.density.indices],
                    adapt=self.tune,
                    step_limit=self.iter_limit,
                    searches=block.widest * len(SEARCH),
                )
                for block in blocks
            ]
        )

    def _widths(self, joint: Joint) -> np.ndarray:
        size = joint.layout.indices(self.vars).size
        return by_state(joint, self.vars, positive_vector("w", self.w, size))
