"""From a graph to machine code."""

from ppl.compiler import long_scans  # noqa: F401  (it registers itself with the graph)
from ppl.compiler.function import Function
from ppl.compiler.pipeline import compile_density, compile_function
from ppl.compiler.team import spare_cores

__all__ = ["Function", "compile_density", "compile_function", "spare_cores"]
