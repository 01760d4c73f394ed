"""A series that goes on from values that are known."""

from __future__ import annotations

from typing import Any

from ppl.distributions.families.autoregressive import AR, AR1
from ppl.distributions.families.random_walks import RandomWalk
from ppl.graph import Expr, ops


def can_continue(distribution: Any, times: int) -> bool:
    """Whether `continued` serves this distribution, from so many known times."""
    return isinstance(distribution, RandomWalk | AR | AR1) and times >= distribution.order


def continued(series: Any, drawn: Expr, known: Expr, times: int) -> Expr:
    """The first `times` of `known`, and then the path that the noise in `drawn` gives from there.

    These series are linear, so another past shifts a path by the response to the difference.
    """
    past, later = slice(times - series.order, times), drawn[times:]
    if isinstance(series, RandomWalk):
        shift = known[past] - drawn[past]
    else:
        params, silence = series.later_params(), ops.fill(later, 0.0)
        for name, value in series.params.items():
            if series._varies_in_time(name, value, series.event_ndim):
                params[name] = value[times:]
        paths = [series.respond(x[past], silence, **params) for x in (known, drawn)]
        shift = paths[0] - paths[1]
    return ops.concatenate(known[:times], later + shift, axis=0)
