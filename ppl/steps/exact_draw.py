"""Putting variables that were summed or integrated out back into the chain."""

from __future__ import annotations

from typing import Any

from ppl.model import Density, Joint, Model
from ppl.native import Library
from ppl.steps.chain import Chain
from ppl.steps.protocol import StepMethod, Transition
from ppl.steps.state import EXACT_DRAW
from ppl.steps.sweep.blocks import compile_on_state

KERNELS = Library("ppl.steps.exact_draw_kernel")


class ExactDraw(StepMethod):
    """Draws the variables that the repairs eliminate, jointly, given all the others.

    A step on the marginal density leaves them out of date. So this one must come straight after
    it, before any step that reads them.
    """

    libraries = (KERNELS,)

    def __init__(self, model: Model, recipe: Any) -> None:
        joint, self.recipe = model.joint(), recipe
        draws = recipe.target(joint).draws
        super().__init__([name for name, leaf in joint.values.items() if leaf in draws], model)

    def prepare(self, joint: Joint, backend: str) -> Density:
        target = self.recipe.target(joint)
        draws = [target.draws[joint.values[v.value_name]] for v in self.vars]
        function = compile_on_state(joint, list(target.noise), draws, backend)
        return Density(function, joint.layout.indices(self.vars), joint.layout.size, False)

    def start(self, prepared: Density, chain: Chain) -> Transition:
        count = prepared.function.input_size
        return Transition(
            KERNELS.address("step"),
            EXACT_DRAW,
            prepared,
            noise=count,
            n_noise=count,
            x=prepared.size,
            is_second=len(chain.transitions) == 1,
        )
