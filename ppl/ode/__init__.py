"""Ordinary differential equations, solved and differentiated in compiled code."""

from ppl.ode import lowering  # noqa: F401 (it registers its rules)
from ppl.ode.equation import DifferentialEquation
from ppl.ode.schedule import Doses

__all__ = ["DifferentialEquation", "Doses"]
