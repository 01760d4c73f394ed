"""What a run says about itself."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np


@dataclass
class Report:
    """`trace.report`: the size, duration and warnings of the run that made a trace.

    `n_tune` and `n_draws` count for each chain, and `n_gradients` for all chains, warm-up
    included. `t_sampling` and `t_compile` are in seconds. `thin` is above 1 if `sample` drew on
    and kept one draw in so many.

    `log_marginal_likelihood` has one estimate for each chain, where the method gives one. If the
    model has none, `why_no_evidence` says why, and reading it raises a `ValueError`.

    If `sample` found several modes, `modes` has the `weight` of each, which is its share of the
    draws, and the variables `at` its centre. The statistic `mode` gives each draw's place in it.

    `plan` has a line for the step methods, and one for each repair that was made or declined.

    >>> trace.report.ok, trace.report.warnings
    """

    n_tune: int | None = None
    n_draws: int | None = None
    t_sampling: float | None = None
    t_compile: float | None = None
    n_gradients: int | None = None
    warnings: list[str] = field(default_factory=list)
    log_marginal_likelihood: np.ndarray | None = field(default=None, repr=False, compare=False)
    why_no_evidence: str | None = field(default=None, repr=False)
    modes: Sequence[dict[str, Any]] = field(default=(), repr=False)
    thin: int = 1
    plan: Sequence[str] = field(default=(), repr=False, compare=False)

    if not TYPE_CHECKING:  # else every attribute would pass for known

        def __getattribute__(self, name: str) -> Any:
            if name == "log_marginal_likelihood" and self.why_no_evidence:
                raise ValueError(f"The model has no marginal likelihood: {self.why_no_evidence}.")
            return super().__getattribute__(name)

    @property
    def ok(self) -> bool:
        """Whether the run ended without a warning."""
        return not self.warnings

    def raise_ok(self) -> None:
        """Raise a `ValueError` that holds the warnings, if there are any."""
        if self.warnings:
            raise ValueError("\n".join(["Sampling ended with warnings:", *self.warnings]))
