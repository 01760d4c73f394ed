"""From a graph to machine code."""

from ppl.compiler import long_scans  # it registers itself with the graph
from ppl.compiler.function import Function
from ppl.compiler.pipeline import compile_density, compile_function
from ppl.compiler.team import spare_cores
