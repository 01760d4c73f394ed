"""`pm.variational.advi`, which PyMC3 had before `fit`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ppl.common.seeds import RandomSeed
from ppl.model import Model
from ppl.model.joint.points import Point
from ppl.variational.fitting import fit
from ppl.variational.optimizers import adagrad_window


class ADVIFit(NamedTuple):
    """Means and standard deviations by transformed name, and the bound at each iteration."""

    means: dict[str, np.ndarray]
    stds: dict[str, np.ndarray]
    elbo_vals: np.ndarray


def advi(
    *,
    n: int = 5000,
    start: Point | None = None,
    model: Model | None = None,
    accurate_elbo: bool = False,
    learning_rate: float | None = None,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
) -> ADVIFit:
    """`fit` with independent normals, returning their means and sds, and each iteration's bound.

    `n`, `start`, `model`, `random_seed` and `progressbar` are as in `fit`. A `learning_rate`
    chooses `adagrad_window`, and `accurate_elbo` takes 50 pairs of draws in each iteration.

    >>> means, stds, elbo = pm.variational.advi(n=20_000)
    """
    approx = fit(
        n,
        method="advi",
        model=model,
        random_seed=random_seed,
        start=start,
        progressbar=progressbar,
        obj_n_mc=50 if accurate_elbo else 1,
        obj_optimizer=None
        if learning_rate is None
        else adagrad_window(learning_rate=learning_rate),
    )
    return ADVIFit(
        approx.bij.rmap(approx.mean.value), approx.bij.rmap(approx.scale()), -approx.hist
    )
