"""Refusing a prediction that fails a check which its expressions carry."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

import numpy as np

from ppl.graph import Expr, leaves
from ppl.graph.checks import checked
from ppl.model.fit_checks import JUDGED_DRAWS
from ppl.model.joint.ancestral import Simulation
from ppl.model.joint.joint import FrozenModel
from ppl.model.variables import reachable


def prediction_checks(targets: Iterable[Expr]) -> list[Expr]:
    """The `checked` nodes under the targets whose judge has `refusals`."""
    checks = [x for x in reachable(targets) if x.op is checked]
    return [x for x in checks if hasattr(x.attrs["judge"], "refusals")]


def refuse_failed(
    checks: Iterable[Expr],
    contents: FrozenModel,
    draws: Mapping[str, np.ndarray],
    count: int,
    changed: Collection[Expr],
) -> None:
    """Judge some of these `count` draws, whose fit had other values of the data `changed`."""
    rows = np.arange(0, count, max(count // JUDGED_DRAWS, 1))
    for check in checks:
        watched = {f"check {i}": x for i, x in enumerate(check.inputs[1:])}
        simulation = Simulation(watched, draws, contents.resolver())
        values = simulation.run(np.random.default_rng(0), len(rows), rows)
        has_new_data = not set(changed).isdisjoint(leaves(watched.values()))
        for refusal in check.attrs["judge"].refusals(has_new_data, *values.values()):
            raise ValueError(refusal)
