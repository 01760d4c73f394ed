"""`sample(step=pm.SMC())`, which was PyMC3's way to `sample_smc`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ppl.model import modelcontext


class SMC:
    """`pm.sample(step=pm.SMC(**settings))` is `pm.sample_smc(**settings)`."""

    def __init__(self, **settings: Any) -> None:
        self.settings = settings


def with_smc_step(sample: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """`sample`, or for that step `sample_smc`, with the evidence left on the model."""
    step = args[1] if len(args) > 1 else kwargs.get("step")
    if not isinstance(step, SMC):
        return sample(*args, **kwargs)
    from ppl.smc import sample_smc

    if len(args) > 2:
        raise TypeError("With step=pm.SMC(), give the arguments after it by name.")
    kwargs |= {"draws": args[0]} if args else {}
    kwargs.pop("step", None)
    trace = sample_smc(**step.settings, **kwargs)
    if not trace.report.why_no_evidence:
        evidence = np.exp(trace.report.log_marginal_likelihood).mean()
        vars(modelcontext(kwargs.get("model")))["marginal_likelihood"] = evidence
    return trace
