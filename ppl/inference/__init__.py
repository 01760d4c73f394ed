"""From a model to draws and estimates."""

from typing import TYPE_CHECKING

from ppl.inference.sampling import sample
from ppl.lazy import on_first_use

if TYPE_CHECKING:
    from ppl.inference.conjugate import conjugate_posterior
    from ppl.inference.find_map import find_MAP
    from ppl.inference.hessian import find_hessian
    from ppl.inference.many import sample_many
    from ppl.inference.predictive import (
        fast_sample_posterior_predictive,
        sample_posterior_predictive,
        sample_posterior_predictive_w,
        sample_prior_predictive,
    )
    from ppl.inference.rejection import rejection_sample
    from ppl.inference.states import sample_states

__all__ = [
    "conjugate_posterior",
    "fast_sample_posterior_predictive",
    "find_MAP",
    "find_hessian",
    "rejection_sample",
    "sample",
    "sample_many",
    "sample_posterior_predictive",
    "sample_posterior_predictive_w",
    "sample_prior_predictive",
    "sample_states",
]

__getattr__, __dir__ = on_first_use(__name__)
