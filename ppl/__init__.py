"""Bayesian models in PyMC3's language, compiled in milliseconds."""
