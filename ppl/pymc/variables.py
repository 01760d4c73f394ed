"""A random variable of PyMC as one of ppl's families, and its transform as one of ppl's."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl import math as pmath
from ppl.distributions import Distribution, transforms
from ppl.distributions.transforms import Transform
from ppl.graph import Expr, Placeholder, Shape, as_expr, substitute
from ppl.graph.walk import names_under
from ppl.pymc.arrays import padded, unpadded
from ppl.pymc.families import FAMILIES
from ppl.pymc.tables import core_of, is_a, look_up, names_of
from ppl.pymc.translator import Translator
from ppl.pymc.walker import is_array, is_draw, is_identity

_SAME_TRANSFORMS = {
    "LogTransform": transforms.log,
    "LogOddsTransform": transforms.logodds,
    "LogExpM1": transforms.log_exp_m1,
    "CircularTransform": transforms.circular,
    "SumTo1": transforms.sum_to_1,
}


def draw_behind(variable: Any, translate: Translator) -> tuple[Any, list[int]]:
    """The node that draws a variable, which may be labelled, and the axes of it that are shown."""
    axes = list(range(variable.type.ndim))
    while (node := variable.owner) is not None and not is_draw(node.op):
        if is_a(node.op, "XOp"):
            variable = translate.lower(node)[node.outputs.index(variable)]
        elif is_identity(node.op) or is_a(core_of(node.op), "Identity"):
            variable = node.inputs[0]
        elif is_a(node.op, "DimShuffle") and not node.op.augment and not node.op.drop:
            variable, axes = node.inputs[0], [node.op.new_order[axis] for axis in axes]
        else:
            return None, axes
    return node, axes


@dataclass
class Families:
    """Finds a variable's family. Those in `named`, the model's own, are no components."""

    translate: Translator
    named: set[Any]

    def of(self, variable: Any, shape: Shape | None) -> Distribution | None:
        node, axes = draw_behind(variable, self.translate)
        return None if node is None else self._of_node(node, axes, shape)

    def _of_node(self, node: Any, axes: list[int], shape: Shape | None) -> Distribution | None:
        from pymc.logprob.abstract import _logprob

        op = node.op
        kind, rule = look_up(FAMILIES, op)
        # A subclass may have a density of its own.
        if rule is None or _logprob.dispatch(type(op)) is not _logprob.dispatch(kind):
            return None
        if is_a(op, "TruncatedRV"):
            *given, lower, upper = [x for x in node.inputs if not is_a(x.type, "RandomType")]
            rngs = [x for x in node.inputs if is_a(x.type, "RandomType")]
            base = node.inputs[: len(given) + len(rngs)]
            parameters = [op.base_rv_op.make_node(*base).default_output(), lower, upper]
        else:
            parameters = _parameters(node)
        ranks = getattr(op, "ndims_params", None) or ()
        if len(ranks) != len(parameters):
            ranks = [0] * len(parameters)
        found = [self._parameter(*pair) for pair in zip(parameters, ranks, strict=True)]
        if any(x is None for x in found):
            return None
        if axes != sorted(axes):
            if any(ranks) or op.ndim_supp or not all(isinstance(x, Expr) for x in found):
                return None
            found = [pmath.transpose(padded(x, len(axes)), axes) if x.ndim else x for x in found]
        return rule(op, shape, *found)

    def _parameter(self, variable: Any, rank: int) -> Any:
        if variable not in self.named and variable.owner and is_draw(variable.owner.op):
            return self._of_node(variable.owner, [], None)
        return unpadded(self.translate(variable), rank)


def _parameters(node: Any) -> list[Any]:
    """The inputs of a draw, but for its generators and its size."""
    op = node.op
    if is_a(op, "RandomVariable"):
        return list(op.dist_params(node))
    size = op.size_param(node) if op.extended_signature else None
    inputs = list(node.inputs)
    if size is not None:
        del inputs[next(i for i, x in enumerate(inputs) if x is size)]
    return [x for x in inputs if is_array(x)]


@dataclass
class Template:
    """An expression as a function of one of its leaves."""

    leaf: Expr
    result: Expr

    def __call__(self, value: Any) -> Expr:
        value = as_expr(value)
        if value.shape != self.leaf.shape:
            raise ValueError(
                f"it was translated for the shape {self.leaf.shape}, not {value.shape}"
            )
        return substitute([self.result], {self.leaf: value})[0]


@dataclass
class DensityOfData:
    """A log-density that was translated with its data in it."""

    data: Expr
    result: Expr

    def __call__(self, value: Any) -> Expr:
        if getattr(value, "observations", None) is not self.data:
            raise ValueError("its density was translated from PyMC for its own observed data only")
        return self.result


class TranslatedTransform(Transform):
    """One of PyMC's transforms that ppl does not have, for values of one shape."""

    def __init__(self, name: str, forward: Template, backward: Template, jacobian: Template):
        self.name = name
        self.event_ndim = max(forward.leaf.ndim - jacobian.result.ndim, 0)
        self.forward, self.backward, self.jacobian_det = forward, backward, jacobian  # type: ignore[method-assign, assignment]


def transform_for(
    model: Any, rv: Any, shape: Shape, family: Distribution | None, translate: Translator
) -> Transform | None:
    """A transform with the name and the coordinates of PyMC's, and ppl's own if there is one."""
    theirs = model.rvs_to_transforms[rv]
    if theirs is None:
        return None
    kind, inputs = names_of(theirs)[type(theirs)], rv.owner.inputs
    ours = _SAME_TRANSFORMS.get(kind or "")
    if kind == "Ordered" and not theirs.positive and theirs.ascending:
        ours = transforms.ordered
    elif (
        kind == "ZeroSumTransform" and getattr(family and family.transform, "name", "") == "zerosum"
    ):
        assert family is not None
        ours = family.transform
    elif kind in ("Interval", "IntervalTransform") and hasattr(theirs, "args_fn"):
        ours = _interval(*(_bound(x, translate) for x in theirs.args_fn(*inputs)))
    if ours is not None and ours.name == theirs.name:
        return ours

    def template(method: Callable[..., Any], like: Any, shape: Shape) -> Template:
        value, leaf = like.type(), Placeholder(rv.name, shape)
        translate.values[value] = leaf
        return Template(leaf, translate(method(value, *inputs)))

    forward, free = template(theirs.forward, rv, shape), model.rvs_to_values[rv]
    backward = template(theirs.backward, free, forward.result.shape)
    jacobian = template(theirs.log_jac_det, free, forward.result.shape)
    return TranslatedTransform(theirs.name, forward, backward, jacobian)


def _bound(given: Any, translate: Translator) -> Expr:
    if given is None:
        return as_expr(np.inf)
    return unpadded(translate(given)) if is_a(given, "Variable") else as_expr(given)


def _interval(lower: Expr, upper: Expr) -> Transform | None:
    """None if a bound is infinite for some elements only, where ppl's coordinates differ."""
    finite = [True if names_under(x) else np.asarray(pmath.isfinite(x)) for x in (lower, upper)]
    has_lower, has_upper = (np.all(x) for x in finite)
    if any(np.any(x) != np.all(x) for x in finite) or not (has_lower or has_upper):
        return None
    if has_lower and has_upper:
        return transforms.interval(lower, upper)
    one_sided = transforms.lowerbound(lower) if has_lower else transforms.upperbound(upper)
    one_sided.name = "interval"
    return one_sided
