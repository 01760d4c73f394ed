"""Step methods: the protocol, the built-in methods, and the chain that runs them."""

from ppl.steps.metropolis import Metropolis
from ppl.steps.nuts import NUTS
from ppl.steps.proposals import (
    CauchyProposal,
    LaplaceProposal,
    MultivariateNormalProposal,
    NormalProposal,
    PoissonProposal,
    UniformProposal,
)
from ppl.steps.protocol import CompoundStep, StepContext, StepMethod

__all__ = [
    "NUTS",
    "CauchyProposal",
    "CompoundStep",
    "LaplaceProposal",
    "Metropolis",
    "MultivariateNormalProposal",
    "NormalProposal",
    "PoissonProposal",
    "StepContext",
    "StepMethod",
    "UniformProposal",
]
