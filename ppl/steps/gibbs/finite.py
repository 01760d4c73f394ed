"""Steps for variables whose elements each take one of finitely many values."""

from __future__ import annotations

import dataclasses
import logging
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ppl.common.arguments import between, whole_number
from ppl.model import Density, Joint, Model
from ppl.model.joint.joint import finite_support
from ppl.native import Library
from ppl.steps.chain import Chain
from ppl.steps.metropolis.state import BINARY
from ppl.steps.protocol import StepMethod, Transition
from ppl.steps.sweep import state as layout
from ppl.steps.sweep.blocks import KERNELS, Block, InSequence, blocks_of, by_state, whole_block
from ppl.structure.conjugacy import MAX_VALUES

log = logging.getLogger("ppl")

BLOCKED_KERNELS = Library("ppl.steps.metropolis.blocked_kernel")

MAX_TABLE = 2**27  # elements times values, held by each chain that enumerates them
_FLIP_CHANCE = 0.8  # always proposing the other of two values can make a chain periodic


@dataclasses.dataclass(frozen=True, eq=False)
class FiniteSweep:
    """Blocks, and the support of each element by its place in the state."""

    blocks: list[Block]
    lowest: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(
        cls,
        step: StepMethod,
        joint: Joint,
        backend: str,
        variables: Sequence[Any],
        order: np.ndarray | None = None,
    ) -> FiniteSweep:
        """`order`, if given, is that in which the variables' elements are updated."""
        lowest, counts = _supports(joint, variables)
        bounds = {}
        for variable in variables:
            slot = joint.layout[variable]
            low, count = (array[slot.slice].reshape(slot.shape) for array in (lowest, counts))
            bounds[variable.name] = low, low + count - 1
        if order is None or (len(variables) == 1 and np.all(np.diff(order) > 0)):
            blocks = blocks_of(step, joint, backend, variables, bounds, in_order=order is not None)
        else:
            log.info("%r follows its order with a pass over all terms for each element.", step)
            whole = whole_block(joint, backend, variables)
            blocks = [dataclasses.replace(whole, colours=np.argsort(order))]
        return cls(blocks, lowest, counts)

    def transitions(
        self, kind: int, shuffle: bool = False, flip_chance: float = _FLIP_CHANCE
    ) -> list[Transition]:
        """One chain's state for each block."""
        parts = []
        for block in self.blocks:
            counts = self.counts[block.density.indices]
            table = 0 if kind == layout.PROPOSE else int(counts.max()) * block.widest
            if table > MAX_TABLE:
                raise ValueError(
                    f"{block.widest:,} elements with {counts.max():,} values each are too many to "
                    "enumerate; use pm.CategoricalGibbsMetropolis with its uniform proposal"
                )
            parts.append(
                block.transition(
                    "finite",
                    layout.FINITE,
                    shuffle,
                    kind=kind,
                    flip_chance=flip_chance,
                    lowest=self.lowest[block.density.indices],
                    counts=counts,
                    logps=table,
                )
            )
        return parts


