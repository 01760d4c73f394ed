"""Judging a fit by the checks that its model's expressions carry."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl.graph.checks import checked
from ppl.model.joint.ancestral import Simulation
from ppl.model.joint.joint import FrozenModel
from ppl.model.variables import FreeVariable, ObservedVariable, ancestry, reachable

JUDGED_DRAWS = 400


def checks_of(contents: FrozenModel) -> list[Any]:
    """The `checked` nodes of a model."""
    nodes = reachable([*contents.recorded, *contents.potentials, *contents.variables])
    return [node for node in nodes if node.op is checked]


def failed_checks(contents: FrozenModel, draws: Mapping[str, Any]) -> list[str]:
    """What the checks find wrong with `draws`, which are `(chains, draws, *shape)` by name."""
    warnings: list[str] = []
    for check in checks_of(contents):
        watched = check.inputs[1:]
        variables = ancestry(watched)
        names = [x.name for x in variables if x.name in draws]
        known = {name: _spaced(draws[name]) for name in names}
        data = [x for x in variables if isinstance(x, ObservedVariable)]
        targets = {f"check {i}": x for i, x in enumerate(watched)}
        simulation = Simulation(targets, known, contents.resolver(), data)
        if lacking := [f"'{x.name}'" for x in simulation.drawn if isinstance(x, FreeVariable)]:
            warnings.append(
                f"Could not check {check.attrs['subject']}, since the trace has no draws of "
                f"{', '.join(lacking)}. Sample again, and record those too."
            )
        else:
            count = len(known[names[0]]) if names else 1
            values = simulation.run(np.random.default_rng(0), count)
            warnings += check.attrs["judge"](*[values[name] for name in targets])
    return list(dict.fromkeys(warnings))


def _spaced(draws: Any) -> np.ndarray:
    step = max(draws.shape[0] * draws.shape[1] // JUDGED_DRAWS, 1)
    return np.concatenate(np.asarray(draws[:, ::step]))
