"""The forward algorithm and backward sampling of a hidden Markov model, as graphs.

Arrays have time first and states last. `evidence[t, ..., k]` is the log-density of the value at
`t` in state `k`, and at time 0 includes the log probability of starting there. `P` has one
matrix, or one for each of the moves between those times.
"""

from __future__ import annotations

import math

import numpy as np

from ppl import math as pmath
from ppl.distributions.families.series import scan_rows
from ppl.graph import Expr, constant_value, ops
from ppl.graph.branch import only_if

# Underflow loses under 1e-307 of a state's probability, and while every move is at least this
# likely, that changes the next forecast by less than 1e-307 / _LEAST_MOVE**2 of itself.
_LEAST_MOVE = 1e-140
# With more states, a matrix product repays its call.
_MOST_STATES_INLINE = 10


def log_forecasts(evidence: Expr, P: Expr) -> Expr:
    """The log-density of each value given the earlier ones, with the states summed out.

    Rescaled probabilities need no exponential inside the loop. Logarithms serve wherever those
    could differ from them by more than rounding, as they can if a move is impossible.
    """
    best = ops.stop_gradient(pmath.max(evidence, axis=-1))
    if (known := constant_value(P)) is not None and known.min() < _LEAST_MOVE:
        return _in_log_space(evidence, P)
    is_safe = pmath.all(P >= _LEAST_MOVE) & pmath.all(ops.isfinite(best))
    rescaled = _rescaled(ops.exp(evidence - best[..., None]), P) + best
    return ops.where(is_safe, rescaled, only_if(~is_safe, _in_log_space, evidence, P))


def _rescaled(likelihood: Expr, P: Expr) -> Expr:
    def step(likelihood: Expr, P: Expr, forecast: Expr) -> Expr:
        joint = forecast * likelihood
        is_large = joint.ndim == 1 and P.ndim == 2 and len(P) > _MOST_STATES_INLINE
        moved = joint @ P if is_large else pmath.sum(joint[..., None] * P, axis=-2)
        return moved / pmath.sum(joint, axis=-1, keepdims=True)

    ones = np.ones(likelihood.shape[1:])
    forecasts = ops.concatenate(ones[None], scan_rows(step, ones, likelihood[:-1], P), axis=0)
    return ops.log(pmath.sum(forecasts * likelihood, axis=-1))


def _log_joint(evidence: Expr, P: Expr) -> Expr:
    """log p(the values up to `t`, state `k` at `t`)."""

    def step(evidence: Expr, log_P: Expr, last: Expr) -> Expr:
        return pmath.logsumexp(last[..., None] + log_P, axis=-2, keepdims=False) + evidence

    later = scan_rows(step, evidence[0], evidence[1:], ops.log(P))
    return ops.concatenate(evidence[:1], later, axis=0)


def _in_log_space(evidence: Expr, P: Expr) -> Expr:
    so_far = pmath.logsumexp(_log_joint(evidence, P), axis=-1, keepdims=False)
    later = ops.where(so_far[1:] == -math.inf, -math.inf, so_far[1:] - so_far[:-1])
    return ops.concatenate(so_far[:1], later, axis=0)


def prior_states(log_initial: Expr, P: Expr, gumbel: Expr) -> Expr:
    """A path of the chain, from standard Gumbel noise for each time and state."""
    scores = ops.concatenate(log_initial + gumbel[:1], gumbel[1:], axis=0)
    return _path(scores, ops.log(P))


def posterior_states(evidence: Expr, P: Expr, gumbel: Expr) -> Expr:
    """Forward filtering, backward sampling: the last state, then each given the one after it."""
    scores = _log_joint(evidence, P) + gumbel
    return _path(scores[::-1], ops.swap_last(ops.log(P))[::-1])[::-1]


def _path(scores: Expr, log_moves: Expr) -> Expr:
    """At each time, the state with the best sum of its score and its move from the last state."""
    states = np.arange(scores.shape[-1])

    def best(scores: Expr) -> Expr:
        wins = scores == pmath.max(scores, axis=-1, keepdims=True)
        return pmath.max(ops.where(wins, states, 0), axis=-1)

    def step(scores: Expr, log_moves: Expr, last: Expr) -> Expr:
        is_last = last[..., None, None] == states[:, None]
        return best(scores + pmath.sum(ops.where(is_last, log_moves, 0.0), axis=-2))

    first = best(scores[0])
    return ops.concatenate(first[None], scan_rows(step, first, scores[1:], log_moves), axis=0)