def _supports(joint: Joint, variables: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
    found: list[Any] = [finite_support(joint, variable.name) for variable in variables]
    lowest, counts = (np.concatenate(column) for column in zip(*found, strict=True))
    return by_state(joint, variables, lowest), by_state(joint, variables, counts)


class _FiniteStep(StepMethod):
    """Checks that every variable has a support that the method can move in."""

    libraries: tuple[Library, ...] = (KERNELS,)
    binary = False

    def __init__(self, vars: Any, model: Model | None, most: float = math.inf) -> None:
        super().__init__(vars, model)
        self._most = most
        if vars is None:
            joint = self.model.joint()
            self.vars = [v for v in self.vars if self._fits(joint, v)] or self.vars
        self._check(self.model.joint())

    def _fits(self, joint: Joint, variable: Any) -> bool:
        support = finite_support(joint, variable.name)
        if support is None:
            return False
        return bool(np.all(support[1] == 2 if self.binary else support[1] <= self._most))

    def _check(self, joint: Joint) -> None:
        for variable in self.vars:
            if not self._fits(joint, variable):
                limit = f"at most {self._most:,}" if self._most < math.inf else "finitely many"
                wanted = "two" if self.binary else limit
                other = "pm.Metropolis" if variable.is_discrete else "pm.NUTS"
                raise ValueError(
                    f"{type(self).__name__} needs elements with {wanted} fixed values, and "
                    f"'{variable.name}' is {type(variable.distribution).__name__}; use {other}, "
                    "or leave it out and sample() assigns it a step method"
                )

    def _read_order(self, order: Any) -> np.ndarray | None:
        if isinstance(order, str) and order == "random":
            return None
        size = self.model.layout.indices(self.vars).size
        given = np.asarray(order)
        if given.dtype.kind not in "iu" or not np.array_equal(np.sort(given), np.arange(size)):
            raise ValueError(f"order must be 'random' or a permutation of range({size})")
        return given.astype(np.int64)


class BinaryGibbsMetropolis(_FiniteStep):
    """Flips two-valued elements one at a time.

    `sample` chooses it for Bernoulli variables that are not summed out.

    Parameters
    ----------
    vars : the variables to sample; by default all whose elements have two values.
    order : "random", or a permutation of the elements.
    transit_p : the chance that a flip is proposed. At 1 the chain can be periodic.

    >>> trace = pm.sample(step=pm.BinaryGibbsMetropolis([included]))
    """

    binary = True

    def __init__(
        self,
        vars: Any = None,
        order: Any = "random",
        transit_p: float = _FLIP_CHANCE,
        model: Model | None = None,
    ) -> None:
        super().__init__(vars, model)
        self.order = self._read_order(order)
        self.transit_p = 1.0 if transit_p == 1 else between("transit_p", transit_p, high=1.0)

    def prepare(self, joint: Joint, backend: str) -> FiniteSweep:
        self._check(joint)
        return FiniteSweep.of(self, joint, backend, self.vars, self.order)

    def start(self, prepared: FiniteSweep, chain: Chain) -> Transition:
        return InSequence(prepared.transitions(layout.PROPOSE, self.order is None, self.transit_p))


class CategoricalGibbsMetropolis(_FiniteStep):
    """Moves elements with finitely many values one at a time.

    `sample` chooses it for labels that are not summed out.

    Parameters
    ----------
    vars : the variables to sample; by default all whose values are a fixed, finite range.
    proposal : "uniform" proposes any other value. "proportional" evaluates all the values, and
        proposes another by its conditional probability.
    order : "random", or a permutation of the elements.

    >>> trace = pm.sample(step=pm.CategoricalGibbsMetropolis([label], "proportional"))
    """

    def __init__(
        self,
        vars: Any = None,
        proposal: str = "uniform",
        order: Any = "random",
        model: Model | None = None,
    ) -> None:
        if proposal not in ("uniform", "proportional"):
            raise ValueError(f"proposal must be 'uniform' or 'proportional', not {proposal!r}")
        super().__init__(vars, model, math.inf if proposal == "uniform" else MAX_VALUES)
        self.proposal = proposal
        self.order = self._read_order(order)

    def prepare(self, joint: Joint, backend: str) -> FiniteSweep:
        self._check(joint)
        return FiniteSweep.of(self, joint, backend, self.vars, self.order)

    def start(self, prepared: FiniteSweep, chain: Chain) -> Transition:
        kind = layout.PROPOSE if self.proposal == "uniform" else layout.PROPORTIONAL
        return InSequence(prepared.transitions(kind, self.order is None))


class ElemwiseCategorical(_FiniteStep):
    """Draws each element with finitely many values from its exact conditional distribution.

    Parameters
    ----------
    vars : the variables to sample; by default all whose values are a fixed, finite range.
    values : if given, they must include every value that the variables can take.

    >>> trace = pm.sample(step=pm.ElemwiseCategorical([label], values=range(3)))
    """

    def __init__(self, vars: Any = None, values: Any = None, model: Model | None = None) -> None:
        super().__init__(vars, model, MAX_VALUES)
        self.values = None
        if values is not None:
            self.values = np.unique(np.asarray(list(values), float))
            if not 0 < self.values.size <= MAX_VALUES or np.any(self.values % 1 != 0):
                raise ValueError(
                    f"values must be 1 to {MAX_VALUES:,} whole numbers, not {values!r}"
                )
            self._check_values(self.model.joint())

    def prepare(self, joint: Joint, backend: str) -> FiniteSweep:
        self._check(joint)
        self._check_values(joint)
        return FiniteSweep.of(self, joint, backend, self.vars)

    def start(self, prepared: FiniteSweep, chain: Chain) -> Transition:
        return InSequence(prepared.transitions(layout.EXACT))

    def _check_values(self, joint: Joint) -> None:
        """Values outside the support have no probability, so covering it is all that matters."""
        if self.values is None:
            return
        for variable in self.vars:
            support: Any = finite_support(joint, variable.name)
            lowest, counts = support
            first, end = np.searchsorted(self.values, [lowest, lowest + counts])
            if np.any(end - first < counts):
                raise ValueError(
                    f"values leaves out some of those that '{variable.name}' can take, "
                    f"{lowest.min():.0f} to {(lowest + counts).max() - 1:.0f}, so the draws would "
                    "not follow the posterior. Leave values out, or narrow the prior"
                )


class BinaryMetropolis(_FiniteStep):
    """Proposes to flip several two-valued elements at once.

    Parameters
    ----------
    vars : the variables to sample; by default all whose elements have two values.
    scaling : each element is flipped with the chance `1 - 0.5**scaling`.
    tune, tune_interval : whether to adapt `scaling` in warm-up, and after how many draws.

    >>> trace = pm.sample(step=pm.BinaryMetropolis([included]))
    """

    binary = True
    libraries = (BLOCKED_KERNELS,)
    stats = {"accept": float, "accepted": bool, "tune": bool, "p_jump": float}

    def __init__(
        self,
        vars: Any = None,
        scaling: float = 1.0,
        tune: bool = True,
        tune_interval: int = 100,
        model: Model | None = None,
    ) -> None:
        super().__init__(vars, model)
        self.scaling = between("scaling", scaling)
        self.tune = bool(tune)
        self.tune_interval = whole_number("tune_interval", tune_interval, least=1)

    def prepare(self, joint: Joint, backend: str) -> tuple[Density, np.ndarray]:
        self._check(joint)
        density = super().prepare(joint, backend)
        return density, _supports(joint, self.vars)[0][density.indices]

    def start(self, prepared: tuple[Density, np.ndarray], chain: Chain) -> Transition:
        density, lowest = prepared
        return Transition(
            BLOCKED_KERNELS.address("binary"),
            BINARY,
            density,
            x=density.size,
            logp=2,
            lowest=lowest,
            scaling=self.scaling,
            tune_interval=self.tune_interval if self.tune else 0,
        )
