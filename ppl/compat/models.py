"""The members of PyMC 5's `Model` that ppl's own does without. Each takes the model first."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any

import numpy as np

import ppl.model
from ppl.model import Model
from ppl.model.joint.points import Point
from ppl.model.variables import DataContainer

to_graphviz = ppl.model.model_to_graphviz


def str_repr(model: Model) -> str:
    """A line for each variable."""
    return repr(model)


def point_logps(model: Model, point: Point | None = None, round_vals: int = 2) -> dict[str, float]:
    """Each variable's and Potential's share of the log-density, by its natural name."""
    natural = {sampled: name for name, sampled in model.joint().transforms.items()}
    shares = model.check_test_point(point, round_vals)
    return {natural.get(name, name): float(share) for name, share in shares.items()}


def debug(model: Model, point: Point | None = None, verbose: bool = False) -> None:
    """Print which terms of the log-density are not finite at a point, by default the start.

    `verbose` lists the finite terms too.
    """
    joint = model.joint()
    print(f"point={joint.layout.split(joint.start_state(point))}\n")
    shares = point_logps(model, point)
    faulty = [name for name, share in shares.items() if not np.isfinite(share)]
    for name in shares if verbose else faulty:
        print(f"The log-density of {name!r} is {shares[name]}.")
    if not faulty:
        print("No problems found")
        return
    try:
        joint.check_state(joint.start_state(point))
    except (ValueError, ppl.model.SamplingError) as error:
        print(error)


def compile_logp(model: Model, *, jacobian: bool = True) -> Callable[..., float]:
    """A function from a point to the joint log-density."""
    return model.logp if jacobian else model.logp_nojac


def compile_dlogp(model: Model, vars: Any = None, jacobian: bool = True) -> Callable[..., Any]:
    """A function from a point to the gradient of the joint log-density."""
    return model.dlogp(vars) if jacobian else model.dlogp_nojac(vars)


def set_data(model: Model, name: str, values: Any, coords: Mapping[str, Any] | None = None) -> None:
    """`pm.set_data` for one container."""
    ppl.model.set_data({name: values}, model, coords=coords)


def eval_rv_shapes(model: Model) -> dict[str, tuple[int, ...]]:
    """The shape of each free variable, on both scales."""
    variables = [*model.free_RVs, *model.free_variables()]
    return {x.name: tuple(map(int, x.shape)) for x in variables}


# Read-only, since an assignment, which changes a model of PyMC's, would change nothing here.
rvs_to_values = property(
    lambda model: MappingProxyType(
        {x: x if x.transformed is None else x.transformed for x in model.free_variables()}
    )
)
named_vars_to_dims = property(lambda model: MappingProxyType(model.dims))
data_vars = property(
    lambda model: [x for x in model.named_vars.values() if isinstance(x, DataContainer)]
)
