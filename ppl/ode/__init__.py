"""Ordinary differential equations, solved and differentiated in compiled code."""

from ppl.ode.equation import DifferentialEquation
from ppl.ode.schedule import Doses

__all__ = ["DifferentialEquation", "Doses"]
