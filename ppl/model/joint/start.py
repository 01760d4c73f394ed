"""Initial values and their jitter, and the error when the density is not finite there."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from ppl.common.arrays import first_offender
from ppl.graph import Expr, constant_value, evaluate, stabilise
from ppl.graph.tally import FailureWatch
from ppl.model.checks import on_an_edge, why_impossible
from ppl.model.errors import SamplingError
from ppl.model.joint.layout import Slot
from ppl.model.joint.points import Point, Values, by_name, read_value
from ppl.model.joint.terms import Parameter, Term

if TYPE_CHECKING:
    from ppl.model.joint.joint import Joint

JITTER_TRIES = 10
JITTER_GROUPS = 8  # of variables, for each of which the jitter is narrowed on its own
TOLERATED_LOSS = 1e4  # of log-density, to jitter


def checked_start(
    joint: Joint, start: Point | None, rng: np.random.Generator | None, jitter_vars: Any
) -> np.ndarray:
    """A state of finite density; with `rng`, jittered where `start` says nothing."""
    _check_edges(joint)
    state = joint.start_state(start)
    given, chosen = by_name(start), set(joint.layout.select(jitter_vars))
    unnamed = [x for x in joint.layout if x.name not in given and x.natural_name not in given]
    slots = [x for x in unnamed if x in chosen and not x.is_discrete]
    if rng and slots and (moved := _jittered(joint, state, slots, given, rng)) is not None:
        return moved
    if not joint.is_finite(state):
        slots = [x for x in unnamed if x in chosen or (x.is_discrete and rng is not None)]
        state = _possible(joint, state, slots, given, rng or np.random.default_rng(0))
        check_state(joint, state, start)
    return state


def _possible(
    joint: Joint, state: np.ndarray, slots: list[Slot], given: Point, rng: np.random.Generator
) -> np.ndarray:
    """Further out from an impossible default, such as a number of trials below the data."""
    for width in np.repeat([2.0, 4.0, 8.0, 16.0], 4 * JITTER_TRIES):
        moved = state.copy()
        for slot in slots:
            step = rng.uniform(-width, width, slot.size)
            moved[slot.slice] += rng.integers(2) * np.rint(2**step) if slot.is_discrete else step
        if joint.is_finite(moved := joint.state(given, default=moved) if given else moved):
            return moved
    # Among many counts some stay too low by chance, so raise them all.
    counts = [x for x in joint.parameters if x.variable.is_discrete and x.gaps is None]
    counts = [x for x in counts if joint.layout[x.leaf.name] in slots]
    for power in range(31 if counts else 0):
        moved = state.copy()
        for x in counts:
            raised = moved[joint.layout[x.leaf.name].slice].reshape(x.leaf.shape)
            raised += 2**power
            if (upper := x.distribution.support.upper) is not None:
                np.minimum(raised, joint.evaluate(joint.resolve([upper]), moved)[0], out=raised)
        if joint.is_finite(moved):
            return moved
    return state


def _jittered(
    joint: Joint, state: np.ndarray, slots: list[Slot], given: Point, rng: np.random.Generator
) -> np.ndarray | None:
    """Jitter of up to 1, or less where that is a long way, as for a large predictor's slope."""

    def shifted(state: np.ndarray, indices: np.ndarray, width: float) -> np.ndarray:
        moved = state.copy()
        moved[indices] += rng.uniform(-width, width, len(indices))
        # A natural value is kept even if the jitter has moved its bounds.
        return joint.state(given, default=moved) if given else moved

    for _ in range(JITTER_TRIES):
        moved = shifted(state, joint.layout.indices(slots), 1.0)
        if math.isfinite(logp := joint.logp_at(moved)):
            break
    if -TOLERATED_LOSS < logp < math.inf:
        return moved
    if not math.isfinite(base := joint.logp_at(state)):
        return moved if math.isfinite(logp) else None
    lowest = base - TOLERATED_LOSS - 100 * abs(base)
    if lowest < logp < math.inf:
        return moved
    for first in range(min(len(slots), JITTER_GROUPS)):
        indices = joint.layout.indices(slots[first::JITTER_GROUPS])
        for width in 100.0 ** -np.arange(10):
            if lowest < joint.logp_at(moved := shifted(state, indices, width)) < math.inf:
                state = moved
                break
    return state


def _check_edges(joint: Joint) -> None:
    """A start at the one possible value has a finite density, but no chain could leave it."""

    def known(x: Expr) -> np.ndarray | None:
        return constant_value(joint.resolve([x])[0])

    for term in joint.terms:
        if term.kind != "likelihood" or term.distribution is None or term.value is None:
            continue
        data = constant_value(term.value) if term.gaps is None else term.gaps.data
        if data is not None and (cause := on_an_edge(term.distribution, data, known)):
            raise SamplingError(f"'{term.name}': {cause}.")


def check_state(joint: Joint, state: np.ndarray, start: Point | None = None) -> None:
    if joint.is_finite(state):
        return
    values = joint.points.values(state)
    causes = [_outside(joint, x, values, by_name(start)) for x in joint.parameters]
    if not any(causes):
        failures = FailureWatch(joint.stable_terms.values())
        joint.term_values(state)
        causes += failures.warnings("Its states are NaN.")
    if not any(causes):
        causes = [_not_finite(joint, term, values) for term in joint.terms]
    found = [cause for cause in causes if cause] or ["The sum of its terms overflows."]
    more = [f"... and {len(found) - 5} more."] if len(found) > 5 else []
    raise SamplingError(
        "The model's log-density is not finite at the start.\n  "
        + "\n  ".join(found[:5] + more)
        + "\nIf the model is right, give a possible start with `initval=` or `start=`."
    )


def _lookup(joint: Joint, values: Values) -> Any:
    def lookup(expression: Expr) -> np.ndarray:
        return np.asarray(evaluate(stabilise(joint.resolve([expression])), values)[0])

    return lookup


def _outside(joint: Joint, unknown: Parameter, values: Values, start: dict[str, Any]) -> str | None:
    """Why a variable has no unconstrained value, unless that is a parent's fault."""
    if np.isfinite(values[unknown.leaf]).all():
        return None
    name, lookup = unknown.variable.name, _lookup(joint, values)
    if unknown.leaf.name in start:
        return f"'{unknown.leaf.name}' starts at a value that is not finite."
    if name in start:
        natural = read_value(name, start[name], unknown.natural)
    else:
        natural = lookup(joint.points.natural_start(unknown))
    cause = why_impossible(unknown.distribution, None if unknown.gaps else natural, lookup)
    if cause is None:
        shown = np.array2string(natural, threshold=8, separator=", ")
        transform = (
            "" if unknown.transform is None else f" of its {unknown.transform.name} transform"
        )
        cause = f"it starts at {shown}, which is not strictly inside the range{transform}"
    return f"'{name}': {cause}."


def _not_finite(joint: Joint, term: Term, values: Values) -> str | None:
    lookup = _lookup(joint, values)
    logp = lookup(term.logp)
    if np.isfinite(logp).all():
        return None
    value = None if term.value is None else lookup(term.value)
    cause = None if term.distribution is None else why_impossible(term.distribution, value, lookup)
    if cause is None:
        cause = f"its log-density is {first_offender(~np.isfinite(logp), logp)}"
        if value is not None and value.shape == logp.shape:
            cause += f", where its value is {value[~np.isfinite(logp)].flat[0].item()!r}"
        if np.isnan(logp).any():
            cause += "; look for missing values in the data"
    return f"'{term.name}': {cause}."
