"""Convergence diagnostics, for any input that `ppl.trace.select` reads.

An array is `(chains, draws, *shape)` and gives an array of `shape`; a trace or dict gives
`Estimates`; an InferenceData gives a Dataset. Fewer than four draws, or a NaN, give NaN.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ppl.common.choices import one_of
from ppl.common.old_keywords import old_keywords
from ppl.stats.chains import Chains, plain_ess, plain_rhat
from ppl.stats.estimates import estimate
from ppl.trace import Trace, select
from ppl.trace.selection import as_numbers, is_bare_array

Statistic = Callable[..., np.ndarray]

RHAT_METHODS: dict[str, Statistic] = {
    "rank": Chains.rank_rhat,
    "split": lambda chains: plain_rhat(chains.halves),
    "folded": lambda chains: plain_rhat(chains.folded_scores()),
    "z_scale": lambda chains: plain_rhat(chains.scores),
    "identity": lambda chains: plain_rhat(chains.values),
}
ESS_METHODS: dict[str, Statistic] = {
    "bulk": Chains.bulk_ess,
    "tail": Chains.tail_ess,
    "quantile": Chains.quantile_ess,
    "local": Chains.local_ess,
    "mean": Chains.mean_ess,
    "sd": Chains.sd_ess,
    "median": lambda chains: chains.quantile_ess(0.5),
    "mad": Chains.mad_ess,
    "z_scale": Chains.bulk_ess,
    "folded": lambda chains: plain_ess(chains.folded_scores()),
    "identity": lambda chains: plain_ess(chains.values),
}
MCSE_METHODS: dict[str, Statistic] = {
    "mean": Chains.mean_mcse,
    "sd": Chains.sd_mcse,
    "median": lambda chains: chains.quantile_mcse(0.5),
    "quantile": Chains.quantile_mcse,
}


@old_keywords
def rhat(
    data: Any,
    var_names: Any = None,
    *,
    method: str = "rank",
    filter_vars: str | None = None,
    coords: Mapping[str, Any] | None = None,
) -> Any:
    """R-hat, the potential scale reduction: 1 if the chains agree, and suspect above 1.01.

    The default is the rank-normalised split R-hat, the larger of its values for location and
    spread. `method` may also be `split`, `folded`, `z_scale` or `identity` (the unsplit ratio
    of 1992). One chain, or a constant, gives NaN.

        pm.rhat(trace)["mu"]
    """
    one_of("method", method, tuple(RHAT_METHODS))
    variables = select(data, var_names, filter_vars=filter_vars, coords=coords)
    return estimate(data, variables, lambda x: where_usable(Chains(x), RHAT_METHODS[method], 2))


@old_keywords
def ess(
    data: Any,
    var_names: Any = None,
    *,
    method: str = "bulk",
    relative: bool = False,
    prob: Any = None,
    filter_vars: str | None = None,
    coords: Mapping[str, Any] | None = None,
) -> Any:
    """The effective sample size: how many independent draws would be as informative.

    `method` says for what: `bulk`, `tail` (the 5% and 95% quantiles, or `prob`), `mean`, `sd`,
    `median`, `mad`, `quantile` (at `prob`), `local` (between a pair `prob`), `z_scale`, `folded`
    or `identity`. `relative` divides by the number of draws.

        pm.ess(trace, method="tail")["mu"]
    """
    one_of("method", method, tuple(ESS_METHODS))
    probs = _probabilities(method, prob)

    def statistic(values: np.ndarray) -> np.ndarray:
        chains = Chains(values)
        size = where_usable(chains, lambda chains: ESS_METHODS[method](chains, *probs))
        counted = values if method == "identity" else chains.halves
        return size / counted[0].size if relative else size

    variables = select(data, var_names, filter_vars=filter_vars, coords=coords)
    return estimate(data, variables, statistic)


@old_keywords
def mcse(
    data: Any,
    var_names: Any = None,
    *,
    method: str = "mean",
    prob: float | None = None,
    filter_vars: str | None = None,
    coords: Mapping[str, Any] | None = None,
) -> Any:
    """The Monte Carlo standard error of the `mean`, `sd`, `median` or `quantile` at `prob`.

    >>> pm.mcse(trace, method="quantile", prob=0.05)["mu"]
    """
    one_of("method", method, tuple(MCSE_METHODS))
    probs = _probabilities(method, prob)

    def statistic(values: np.ndarray) -> np.ndarray:
        return where_usable(Chains(values), lambda chains: MCSE_METHODS[method](chains, *probs))

    variables = select(data, var_names, filter_vars=filter_vars, coords=coords)
    return estimate(data, variables, statistic)


@old_keywords
def bfmi(data: Any) -> np.ndarray:
    """Each chain's Bayesian fraction of missing information, from NUTS's energies.

    Below 0.3, momentum moves the chain between energy levels too slowly to explore the tails.
    `data` is a trace, an InferenceData or the energies as `(chains, draws)`.

    >>> pm.bfmi(trace).min()
    """
    if is_bare_array(data):
        energy = np.atleast_2d(as_numbers("energy", data))
    elif isinstance(data, Trace) and "energy" not in data.stat_names:
        raise ValueError("bfmi needs the statistic 'energy', which only NUTS and HMC record.")
    else:
        group = "sample_stats" if hasattr(type(data), "groups") else "posterior"
        energy = select(data, "energy", group=group)["energy"].values
    if energy.shape[1] < 2:
        return np.full(energy[:, 0:1].shape[:1], np.nan)
    with np.errstate(all="ignore"):
        return np.square(np.diff(energy, axis=1)).mean(axis=1) / energy.var(axis=1, ddof=1)


def where_usable(chains: Chains, statistic: Statistic, fewest_chains: int = 1) -> np.ndarray:
    """`statistic(chains)`, with NaN for the parameters that it is not defined for."""
    usable = chains.is_usable(fewest_chains)
    return np.where(usable, statistic(chains) if usable.any() else np.nan, np.nan)


def _probabilities(method: str, prob: Any) -> tuple[float, ...]:
    if prob is None and method not in ("quantile", "local"):
        return ()
    if method not in ("tail", "quantile", "local"):
        raise ValueError(f"method={method!r} takes no prob.")
    probs = () if prob is None else tuple(np.ravel(prob).tolist())
    if method == "tail" and len(probs) == 1:
        probs = (probs[0], 1 - probs[0])
    count = 1 if method == "quantile" else 2
    if len(probs) != count or not all(0 <= p <= 1 for p in probs):
        needs = "a probability" if count == 1 else "a pair of probabilities"
        raise ValueError(f"method={method!r} needs {needs} as prob, got {prob!r}.")
    return probs
