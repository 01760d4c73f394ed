"""A Gaussian for each group's continuous elements, given the switches, by Newton's method.

Each fit starts from `reference`, never from the elements themselves, so a jump and its reverse
use the same two. All groups share each evaluation, and no group's fit depends on another's.
"""

from __future__ import annotations

import math

from ppl.native import random
from ppl.native.kernel import Doubles, Record, inlined, kernel, record_of
from ppl.native.vectors import copy
from ppl.steps.kernel_base import evaluate
from ppl.steps.state import OK
from ppl.steps.switches.state import GROUP

as_group = record_of(GROUP)
_GROUP_SIZE = len(GROUP)

NEWTON_STEPS, SHORTENINGS = 12, 16
CONVERGED = 0.5  # the square of a Newton step, in standard deviations
FREE, PROBES = 8.0, 7  # the most precision of a free axis, over its prior's; tries for a tail
MOST_REDRAWN = 4  # members, for which half the jumps draw fresh standard scores


@inlined
def group_at(state: Record, number: int) -> Record:
    return as_group(state.groups + number * _GROUP_SIZE)


@inlined
def _factor(state: Record, number: int) -> Doubles:
    return state.factors + number * state.width * state.width


@kernel
def evaluate_groups(chain: Record, state: Record, out: Doubles) -> int:
    state.gradients += 1
    status = evaluate(chain, state, state.x, out)
    for g in range(state.n_groups):
        if not math.isfinite(out[g]):
            out[g] = -math.inf
    return status


@kernel
def _factorise(state: Record, g: int) -> None:
    """Cholesky's method in place. Any factor keeps the jump exact, so a bad pivot is replaced."""
    m, factor, members = state.width, _factor(state, g), state.members + g * state.width
    for j in range(state.counts[g]):
        for i in range(j, state.counts[g]):
            for k in range(j):
                factor[i * m + j] -= factor[i * m + k] * factor[j * m + k]
        pivot, prior = abs(factor[j * m + j]), state.precisions[members[j]]
        factor[j * m + j] = math.sqrt(pivot if pivot > 1e-6 * prior else prior)
        for i in range(j + 1, state.counts[g]):
            factor[i * m + j] /= factor[j * m + j]


@kernel
def _measure(chain: Record, state: Record) -> int:
    """The factors at `base`, which is also in `x` and has its results in `out`."""
    m, slopes, moved = state.width, state.out + state.n_groups, state.other_out + state.n_groups
    for j in range(m):
        for g in range(state.n_groups):
            if j < state.counts[g]:
                i = state.members[g * m + j]
                state.x[i] += 1e-7 * (1 + abs(state.x[i]))
        status = evaluate_groups(chain, state, state.other_out)
        if status != OK:
            return status
        for g in range(state.n_groups):
            if j < state.counts[g]:
                members, factor = state.members + g * m, _factor(state, g)
                change = state.x[members[j]] - state.base[members[j]]
                state.x[members[j]] = state.base[members[j]]
                for k in range(j, state.counts[g]):
                    factor[k * m + j] = (slopes[members[k]] - moved[members[k]]) / change
    for g in range(state.n_groups):
        _factorise(state, g)
    return OK


@kernel
def _unwhiten(state: Record, g: int, vector: Doubles) -> None:
    """From standard scores to an offset, in place."""
    m, factor, members = state.width, _factor(state, g), state.members + g * state.width
    for j in range(state.counts[g] - 1, -1, -1):
        for k in range(j + 1, state.counts[g]):
            vector[members[j]] -= factor[k * m + j] * vector[members[k]]
        vector[members[j]] /= factor[j * m + j]


@kernel
def _aim(state: Record, g: int) -> float:
    """Put Newton's step in `direction`, and return the square of its length."""
    m, factor, members = state.width, _factor(state, g), state.members + g * state.width
    direction, square = state.direction, 0.0
    for j in range(state.counts[g]):
        rest = state.out[state.n_groups + members[j]]
        for k in range(j):
            rest -= factor[j * m + k] * direction[members[k]]
        direction[members[j]] = rest / factor[j * m + j]
        square += direction[members[j]] ** 2
    _unwhiten(state, g, direction)
    return square


@kernel
def _advance(state: Record, g: int, share: float) -> None:
    for j in range(state.counts[g]):
        i = state.members[g * state.width + j]
        state.x[i] = state.base[i] + (share * state.direction[i] if share else 0.0)


@kernel
def _search_line(chain: Record, state: Record) -> int:
    """Shorten each step until it gains. A group that cannot gain stays, and climbs no further."""
    for attempt in range(SHORTENINGS + 1):
        for g in range(state.n_groups):
            group = group_at(state, g)
            if group.is_searching and attempt == SHORTENINGS:
                group.share, group.is_searching, group.is_climbing = 0.0, 0, 0
            _advance(state, g, group.share if group.is_climbing else 0.0)
        status, searching = evaluate_groups(chain, state, state.out), 0
        for g in range(state.n_groups):
            group = group_at(state, g)
            if group.is_searching:
                group.is_searching = not state.out[g] > group.height
                group.share *= 0.25 if group.is_searching else 1.0
                searching += group.is_searching
        if status != OK or not searching:
            return status
    return OK


