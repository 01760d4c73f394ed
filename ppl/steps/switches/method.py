"""The step that `sample` adds to NUTS where a switch can leave variables without data."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl.compiler import compile_density
from ppl.graph import gradient, leaves
from ppl.model import Density, Joint, Model
from ppl.model.joint.joint import finite_support
from ppl.native import Library
from ppl.native.struct import Borrowed
from ppl.steps.chain import Chain
from ppl.steps.modes.starts import from_prior
from ppl.steps.protocol import StepMethod, Transition
from ppl.steps.sweep.blocks import compile_on_state
from ppl.steps.switches.state import GROUP, JUMPS
from ppl.structure.hierarchy import scaled_priors
from ppl.structure.repair import Decision, listed, switchable
from ppl.structure.switches import Groups, group_switches

KERNELS = Library("ppl.steps.switches.kernel")

PRIOR_DRAWS = 64
# A continuous switch's cells, which reach so many of its prior's scales to either side.
CELLS, REACH = 2048, 10.0


class _Cells(NamedTuple):
    lowest: float
    spacing: float
    is_continuous: bool
    weights: np.ndarray


class SwitchJumps(StepMethod):
    """Moves each of the leaves `switches` together with the elements of `movable` that it governs.

    With a switch point at the first day, the earlier regime's variables are as wide as their
    priors. That region can hold much of the mass, and NUTS neither finds nor leaves it in time.
    """

    libraries = (KERNELS,)

    def __init__(self, model: Model, switches: Sequence[str], movable: Collection[str]) -> None:
        super().__init__(switches, model)
        joint = model.joint()
        # A Gaussian fits a hierarchy only while its scales are held.
        priors = scaled_priors(joint, movable, ())
        scales = {x.name for prior in priors for x in leaves(prior.parameters[1:2])}
        self.switches = list(switches)
        self._movable = [name for name in joint.values if name in movable and name not in scales]

    def holding(self, names: Collection[str]) -> SwitchJumps:
        """The same step, but that these leaves keep their values."""
        return SwitchJumps(self.model, self.switches, set(self._movable) - set(names))

    def decision(self) -> Decision:
        names = listed([v.name for v in self.vars])
        done = f"Added jumps of {names}, so that chains also reach values that leave a regime empty"
        return Decision(switchable(done, "find_modes"))

    def prepare(self, joint: Joint, backend: str) -> tuple[Density, dict[str, Any]]:
        groups = group_switches(joint, self.switches, self._movable)
        owners, count = groups.owners, int(groups.owners.max()) + 1
        density = self._density(joint, groups, backend)
        drawn = from_prior(joint, np.random.default_rng(0), PRIOR_DRAWS)
        low, centres, high = np.quantile(drawn, [0.25, 0.5, 0.75], axis=0)
        # The draws of a very vague prior are clipped, so they may all be equal.
        spreads = np.where(np.ptp(drawn, axis=0) > 0, np.ptp(drawn, axis=0) / 4, 1.0)
        scales = np.where(high > low, (high - low) / np.log(9), spreads)  # of a logistic curve

        cells: dict[int, _Cells] = {}
        for slot in joint.layout.select(self.switches):
            support = finite_support(joint, slot.natural_name)
            for i, place in enumerate(slot.indices.tolist()):
                if support is None:
                    cells[place] = _continuous_cells(centres[place], scales[place])
                else:
                    cells[place] = _discrete_cells(support[0][i], support[1][i])
        places = np.array(sorted(cells, key=lambda place: owners[place]))
        lowest, spacing, is_continuous, weights = zip(*(cells[x] for x in places), strict=True)

        own = [np.flatnonzero(owners[density.indices] == number) for number in range(count)]
        members = np.zeros((count, max(map(len, own))), np.int64)
        for row, found in zip(members, own, strict=True):
            row[: len(found)] = found
        tables = {
            "members": members,
            "counts": np.array([len(x) for x in own], np.int64),
            "switch_starts": np.searchsorted(owners[places], np.arange(count + 1)),
            "places": places,
            "lowest": np.array(lowest, float),
            "spacing": np.array(spacing, float),
            "is_continuous": np.array(is_continuous, np.int64),
            "cell_starts": np.cumsum([0, *map(len, weights)]),
            "precisions": spreads[density.indices] ** -2,
        }
        return density, {name: Borrowed(x) for name, x in tables.items()} | {
            "n_groups": count,
            "width": members.shape[1],
            "weights": np.concatenate(weights),
            "totals": np.ones(len(places)),
            "most_cells": max(map(len, weights)),
        }

    def _density(self, joint: Joint, groups: Groups, backend: str) -> Density:
        names = [x for x in self._movable if groups.owners[joint.layout[x].slice].max() >= 0]
        inputs = [joint.values[name] for name in names]
        if groups.logps is None:
            logp = joint.logp([*self.switches, *names])
            function = compile_density(logp, inputs, list(joint.values.values()), backend=backend)
        else:
            outputs = [groups.logps, *gradient(groups.logps.sum(), inputs)]
            function = compile_on_state(joint, inputs, outputs, backend)
        return Density(function, joint.layout.indices(names), joint.layout.size, False)

    def start(self, prepared: tuple[Density, dict[str, Any]], chain: Chain) -> Transition:
        density, fields = prepared
        count, size = fields["n_groups"], density.size
        scratch = dict.fromkeys(["x", "base", "direction", "white"], size) | {
            "stretches": 2 * size,
            "out": count + size,
            "other_out": count + size,
            "groups": count * len(GROUP),
            "factors": count * fields["width"] ** 2,
        }
        return Transition(
            KERNELS.address("step"),
            JUMPS,
            density,
            **fields,
            **{name: Borrowed(np.zeros(length)) for name, length in scratch.items()},
            reference=chain.position[density.indices],
            rate=1.0,
        )


def _discrete_cells(lowest: float, count: int) -> _Cells:
    """Half the weight is even, and half crowds the ends, where a regime has few data."""
    crowded = (1.0 + np.minimum(np.arange(count), np.arange(count)[::-1])) ** -2
    return _Cells(lowest, 1.0, False, 0.5 / count + 0.5 * crowded / crowded.sum())


def _continuous_cells(centre: float, scale: float) -> _Cells:
    """Half the weight follows the prior. The even half crowds the ends of a bounded range."""
    prior = np.cosh(np.linspace(-REACH, REACH, CELLS) / 2) ** -2
    weights = 0.5 / CELLS + 0.5 * prior / prior.sum()
    return _Cells(centre - REACH * scale, 2 * REACH * scale / CELLS, True, weights)
