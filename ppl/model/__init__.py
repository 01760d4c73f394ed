"""Models: their variables and data, and the flat view of them that inference sees."""

from ppl.model.data import ConstantData, Data, MutableData, set_data
from ppl.model.diagram import model_to_graphviz
from ppl.model.errors import SamplingError
from ppl.model.joint.density import Density
from ppl.model.joint.joint import Joint as Joint
from ppl.model.joint.layout import Layout as Layout
from ppl.model.joint.layout import Slot as Slot
from ppl.model.joint.terms import Term as Term
from ppl.model.model import Deterministic, Model, Potential, modelcontext
from ppl.model.snapshot import Snapshot as Snapshot
from ppl.model.variables import FreeVariable, ObservedVariable, RandomVariable

# Joint, Layout, Slot, Snapshot and Term serve the layers above, and are not public.
__all__ = [
    "ConstantData",
    "Data",
    "Density",
    "Deterministic",
    "FreeVariable",
    "Model",
    "MutableData",
    "ObservedVariable",
    "Potential",
    "RandomVariable",
    "SamplingError",
    "model_to_graphviz",
    "modelcontext",
    "set_data",
]
