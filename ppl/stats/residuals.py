"""The checks of a model that judge a fit by its residuals."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ppl.graph import (
    Expr,
    NoGradient,
    Placeholder,
    evaluate,
    gradient,
    stabilise,
    substitute,
    toposort,
)
from ppl.graph.checks import checked
from ppl.model import FreeVariable, Joint
from ppl.model.fit_checks import checks_of
from ppl.model.joint.joint import FrozenModel
from ppl.trace import Trace


def _reads_residuals(node: Expr) -> bool:
    return node.op is checked and hasattr(node.attrs["judge"], "of_residuals")


def residual_warnings(trace: Trace, contents: FrozenModel) -> Iterator[str]:
    """The findings of each judge that has `of_residuals`, at the last draw.

    A residual is the slope of the log-density in an element of the checked value. That is
    `(y - mean) / sigma**2` for a normal likelihood, and is defined for any other.
    """
    free = {x.name for x in contents.variables if isinstance(x, FreeVariable)}
    if not free <= set(trace.varnames) or not any(map(_reads_residuals, checks_of(contents))):
        return
    joint = Joint(contents, untransformed={x.name for x in contents.variables})
    logp = joint.logp()
    for check in filter(_reads_residuals, toposort([logp])):
        value = Placeholder("value", check.shape)
        try:
            slopes = gradient(stabilise(substitute([logp], {check: value}))[0], [value])
        except NoGradient:
            continue
        last = trace.point(-1)
        point: dict[Expr, Any] = {leaf: last[name] for name, leaf in joint.values.items()}
        point[value], *watched = evaluate(stabilise(list(check.inputs)), dict(point))
        yield from check.attrs["judge"].of_residuals(*evaluate(slopes, dict(point)), *watched)
