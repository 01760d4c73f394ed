"""The log-density and its derivatives at single points, through NumPy: nothing is compiled."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from autograd.tracer import getval, isbox

from ppl.common.memory import check_result_size
from ppl.graph import Expr, evaluate, gradient, leaves, stabilise
from ppl.model.joint.batches import evaluate_one
from ppl.model.joint.joint import Joint
from ppl.model.joint.layout import Slot
from ppl.model.joint.points import Point
from ppl.model.joint.resolver import fresh_leaf


def at_point(joint: Joint, outputs: Sequence[Expr], point: Point | None) -> list[np.ndarray]:
    """Expressions over the joint's values, at a point that has all they need, or at the start."""
    if point is None:
        return joint.evaluate(outputs, joint.start_state())
    values = joint.points.read(point)
    if len(values) < len(joint.values):
        for leaf in leaves(outputs):
            if leaf not in values:
                raise ValueError(f"The point has no value for '{joint.layout[leaf].natural_name}'.")
    return evaluate(outputs, values)


def _stable_terms(joint: Joint, jacobian: bool) -> list[Expr]:
    return [joint.stable_terms[term.name] for term in joint.terms_of(jacobian=jacobian)]


def logp_at(joint: Joint, point: Point | None, jacobian: bool) -> np.float64:
    if point is not None:
        joint.state(point)  # refuses an incomplete point even where a flat prior ignores a value
    with np.errstate(all="ignore"):
        total = sum(np.sum(x) for x in at_point(joint, _stable_terms(joint, jacobian), point))
    return np.float64(-np.inf if math.isnan(total) else total)


def logp_of_array(joint: Joint, x: Any) -> Any:
    if not isbox(x):
        x = np.asarray(x, np.float64)
    if x.shape != (joint.layout.size,):
        raise ValueError(
            f"The model's flat vector has shape ({joint.layout.size},), not {x.shape}."
        )
    values = {
        joint.values[slot.name]: (getval(x) if slot.is_discrete else x)[slot.slice].reshape(
            slot.shape
        )
        for slot in joint.layout
    }
    total = sum(term.sum() for term in evaluate(_stable_terms(joint, True), values))
    return np.float64(-np.inf) if math.isnan(getval(total)) else total


def _gradients(joint: Joint, slots: Sequence[Slot], jacobian: bool) -> list[Expr]:
    (logp,) = stabilise([joint.logp(slots, jacobian)])
    return gradient(logp, [joint.values[slot.name] for slot in slots])


def gradient_function(
    joint: Joint, vars: Any, jacobian: bool
) -> Callable[[Point | None], np.ndarray]:
    gradients = _gradients(joint, joint.layout.differentiable(vars), jacobian)
    return lambda point: np.concatenate([[], *map(np.ravel, at_point(joint, gradients, point))])


def hessian_at(joint: Joint, point: Point | None, vars: Any) -> np.ndarray:
    """The Hessian of the log-density, as products with unit vectors."""
    slots = joint.layout.differentiable(vars)
    size = sum(slot.size for slot in slots)
    if not size:
        raise ValueError("The model has no continuous variable, so there is no Hessian.")
    check_result_size("The Hessian", size, {"all variables": (size,)})
    inputs = [joint.values[slot.name] for slot in slots]
    direction = fresh_leaf("direction", (size,), np.float64)
    slopes = np.concatenate([x.reshape(-1) for x in _gradients(joint, slots, jacobian=True)])
    products = gradient(slopes, inputs, cotangent=direction)  # type: ignore[arg-type]
    row: Any = np.concatenate([x.reshape(-1) for x in products])
    needed = [leaf for leaf in leaves([row]) if leaf is not direction]
    values = {
        leaf: np.broadcast_to(value, (size, *leaf.shape))
        for leaf, value in zip(needed, at_point(joint, needed, point), strict=True)
    }
    hessian = evaluate_one(row, {**values, direction: np.eye(size)}, (size,))
    return (hessian + hessian.T) / 2
