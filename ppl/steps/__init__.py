"""Step methods: the protocol, the built-in methods, and the chain that runs them."""

from typing import TYPE_CHECKING

from ppl.lazy import on_first_use
from ppl.steps.gibbs.finite import (
    BinaryGibbsMetropolis,
    BinaryMetropolis,
    CategoricalGibbsMetropolis,
    ElemwiseCategorical,
)
from ppl.steps.hmc.nuts import NUTS
from ppl.steps.metropolis.proposals import (
    CauchyProposal,
    LaplaceProposal,
    MultivariateNormalProposal,
    NormalProposal,
    PoissonProposal,
    UniformProposal,
)
from ppl.steps.metropolis.random_walk import Metropolis
from ppl.steps.protocol import CompoundStep, StepContext, StepMethod
from ppl.steps.sweep.slice import Slice

if TYPE_CHECKING:
    from ppl.steps.gibbs.conjugate import Gibbs
    from ppl.steps.hmc.fixed_length import HamiltonianMC
    from ppl.steps.metropolis.differential import DEMetropolisZ
    from ppl.steps.metropolis.hastings import MetropolisHastings

__all__ = [
    "NUTS",
    "BinaryGibbsMetropolis",
    "BinaryMetropolis",
    "CategoricalGibbsMetropolis",
    "CauchyProposal",
    "CompoundStep",
    "DEMetropolisZ",
    "ElemwiseCategorical",
    "Gibbs",
    "HamiltonianMC",
    "LaplaceProposal",
    "Metropolis",
    "MetropolisHastings",
    "MultivariateNormalProposal",
    "NormalProposal",
    "PoissonProposal",
    "Slice",
    "StepContext",
    "StepMethod",
    "UniformProposal",
]

__getattr__, __dir__ = on_first_use(__name__)
