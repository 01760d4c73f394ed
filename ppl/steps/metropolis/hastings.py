"""Metropolis-Hastings with the user's own proposal."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ppl.model import Joint, Model
from ppl.steps.chain import Chain
from ppl.steps.constrained import NaturalScale, NaturalTransition
from ppl.steps.protocol import StepMethod, Transition
from ppl.structure.conjugacy import on_natural_scale

Point = dict[str, Any]


class MetropolisHastings(StepMethod):
    """Metropolis-Hastings with a proposal written in Python, on the natural scale.

    Parameters
    ----------
    vars : the variables to sample; None means all free ones.
    propose : `propose(point, rng)` returns a dict of new values for some or all of `vars`.
        `point` has every free variable by name, and `rng` is the chain's NumPy generator.
    log_q : `log_q(to, given)` is the log-density of proposing the point `to` from `given`, up
        to a constant; an array is summed. Without it the proposal must be symmetric.

    >>> def propose(point, rng):
    ...     return {"rate": point["rate"] * np.exp(rng.normal())}
    >>> step = pm.MetropolisHastings([rate], propose, log_q=lambda to, given: -np.log(to["rate"]))
    """

    stats = {"accept": float, "accepted": bool}

    def __init__(
        self,
        vars: Any,
        propose: Callable[[Point, np.random.Generator], Mapping[Any, Any]],
        log_q: Callable[[Point, Point], Any] | None = None,
        model: Model | None = None,
    ) -> None:
        super().__init__(vars, model)
        if not callable(propose):
            raise TypeError(f"propose must be a function of (point, rng), not {propose!r}")
        if log_q is not None and not callable(log_q):
            raise TypeError(f"log_q must be a function of (to, given), not {log_q!r}")
        self.propose, self.log_q = propose, log_q

    def prepare(self, joint: Joint, backend: str) -> NaturalScale:
        return NaturalScale(joint, on_natural_scale(joint), self.vars, backend)

    def start(self, prepared: NaturalScale, chain: Chain) -> Transition:
        return NaturalTransition(prepared, chain, self._update)

    def _update(self, chain: NaturalTransition) -> None:
        here = chain.values()
        new = self.propose(chain.point(here), chain.rng)
        if not isinstance(new, Mapping) or not new:
            raise TypeError(f"propose must return a dict of new values by name, not {new!r}")
        there = chain.changed(here, new, "propose")
        logp, chance = chain.logp(there), 0.0
        if math.isfinite(logp):
            gain = logp - chain.logp(here) + self._hastings(chain, here, there)
            chance = 0.0 if math.isnan(gain) else math.exp(min(gain, 0.0))
        accepted = chain.rng.random() < chance and chain.move(there)
        chain.state["stats"][:] = chance, accepted

    def _hastings(self, chain: NaturalTransition, here: np.ndarray, there: np.ndarray) -> float:
        if self.log_q is None:
            return 0.0
        forth, back = (
            _total(self.log_q(chain.point(to), chain.point(given)))
            for to, given in ((there, here), (here, there))
        )
        if not math.isfinite(forth) or not back < math.inf:
            raise ValueError(
                f"log_q is {forth} for the move that propose made, from {chain.point(here)} to "
                f"{chain.point(there)}, and {back} for the move back. The first must be finite, "
                "and the second finite or -inf"
            )
        return back - forth


def _total(value: Any) -> float:
    return float(np.asarray(value, float).sum())
