"""The core operations, under one name, with the few compositions that they need themselves."""

from ppl.graph.callback import callback
from ppl.graph.loop import scan
from ppl.graph.ops.elementwise import *
from ppl.graph.ops.linalg import *
from ppl.graph.ops.special import *
from ppl.graph.ops.structure import *
from ppl.graph.stable_forms import logsumexp
