"""The state of Hamiltonian Monte Carlo with a set path length."""

from ppl.native.struct import INTEGER, REAL
from ppl.steps.kernels.hamiltonian_layout import HAMILTONIAN

HMC = {**HAMILTONIAN, "path_length": REAL, "max_steps": INTEGER}
