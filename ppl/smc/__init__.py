"""Sequential Monte Carlo: a population of particles, tempered from the prior to the posterior."""

from ppl.smc.sampling import sample_smc

__all__ = ["sample_smc"]
