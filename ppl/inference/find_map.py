"""The posterior mode."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ppl.caller import warn
from ppl.common.arguments import whole_number
from ppl.graph import constant_value
from ppl.inference.ascent import Ascent, gains
from ppl.model import Density, Joint, Model, Slot, modelcontext

_log = logging.getLogger("ppl")

_WIDEST_SCAN = 1000  # a discrete support up to this wide is searched in full
_MOST_PROFILED = 10  # up to this many discrete elements are also moved with the rest refitted


def find_MAP(
    start: dict[Any, Any] | None = None,
    vars: Any = None,
    method: str = "L-BFGS-B",
    return_raw: bool = False,
    include_transformed: bool = True,
    progressbar: bool = True,
    maxeval: int = 5000,
    model: Model | None = None,
    **kwargs: Any,
) -> Any:
    """A local mode of the posterior on the natural scale, as a dict of arrays by name.

    `start` may be partial. `vars` are the variables to move: by default the continuous ones, with
    any discrete ones left at their start. Discrete variables in `vars` are searched an element at
    a time. `method` and other keywords go to `scipy.optimize.minimize`, with exact gradients;
    `return_raw` also returns its result. If no mode is reached within `maxeval` evaluations, a
    warning says so and the best point is returned. `progressbar` logs the outcome at INFO.

    >>> pm.find_MAP()["theta"]
    """
    model = modelcontext(model)
    joint = model.joint()
    slots = joint.layout.select(None if vars is None else model.free_variables(vars))
    if not slots:
        raise ValueError("find_MAP needs a free variable to move, but there is none.")
    continuous = [slot for slot in slots if not slot.is_discrete]
    discrete = [slot for slot in slots if slot.is_discrete]
    if vars is None and continuous and discrete:
        _log.warning(
            "find_MAP leaves the discrete %s at the start; pass vars=model.vars to move them too.",
            ", ".join(slot.name for slot in discrete),
        )
        discrete = []
    maxeval = whole_number("maxeval", maxeval)
    ascent = Ascent(joint, continuous, method, maxeval, kwargs) if continuous else None
    state = joint.start_states([start])[0]
    if ascent is not None:
        state = ascent.run(state)
    if discrete:
        state = _search_discrete(joint, discrete, state, ascent)
    if ascent is not None and (failure := ascent.failure(state)):
        warn(f"find_MAP did not reach a mode: {failure}", RuntimeWarning)
    if progressbar and ascent is not None:
        _log.info("find_MAP: logp = %.6g after %d evaluations", ascent.best, ascent.evaluations)
    hidden = () if include_transformed else set(joint.transforms.values())
    point = {name: x for name, x in joint.expand(state).items() if name not in hidden}
    return (point, None if ascent is None else ascent.result) if return_raw else point


def _search_discrete(
    joint: Joint, slots: list[Slot], state: np.ndarray, ascent: Ascent | None
) -> np.ndarray:
    """Move each discrete element to its best value, and refit the rest, until neither gains."""
    whole = joint.density(gradient=False, jacobian=False)
    indices = joint.layout.indices(slots)
    for _ in range(100):
        before = whole.logp(state)
        for slot in slots:
            values = _support_values(joint, slot)
            for index in slot.indices:
                state = max(_moves(state, index, values), key=whole.logp)
        if ascent is not None:
            state = ascent.run(state)
            if len(indices) <= _MOST_PROFILED and not gains(whole.logp(state), before):
                state = _best_refitted_neighbour(whole, ascent, state, indices)
        if not gains(whole.logp(state), before):
            return state
    warn(
        "find_MAP did not reach a mode: the density still rises along "
        f"{', '.join(slot.name for slot in slots)}.",
        RuntimeWarning,
    )
    return state


def _best_refitted_neighbour(
    whole: Density, ascent: Ascent, state: np.ndarray, indices: np.ndarray
) -> np.ndarray:
    """A discrete and a continuous variable can each hold the other in place; this frees them."""
    neighbours = (x for i in indices for x in _moves(state, i, state[i] + np.array([-1, 1])))
    return ascent.run(max(map(ascent.run, neighbours), key=whole.logp))


def _support_values(joint: Joint, slot: Slot) -> np.ndarray | None:
    (unknown,) = [x for x in joint.unknowns if x.leaf.name == slot.name]
    support = unknown.distribution.support
    bounds = [getattr(support, side, None) for side in ("lower", "upper")]
    if any(bound is None for bound in bounds):
        return None
    lower, upper = map(constant_value, joint.resolve(bounds))  # type: ignore[arg-type]
    if lower is None or upper is None or upper.max() - lower.min() > _WIDEST_SCAN:
        return None
    return np.arange(math.ceil(lower.min()), upper.max() + 1)


def _moves(state: np.ndarray, index: int, values: np.ndarray | None) -> Iterator[np.ndarray]:
    """`state`, so that it wins a tie, and then copies of it with other values at `index`."""
    if values is None:
        values = state[index] + np.outer(2.0 ** np.arange(20), [-1, 1]).ravel()
    yield state
    for value in values:
        moved = state.copy()
        moved[index] = value
        yield moved
