"""The step that `sample` puts in NUTS's place when it has found several modes or labellings."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ppl.model import Joint
from ppl.native import Library
from ppl.native.struct import Borrowed, Struct
from ppl.steps.chain import Chain
from ppl.steps.hmc.nuts import NUTS
from ppl.steps.modes.labels import Labelling
from ppl.steps.modes.state import MODAL, SUMMARIES, VECTORS
from ppl.steps.protocol import Transition, restore_parts, snapshot_parts
from ppl.steps.state import CHAIN
from ppl.steps.student_mixture import StudentMixture

KERNELS = Library("ppl.steps.modes.jump_kernel")

JUMPS = 3  # of each kind in a draw, until warm-up has counted how many are needed
WIDE_SHARE = 0.05
LEAST_WEIGHT = 1e-3  # of a mode that gets a NUTS of its own
LOCAL_SHARE = 0.9  # of the warm-up, for those
LEAST_WARM_UP = 100  # of each


class Mode(NamedTuple):
    """A Gaussian summary of a mode, on the unconstrained scale. It shapes proposals only."""

    centre: np.ndarray
    factor: np.ndarray  # the lower Cholesky factor of the covariance
    log_mass: float
    home: np.ndarray  # a point that a chain can start from
    signs: np.ndarray  # -1 for the elements in which it is the mirror image of another mode


def weights_of(modes: list[Mode]) -> np.ndarray:
    masses = np.array([mode.log_mass for mode in modes])
    weights = np.exp(masses - masses.max())
    return weights / weights.sum()


def proposal_for(modes: list[Mode]) -> StudentMixture:
    """A component for each mode, and a wide one. Shares are evened, as masses are estimates."""
    shares = 0.9 * weights_of(modes) + 0.1 / len(modes)
    centres, factors = np.array([x.centre for x in modes]), np.array([x.factor for x in modes])
    spread = np.sqrt(centres.var(axis=0) + (factors**2).sum(axis=2).max(axis=0))
    return StudentMixture(
        np.append((1 - WIDE_SHARE) * shares, WIDE_SHARE),
        np.vstack([centres, centres.mean(axis=0)]),
        np.concatenate([factors, np.diag(spread)[None]]),
    )


class ModalNUTS(NUTS):
    """`nuts` with a warm-up and a metric for each of `modes`, and exact jumps between them.

    The modes come heaviest first.
    """

    libraries = (*NUTS.libraries, KERNELS)  # type: ignore[assignment]
    stats = {**NUTS.stats, "mode": int, "left_mode": bool}
    follows = False  # whether a later step moves the chain

    def __init__(self, nuts: NUTS, modes: list[Mode], labelling: Labelling | None = None) -> None:
        vars(self).update(vars(nuts))
        self._modes, self._labelling = modes, labelling

    def __repr__(self) -> str:
        jumps = f" with jumps between {len(self._modes)} modes" * (len(self._modes) > 1)
        return f"NUTS{jumps}: [{', '.join(v.name for v in self.vars)}]"

    def prepare(self, joint: Joint, backend: str) -> Any:
        relabel = self._labelling.compile(joint, self.vars, backend) if self._labelling else None
        return super().prepare(joint, backend), proposal_for(self._modes).table(), relabel

    def start(self, prepared: Any, chain: Chain) -> Transition:
        shared, table, relabel = prepared
        count, size = len(self._modes), shared.density.size
        weights = weights_of(self._modes)
        n_local = int(np.cumprod(weights >= LEAST_WEIGHT).sum())
        local_draws = int(LOCAL_SHARE * chain.tune) if count > 1 else chain.tune
        tunes = np.maximum(local_draws * weights[:n_local] ** 0.75, LEAST_WARM_UP)
        parts = [NUTS.start(self, shared, chain) for _ in tunes]
        chains = [
            Struct(CHAIN, size=chain.position.size, tune=tune, stale=1, n_steps=1)
            for tune in np.minimum(tunes, local_draws).astype(int)
        ]
        transition = _ModalTransition(
            KERNELS.address("step"),
            MODAL,
            shared.density,
            components=Borrowed(table),
            n_components=count + 1,
            n_proposed=size,
            n_modes=count,
            n_local=n_local,
            local_draws=local_draws,
            local_kernel=parts[0].kernel,
            local_states=Borrowed(np.array([part.state.address for part in parts])),
            local_chains=Borrowed(np.array([own.address for own in chains])),
            local_stats=len(NUTS.stats),
            hidden=chain.position.size,
            homes=Borrowed(np.array([mode.home for mode in self._modes])),
            signs=Borrowed(np.array([mode.signs for mode in self._modes], float)),
            n_jumps=np.full(2, JUMPS),
            changes=2,
            # A later step may write standardised variables back on the user's scale.
            follows=self.follows or len(chain.transitions) > 0,
            ideal_rate=1 - weights @ weights,
            vectors=VECTORS * (size + 1),
            logs=2 * (SUMMARIES + count + 1),
        )
        transition.parts, transition.chains = parts, chains
        if relabel is not None:
            transition.state["relabel"] = relabel.address
            transition.state["relabel_data"] = relabel.data_address
            transition.state["relabel_work"] = Borrowed(relabel.new_workspace())
        return transition


class _ModalTransition(Transition):
    """Holds each mode's NUTS and chain, and saves them with its own state."""

    parts: list[Transition]
    chains: list[Struct]

    def raise_pending(self) -> None:
        for part in self.parts:
            part.raise_pending()
        super().raise_pending()

    def snapshot(self) -> dict[str, np.ndarray]:
        return super().snapshot() | snapshot_parts([*self.parts, *self.chains])

    def restore(self, snapshot: Mapping[str, np.ndarray]) -> None:
        super().restore({name: x for name, x in snapshot.items() if "." not in name})
        restore_parts([*self.parts, *self.chains], snapshot)
