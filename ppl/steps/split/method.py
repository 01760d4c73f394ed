"""The step that `sample` puts in NUTS's place where a gradient is costly and a Gaussian fits."""

from __future__ import annotations

import math

import numpy as np

from ppl.model import Density, Joint
from ppl.native import Library, single_threaded_blas
from ppl.native.struct import Borrowed, padded
from ppl.steps.chain import Chain
from ppl.steps.hmc.hamiltonian import Prepared
from ppl.steps.hmc.nuts import NUTS
from ppl.steps.protocol import Transition
from ppl.steps.split.gaussian import Gaussian
from ppl.steps.split.state import SPLIT

KERNELS = Library("ppl.steps.split.kernel")

SETTLING_DRAWS = 5  # of warm-up, with finer steps
START_REACH = 2.0  # standard deviations: far out in a single element, every move is refused
START_DROP = 10.0  # of the log-density, beyond twice that of a typical draw


def _padded(rows: np.ndarray) -> Borrowed:
    extra = padded(rows.shape[1]) - rows.shape[1]
    return Borrowed(np.ascontiguousarray(np.pad(rows, ((0, 0), (0, extra)))))


class SplitHMC(NUTS):
    """Turns about `gaussian` in `steps` steps. It learns nothing, so warm-up only forgets a start.

    It keeps the target and the statistics of `nuts`, which can take over from it.
    """

    libraries = (KERNELS,)  # type: ignore[assignment]
    default_tune = 20

    def __init__(self, nuts: NUTS, gaussian: Gaussian, steps: int, finer_share: float) -> None:
        vars(self).update(vars(nuts))
        self.nuts, self.gaussian, self.steps, self.finer_share = nuts, gaussian, steps, finer_share

    def prepare(self, joint: Joint, backend: str) -> Prepared:
        gaussian, density = self.gaussian, self.density(joint, backend)
        groups, members = gaussian.members.shape
        # A run that is retried raises `target_accept`. Refusals fall with the square of the step.
        finer = math.sqrt((1 - self.nuts.target_accept) / (1 - self.target_accept))
        fields = {
            "second": KERNELS.address("whitened"),
            "n_latent": density.size,
            "results": 2 * density.size + 1,
            "centre": Borrowed(gaussian.centre),
            "members": Borrowed(np.ascontiguousarray(gaussian.members, np.int64)),
            "factors": Borrowed(np.ascontiguousarray(gaussian.factors)),
            "n_groups": groups,
            "n_members": members,
            "directions": _padded(gaussian.directions),
            "widenings": _padded(gaussian.widenings),
            "width": padded(density.size),
            "group_width": padded(groups * members),
            "steps": max(round(self.steps * finer), 1),
            "finer_share": self.finer_share,
        }
        return Prepared(density, fields)

    def start(self, prepared: Prepared, chain: Chain) -> Transition:
        density = prepared.density
        with single_threaded_blas(), np.errstate(all="ignore"):
            u = self._pulled_in(density, chain.position)
        transition = Transition(
            KERNELS.address("step"),
            SPLIT,
            density,
            **prepared.shared,
            u=u,
            x=Borrowed(np.zeros(padded(u.size))),
            out=Borrowed(np.zeros(padded(u.size) + 1)),
            widths=Borrowed(np.zeros(padded(self.gaussian.members.size))),
            scratch=Borrowed(np.zeros(4 * u.size + 1)),
            settled=min(chain.tune, SETTLING_DRAWS),
        )
        transition.state["second_data"] = transition.state.address
        return transition

    def _pulled_in(self, density: Density, position: np.ndarray) -> np.ndarray:
        """The `u` of a start, moved towards the centre until the Gaussian fits there."""
        gaussian = self.gaussian
        u = np.nan_to_num(gaussian.whiten(position[density.indices])).clip(
            -START_REACH, START_REACH
        )
        drop = START_DROP + u.size
        u *= min(1.0, math.sqrt(2 * drop) / max(float(np.linalg.norm(u)), 1.0))
        least = density.function(gaussian.centre, position)[0] - drop
        for share in 0.7 ** np.arange(20):
            if density.function(gaussian.point(share * u), position)[0] > least:
                return share * u
        return 0 * u
