"""`find_MAP`: the maximum a posteriori estimate."""

from __future__ import annotations

import logging
from typing import Any, Literal, overload

import numpy as np

from ppl.common.arguments import whole_number
from ppl.common.old_keywords import old_keywords
from ppl.graph import leaves
from ppl.inference.discrete_search import DiscreteSearch
from ppl.inference.map_optimiser import End, MapOptimiser, Top
from ppl.model import Joint, Model, SamplingError, Slot, modelcontext
from ppl.model.fit_checks import failed_checks
from ppl.model.joint.points import by_name
from ppl.structure.hierarchy import scaled_priors
from ppl.trace.origin import FittedPoint, Origin

_log = logging.getLogger("ppl")

DEFAULT_MAXEVAL = 100_000


@overload
def find_MAP(
    start: dict[Any, Any] | None = None, vars: Any = None, method: str = "L-BFGS-B",
    return_raw: Literal[False] = False, include_transformed: bool = True, progressbar: bool = True,
    maxeval: int | None = None, model: Model | None = None, *, backend: str = "native",
    **kwargs: Any,
) -> dict[str, np.ndarray]: ...  # fmt: skip
@overload
def find_MAP(
    *args: Any, return_raw: Literal[True], **kwargs: Any
) -> tuple[dict[str, np.ndarray], Any]: ...
@old_keywords  # type: ignore[misc]
def find_MAP(
    start: dict[Any, Any] | None = None,
    vars: Any = None,
    method: str = "L-BFGS-B",
    return_raw: bool = False,
    include_transformed: bool = True,
    progressbar: bool = True,
    maxeval: int | None = None,
    model: Model | None = None,
    *,
    backend: str = "native",
    **kwargs: Any,
) -> Any:
    """A local mode of the posterior on the natural scale, as a dict of arrays by name.

    `start` may be partial. `vars` are the variables to move: by default all, discrete ones too.
    The others keep their natural values. `method` and other keywords go to
    `scipy.optimize.minimize`, with exact gradients; `return_raw` also returns its result.
    `progressbar` logs the outcome at INFO. `backend` is as in `sample`.

    A search that fails raises `SamplingError`. One that you cut short, with `maxeval` or SciPy's
    `options`, gives its best point and a warning. A density that rises without limit, as a
    hierarchy's does, has no mode: a warning says so, and the point is one to start sampling from.

    >>> pm.find_MAP()["theta"]
    """
    model = modelcontext(model)
    joint = model.joint()
    slots = joint.layout.select(None if vars is None else model.free_variables(vars))
    if not slots:
        raise ValueError("find_MAP needs a free variable to move, but there is none.")
    limit = DEFAULT_MAXEVAL if maxeval is None else whole_number("maxeval", maxeval)
    state = joint.start_states([start])[0]
    searched = _holding_the_rest(joint, slots)
    first = _converted(state, joint, searched)
    slots = [searched.layout[slot.name] for slot in slots if slot.size]
    continuous = [slot for slot in slots if not slot.is_discrete]
    discrete = [slot for slot in slots if slot.is_discrete]

    ascent = None
    if continuous:
        ascent = MapOptimiser(searched, continuous, method, limit, kwargs, backend)
    search = DiscreteSearch(searched, discrete, ascent, backend) if discrete else None

    def top_from(state: np.ndarray) -> Top:
        if search is not None:
            return search.run(state, by_name(start))
        return Top(state, searched.logp_at(state)) if ascent is None else ascent.run(state)

    top = top_from(first)
    if top.end is End.UNBOUNDED:
        # Effects start at their mean, in the neck of a funnel. There may be a mode outside it.
        first = _with_scales_held(searched, continuous, first, backend)
        top = top_from(first)
    state = top.state
    if top.end is End.UNBOUNDED:
        _log.warning(
            "find_MAP: the density rises without limit along %s, as when a hierarchical scale goes "
            "to zero, so there is no mode. The point returned is one to start sampling from.",
            top.cause,
        )
        state = first
    elif top.end is not End.MODE:
        _report_failure(top, limit, maxeval is not None, ascent is not None and ascent.is_limited)
    if progressbar and ascent is not None:
        _log.info("find_MAP: logp = %.6g after %d evaluations", top.logp, ascent.evaluations)
    hidden = () if include_transformed else set(joint.transforms.values())
    values = joint.expand(_converted(state, searched, joint))
    for warning in failed_checks(joint.contents, {k: x[None, None] for k, x in values.items()}):
        _log.warning("%s", warning)
    point = FittedPoint({k: x for k, x in values.items() if k not in hidden}, Origin.of(model))
    return (point, top.result) if return_raw else point


def _holding_the_rest(joint: Joint, slots: list[Slot]) -> Joint:
    """`joint`, without the transforms of unmoved variables whose bounds depend on others."""
    moved = {slot.natural_name for slot in slots}
    held = [
        x.variable.name
        for x in joint.parameters
        if x.variable.name not in moved and len(leaves([x.natural])) > 1
    ]
    return Joint(joint.contents, untransformed=held) if held else joint


def _with_scales_held(
    joint: Joint, slots: list[Slot], state: np.ndarray, backend: str
) -> np.ndarray:
    """`state`, with the variables that are neither bounded nor in a prior's scale at their best."""
    priors = scaled_priors(joint, {slot.name for slot in slots}, ())
    scales = set(leaves([prior.parameters[1] for prior in priors]))
    rest = [x for x in slots if x.name == x.natural_name and joint.values[x.name] not in scales]
    if not rest:
        return state
    top = MapOptimiser(joint, rest, "L-BFGS-B", DEFAULT_MAXEVAL, {}, backend).run(state)
    return top.state if top.end is End.MODE else state


def _converted(state: np.ndarray, source: Joint, target: Joint) -> np.ndarray:
    """The state of `target` that has the same natural values."""
    if source is target:
        return state
    point = source.point(state)
    names = [x.name if x.name in source.values else x.natural_name for x in target.layout]
    return target.state({name: point[name] for name in names})


def _report_failure(top: Top, limit: int, has_maxeval: bool, has_options: bool) -> None:
    if top.end is End.EXHAUSTED:
        cause, was_asked = f"it used all {limit:,} evaluations of maxeval", has_maxeval
    else:
        cause, was_asked = top.cause.rstrip("."), has_options
    if not was_asked:
        raise SamplingError(
            f"find_MAP did not reach a mode: {cause}. Give another start or method, or sample."
        )
    _log.warning("find_MAP stopped at the limit that you set, short of a mode: %s.", cause)
