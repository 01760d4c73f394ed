"""Checks of a repaired density, without sampling."""

import numpy as np
from numpy.testing import assert_allclose

from ppl.graph import evaluate, gradient, stabilise
from ppl.inference.planner import SWITCHES
from ppl.structure.recipe import Recipe
from ppl.structure.repair import total


def repaired(model):
    joint = model.joint()
    moved = frozenset(x.leaf.name for x in joint.parameters if not x.variable.is_discrete)
    return Recipe(moved, SWITCHES & {"collapse", "marginalize"}).target(joint)


def assert_marginal(model, exact, points, rtol=1e-10):
    """What is left has the log-density `exact(*point)` and its slope, in its Flat variables."""
    target = repaired(model)
    left = [x for x in model.joint().values.values() if x not in target.draws]
    assert len(left) == len(points[0])
    (logp,) = stabilise([total(target.logps)])
    outputs = [logp, *gradient(logp, left)]
    for point in np.array(points, float):
        value, *slopes = evaluate(outputs, dict(zip(left, point, strict=True)))
        assert_allclose(value, exact(*point), rtol=rtol)
        steps = 1e-5 * np.eye(point.size)
        differences = [(exact(*point + h) - exact(*point - h)) / 2e-5 for h in steps]
        assert_allclose(slopes, differences, rtol=1e-4, atol=1e-5)
