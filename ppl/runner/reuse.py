"""What one of many like fits takes over from an earlier one: its code and its tuning."""

from __future__ import annotations

import contextlib
import contextvars
import functools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ppl.compiler.pipeline import REUSING
from ppl.compiler.templates import Patterns, compile_like, compile_noting
from ppl.steps.chain import Chain, Plan
from ppl.steps.exact_draw import ExactDraw
from ppl.steps.hmc.nuts import NUTS
from ppl.steps.hmc.state import FIXED
from ppl.steps.modes.screen import Landscape, landscape, moving_nodes
from ppl.trace import Trace

if TYPE_CHECKING:
    from ppl.runner.run import Run

# Draws with the borrowed tuning, which are discarded. The later ones show whether it suits.
SETTLING, JUDGED = 40, 24
MOST_LOST_ACCEPTANCE, MOST_GROWTH = 0.1, 1.5  # the second of the trees
_LEARNT = "step_size", "scale", "rank", "directions", "stretch", "matrix", "least_depth"
_NO_LEARNING: dict[str, Any] = {"learn": FIXED, "adapt_step_size": 0}
_CENTRING = "recentred", "active", "learnt"


class Tuning(NamedTuple):
    """Where the chains of a NUTS ended, what they had learnt, and how well that served."""

    form: Any  # of the plan
    positions: np.ndarray
    fields: list[dict[str, Any]]
    acceptance: float
    tree_size: float


class Experience(NamedTuple):
    """What a fit hands on. It is plain data, so it reaches any worker."""

    patterns: Patterns | None = None
    tuning: Tuning | None = None


class Reuse:
    """The link between a call of `sample` and the fits before and after it."""

    run: Run  # once `sample` has made it

    def __init__(self, earlier: Experience) -> None:
        self._tuning, self._is_first = earlier.tuning, earlier.patterns is None
        self._patterns = earlier.patterns or {}

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        """For one call of `sample`."""
        compile_job = compile_noting if self._is_first else compile_like
        tokens = REUSING.set(functools.partial(compile_job, self._patterns)), _unclaimed.set(self)
        try:
            yield
        finally:
            REUSING.reset(tokens[0])
            _unclaimed.reset(tokens[1])

    def warm_chains(
        self, plan: Plan, seeds: Sequence[np.random.SeedSequence], stop: np.ndarray, thin: int
    ) -> list[Chain] | None:
        """Chains that have settled under the earlier tuning; None if that does not suit."""
        tuning = self._tuning
        if tuning is None or tuning.form != _form(plan) or len(seeds) != len(tuning.fields):
            return None
        chains, stats = [], np.empty((len(seeds), SETTLING, plan.n_stats))
        states = np.empty((SETTLING, plan.joint.layout.size))
        for i, (position, fields) in enumerate(zip(tuning.positions, tuning.fields, strict=True)):
            logp, gradient = plan.prepared[0].density.value_and_gradient(position)
            if not np.isfinite(logp + gradient.sum()):
                return None
            chains.append(chain := Chain(plan, position, seeds[i], SETTLING, stop, thin))
            chain.transitions[0].restore(fields | _NO_LEARNING)
            chain.advance(SETTLING, states, stats[i])
        judged = plan.split_stats(stats[:, -JUDGED:])[0]
        acceptance = judged["mean_tree_accept"].mean(axis=1)
        suits = (
            acceptance.mean() > tuning.acceptance - MOST_LOST_ACCEPTANCE
            and acceptance.min() > tuning.acceptance - 2 * MOST_LOST_ACCEPTANCE
            and judged["tree_size"].mean() < MOST_GROWTH * tuning.tree_size
            and not judged["diverging"].any()
        )
        return chains if suits else None

    def code(self) -> Experience:
        """What the finished fit hands on to one that is to warm up by itself."""
        return Experience(self._patterns)

    def experience(self, trace: Trace, for_other_data: bool = False) -> Experience:
        """With its tuning. But where other data may have other modes, chains start scattered."""
        run, form = self.run, _form(self.run.plan)
        if form is None or run.interrupted or not len(trace):
            return self.code()
        if for_other_data:
            nodes = moving_nodes([term.logp for term in run.plan.joint.terms])
            if landscape(run.plan.joint, nodes) not in (Landscape.CONCAVE, Landscape.LINEAR):
                return self.code()
        positions = np.array([chain.position for chain in run.chains])
        if run.is_warm and self._tuning is not None:
            return Experience(self._patterns, self._tuning._replace(positions=positions))
        snapshots = [chain.transitions[0].snapshot() for chain in run.chains]
        fields = [{k: x[k] for k in (*_LEARNT, *_CENTRING) if k in x} for x in snapshots]
        stats = trace.step_stats[0]
        served = (float(np.mean(stats[name])) for name in ("mean_tree_accept", "tree_size"))
        return Experience(self._patterns, Tuning(form, positions, fields, *served))


_unclaimed: contextvars.ContextVar[Reuse | None] = contextvars.ContextVar("reuse", default=None)


def claim_reuse(run: Run) -> Reuse | None:
    """What is on offer to this run. Any run that the user's code makes within it gets nothing."""
    if (reuse := _unclaimed.get()) is not None:
        _unclaimed.set(None)
        reuse.run = run
    return reuse


def _form(plan: Plan) -> Any:
    """What two plans must share to share their tuning; None unless it is all in one NUTS."""
    if [type(step) for step in plan.steps] not in ([NUTS], [NUTS, ExactDraw]):
        return None
    nuts: Any = plan.steps[0]
    centred = [(x.name, x.family, x.level) for x in nuts.target(plan.joint).centred]
    return [(x.name, x.shape) for x in plan.joint.layout], repr(nuts), nuts.metric, centred
