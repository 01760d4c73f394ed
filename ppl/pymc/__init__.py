"""Models of PyMC, and of the libraries built on it, sampled by ppl. PyMC loads on first use."""

from ppl.pymc.activation import activate, deactivate
from ppl.pymc.conversion import convert
from ppl.pymc.families import FAMILIES
from ppl.pymc.operations import OPERATIONS
from ppl.pymc.sampling import sample
from ppl.pymc.tables import ConversionError, FallbackWarning

__all__ = [
    "FAMILIES",
    "OPERATIONS",
    "ConversionError",
    "FallbackWarning",
    "activate",
    "convert",
    "deactivate",
    "sample",
]
