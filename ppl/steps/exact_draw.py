"""Putting discrete variables that were summed out back into the chain."""

from __future__ import annotations

from typing import Any

from ppl.compiler import compile_density
from ppl.model import Density, Joint, Model
from ppl.native import Library
from ppl.steps.chain import Chain
from ppl.steps.protocol import StepMethod, Transition
from ppl.steps.state import EXACT_DRAW
from ppl.steps.sweep.blocks import compile_on_state
from ppl.structure.marginal import marginalise

KERNELS = Library("ppl.steps.exact_draw_kernel")


class ExactDraw(StepMethod):
    """Draws the variables that `marginalise` sums out, jointly, given all the others.

    A step on the marginal density leaves them out of date. So this one must come straight after
    it, before any step that reads them.
    """

    libraries = (KERNELS,)

    def __init__(self, model: Model) -> None:
        super().__init__(list(marginalise(model.joint()).draws), model)

    def marginal_density(self, joint: Joint, vars: Any, backend: str) -> Density:
        """The density and gradient of the continuous `vars`, with this step's summed out."""
        inputs = [joint.values[slot.name] for slot in joint.layout.select(vars)]
        logp = marginalise(joint).logp(inputs)
        function = compile_density(logp, inputs, list(joint.values.values()), backend=backend)
        return Density(function, joint.layout.indices(vars), joint.layout.size, True)

    def prepare(self, joint: Joint, backend: str) -> Density:
        marginal = marginalise(joint)
        function = compile_on_state(joint, marginal.noise, list(marginal.draws.values()), backend)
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
