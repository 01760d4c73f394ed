"""`find_hessian`: the Hessian of the log-posterior at a point."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.model import Joint, Model, modelcontext
from ppl.model.joint.layout import as_list
from ppl.model.joint.points import by_name
from ppl.model.joint.reference import hessian_at


def find_hessian(point: dict[Any, Any], vars: Any = None, model: Model | None = None) -> np.ndarray:
    """The exact Hessian of minus the log-density, over the elements of `vars` in their order.

    A variable given as itself (`p`) is on its natural scale, without a Jacobian: at the mode, the
    inverse is the covariance of the normal approximation. One given by its transformed name, and
    with no `vars` every continuous one, is on the unconstrained scale, with the Jacobian.

    >>> covariance = np.linalg.inv(pm.find_hessian(pm.find_MAP(), vars=[mu, sigma]))
    """
    model = modelcontext(model)
    joint = model.joint()
    if vars is None:
        return -hessian_at(joint, point, None)
    vars = as_list(vars)
    model.free_variables(vars)
    names = [model[x].name if isinstance(x, str) else x.name for x in vars]
    natural = {name for name, transformed in joint.transforms.items() if transformed not in names}
    if natural.isdisjoint(names):
        return -hessian_at(joint, point, names)
    # The natural value counts here, since on the boundary the transformed one is infinite.
    given = by_name(point)
    both = joint.point(joint.state(given)) | {k: v for k, v in given.items() if k in natural}
    return -hessian_at(Joint(joint.contents, untransformed=natural), both, names)