@kernel
def fit(chain: Record, state: Record) -> int:
    """Leave each group's centre in `x`, and its factor."""
    for g in range(state.n_groups):
        group_at(state, g).is_climbing = 1
        for j in range(state.counts[g]):
            i = state.members[g * state.width + j]
            state.x[i] = state.reference[i]
    status = evaluate_groups(chain, state, state.out)
    for left in range(NEWTON_STEPS, -1, -1):
        copy(state.base, state.x, state.size)
        if status == OK:
            status = _measure(chain, state)
        climbing = 0
        for g in range(state.n_groups):
            group = group_at(state, g)
            if group.is_climbing:
                is_near = _aim(state, g) < CONVERGED
                group.is_climbing = not is_near and left > 0 and state.out[g] > -math.inf
                group.share = 1.0 if is_near or group.is_climbing else 0.0
            group.height, group.is_searching = state.out[g], group.is_climbing
            climbing += group.is_climbing
        if status != OK or not climbing:
            break
        status = _search_line(chain, state)
    for g in range(state.n_groups):
        _advance(state, g, group_at(state, g).share)
    return status


@inlined
def _stretch(state: Record, member: int, score: float) -> Doubles:
    return state.stretches + (2 * member + (score > 0))


@kernel
def _probe(chain: Record, state: Record, j: int, side: float) -> int:
    """Stretch one side of axis j until the log-density falls by about 2 at a score of 2."""
    searching = 0
    for g in range(state.n_groups):
        group, members = group_at(state, g), state.members + g * state.width
        group.is_searching, group.share = j < state.counts[g] and _is_free(state, g, j), 0.0
        if group.is_searching:
            searching += 1
            for k in range(state.counts[g]):
                state.direction[members[k]] = 2 * side if k == j else 0.0
            _unwhiten(state, g, state.direction)
    for _ in range(PROBES):
        if not searching:
            break
        for g in range(state.n_groups):
            if group_at(state, g).is_searching:
                _advance(state, g, _stretch(state, state.members[g * state.width + j], side)[0])
        status = evaluate_groups(chain, state, state.out)
        if status != OK:
            return status
        for g in range(state.n_groups):
            group = group_at(state, g)
            if group.is_searching:
                _advance(state, g, 0.0)
                drop = group.height - state.out[g]
                if 1 < drop < 4:
                    group.is_searching, searching = 0, searching - 1
                    continue
                # `share` is the last change in the logarithm, which is halved at each turn.
                way = 1.0 if drop <= 1 else -1.0
                turns = way * group.share < 0
                group.share = way * (abs(group.share) / (1 + turns) if group.share else 1.2)
                _stretch(state, state.members[g * state.width + j], side)[0] *= math.exp(
                    group.share
                )
    return OK


@kernel
def _is_free(state: Record, g: int, j: int) -> bool:
    """Whether an axis is about as wide as its prior."""
    pivot = _factor(state, g)[j * state.width + j] ** 2
    return pivot < FREE * state.precisions[state.members[g * state.width + j]]


@kernel
def fit_with_tails(chain: Record, state: Record) -> int:
    """A vague prior on a log scale reaches very far to one side, which no curvature shows."""
    status = fit(chain, state)
    copy(state.base, state.x, state.size)
    for i in range(2 * state.size):
        state.stretches[i] = 1.0
    if status == OK:
        status = evaluate_groups(chain, state, state.out)
    for g in range(state.n_groups):
        group_at(state, g).height = state.out[g]
    for k in range(2 * state.width):
        if status == OK:
            status = _probe(chain, state, k // 2, 2.0 * (k % 2) - 1)
    return status


@kernel
def whiten(chain: Record, state: Record, g: int) -> float:
    """Put the position's standard scores in `white`, or fresh ones. Returns the correction."""
    m, factor, members = state.width, _factor(state, g), state.members + g * state.width
    is_redrawn = state.counts[g] <= MOST_REDRAWN and random.uniform(chain.rng) < 0.5
    correction = 0.0
    for j in range(state.counts[g]):
        score = 0.0
        for k in range(j, state.counts[g]):
            i = members[k]
            score += factor[k * m + j] * (chain.position[state.indices[i]] - state.x[i])
        stretch = _stretch(state, members[j], score)[0]
        score /= stretch
        fresh = random.normal(chain.rng) if is_redrawn else score
        state.white[members[j]] = fresh
        correction += 0.5 * (fresh * fresh - score * score) + math.log(factor[j * m + j] / stretch)
    return correction


@kernel
def colour(state: Record, g: int) -> float:
    """Move `x` from the centre to the point with the scores `white`. Returns the correction."""
    m, factor, members = state.width, _factor(state, g), state.members + g * state.width
    correction = 0.0
    for j in range(state.counts[g]):
        stretch = _stretch(state, members[j], state.white[members[j]])[0]
        state.white[members[j]] *= stretch
        correction -= math.log(factor[j * m + j] / stretch)
    _unwhiten(state, g, state.white)
    for j in range(state.counts[g]):
        state.x[members[j]] += state.white[members[j]]
    return correction
