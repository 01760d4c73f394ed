"""Step methods: the protocol, the built-in methods, and the chain that runs them."""

from typing import TYPE_CHECKING

from ppl.lazy import on_first_use
from ppl.steps.finite import (
    BinaryGibbsMetropolis,
    BinaryMetropolis,
    CategoricalGibbsMetropolis,
    ElemwiseCategorical,
)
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
from ppl.steps.slice import Slice

if TYPE_CHECKING:
    from ppl.steps.differential import DEMetropolisZ
    from ppl.steps.gibbs import Gibbs
    from ppl.steps.hastings import MetropolisHastings
    from ppl.steps.hmc import HamiltonianMC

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
