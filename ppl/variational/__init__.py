"""Variational inference: the Gaussian that is closest to the posterior."""

from ppl.common.old_names import attach_with_old_names

__getattr__, __dir__, __all__ = attach_with_old_names(__name__, __file__)
