"""One count summed out of a target, and its exact draw."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from ppl.graph import (
    Expr,
    Placeholder,
    as_expr,
    calls_python,
    constant_value,
    dependents,
    ops,
    stabilise,
    substitute,
    toposort,
)
from ppl.graph.ops.series import LOG_SUM, START, TERMS, draw_series, sum_series
from ppl.model import Joint
from ppl.model.joint.terms import Parameter
from ppl.structure.count_series import above_zero, count_series
from ppl.structure.enumeration import Enumeration, NotSummable
from ppl.structure.linear_form import NoForm
from ppl.structure.repair import Target

# Terms in one element's window. The density is zero beyond the limit. So that this never shapes
# the posterior unseen, a draw raises an error from a quarter of it on.
FEWEST_ALLOWED, MOST_ALLOWED = 2**18, 2**22
_ALLOWED_IN_ALL = 2**25
_DRAW_MARGIN = 4
MOST_AT_START = 2**13  # on average; past this a gradient is so slow that Metropolis does better
_CHEAP = 2**16  # terms in all
_NARROWEST, _NARROW_IN_ALL, _NARROW_MARGIN = 512, 4096, 8


def without_count(joint: Joint, target: Target, leaf: Placeholder) -> Target:
    """The target with the count `leaf` summed out, or `NoForm` with the reason."""
    for unknown in joint.parameters:
        if unknown.gaps is not None and unknown.variable.is_discrete:
            target = without_gaps(joint, target, unknown, [leaf])
    reading = dependents(target.logps, [leaf])
    kept = [logp for logp in target.logps if logp not in reading]
    logps = stabilise([logp for logp in target.logps if logp in reading])
    if calls_python(logps, on=[leaf]):
        raise NoForm("a Python function depends on it")
    positive = above_zero(logps, leaf)
    *series, moving = count_series(positive or logps, leaf, 1.0 if positive else -np.inf)
    most = int(np.clip(_ALLOWED_IN_ALL // leaf.size, FEWEST_ALLOWED, MOST_ALLOWED))
    sums = sum_series(*series, moving=moving, most=most)
    (terms,) = joint.evaluate([sums[:, TERMS]], joint.start_state())
    if terms.sum() > max(MOST_AT_START * leaf.size, _CHEAP) or terms.max() > most / 16:
        raise NoForm("its sum would need too many terms")

    noise = Placeholder(f"{leaf.name} noise", (2 if positive else 1, leaf.size))
    draw = draw_series(*series, noise[0], most=most // _DRAW_MARGIN, name=leaf.name)
    start, log_sum = ops.stop_gradient(sums[:, START]), sums[:, LOG_SUM]
    # The terms as written, at one value, keep their constants, guards and accuracy.
    if not positive:
        summed = [*substitute(logps, {leaf: _like(start, leaf)}), log_sum]
        return target.without(leaf, [*kept, *summed], _like(draw, leaf), noise)

    is_above = Placeholder("is_above", (leaf.size,), leaf.dtype)
    logps = substitute(logps, {leaf: _like(is_above * start, leaf)})
    logps.append(ops.where(is_above > 0, log_sum, 0.0))
    try:
        both = Enumeration(logps, is_above, np.zeros(leaf.size), np.full(leaf.size, 2), np.inf)
    except NotSummable as reason:
        raise NoForm(str(reason)) from None
    draw = both.draw(noise[1, : both.n_groups]) * draw
    return target.without(leaf, [*kept, both.log_total(), *both.rest], _like(draw, leaf), noise)


def narrowed(logps: Sequence[Expr], joint: Joint, states: Sequence[np.ndarray]) -> list[Expr]:
    """The density, made zero where a window is far wider than at any of `states`."""
    logps = list(logps)
    for position in range(len(_sums(logps))):
        node = _sums(logps)[position]
        terms = np.array([joint.evaluate([node[:, TERMS]], state)[0] for state in states])
        widest = terms[np.isfinite(terms)].max(initial=0)
        least = max(_NARROW_MARGIN * widest, _NARROWEST, _NARROW_IN_ALL / node.shape[0])
        most = int(min(least, node.attrs["most"]))
        logps = substitute(logps, {node: sum_series(*node.inputs, **{**node.attrs, "most": most})})
    return logps


def require_summable(joint: Joint, target: Target, state: np.ndarray) -> None:
    """Raise the error that a chain would meet at `state`, if a window is too wide there."""
    middles = {noise: np.full(noise.shape, 0.5) for noise in target.noise}
    joint.evaluate(substitute(target.draws.values(), middles), state)


def _sums(logps: Sequence[Expr]) -> list[Expr]:
    return [node for node in toposort(logps) if node.op is sum_series]


def without_gaps(
    joint: Joint, target: Target, unknown: Parameter, parents: Iterable[Expr]
) -> Target:
    """Missing observations that depend on `parents`, and that nothing reads, sum to 1."""
    reading = dependents(target.logps, [unknown.leaf])
    term = next(x for x in joint.terms if x.gaps is unknown.gaps)
    if [x for x in target.logps if x in reading] != [term.logp]:
        return target
    if term.logp not in dependents([term.logp], parents):
        return target
    distribution, lower = unknown.distribution, unknown.distribution.support.lower
    lowest = None if lower is None else constant_value(joint.resolve([lower])[0])
    if lowest is None or distribution.event_ndim or not distribution.is_normalised:
        return target
    assert term.value is not None and term.gaps is not None
    mask = term.gaps.mask
    if term.weight != 1 or term.logp.shape != mask.shape:
        return target

    whole = Placeholder("whole", mask.shape, term.value.dtype)
    (logp,) = substitute([term.logp], {term.value: whole})
    try:
        *series, _ = count_series(stabilise([logp]), whole, is_for_draws=True)
    except NoForm:
        return target
    rows, name = as_expr(np.flatnonzero(mask)), unknown.leaf.name
    noise = Placeholder(f"{name} noise", rows.shape)
    draw = draw_series(*[ops.take(x, rows) for x in series], noise, most=MOST_ALLOWED, name=name)
    filled = np.where(mask, lowest, term.gaps.data).astype(whole.dtype)
    (present,) = substitute([_without_rows(logp, mask)], {whole: as_expr(filled)})
    logps = [present if x is term.logp else x for x in target.logps]
    return target.without(unknown.leaf, logps, _like(draw, unknown.leaf), noise)


def _without_rows(logp: Expr, mask: np.ndarray) -> Expr:
    """Their parameters must still be valid."""
    if logp.op is ops.guard:
        return ops.guard(logp.inputs[0], _without_rows(logp.inputs[1], mask))
    return ops.where(mask, 0.0, logp)


def _like(values: Expr, leaf: Expr) -> Expr:
    return values.reshape(leaf.shape).astype(leaf.dtype)
