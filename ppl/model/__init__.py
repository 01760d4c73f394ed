"""Models: their variables and data, and the flat view of them that inference sees."""

from ppl.model.data import ConstantData, Data, MutableData, set_data
from ppl.model.diagram import model_to_graphviz
from ppl.model.errors import SamplingError
from ppl.model.joint.density import Density
from ppl.model.joint.joint import Joint
from ppl.model.joint.layout import Layout, Slot
from ppl.model.joint.terms import Term
from ppl.model.model import Deterministic, Model, Potential, modelcontext
from ppl.model.snapshot import Snapshot
from ppl.model.variables import FreeVariable, ObservedVariable, RandomVariable
