"""Which parameters have a high R-hat or a low ESS."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from ppl.stats.batches import for_each_element
from ppl.stats.chains import Chains
from ppl.stats.screen import screen
from ppl.trace import Draws

RHAT_LIMIT = 1.01
ESS_PER_CHAIN = 100
# R-hat must also exceed what chains this good would reach by chance, in this share of fits.
HEALTHY_ESS_PER_CHAIN = 250
FALSE_ALARMS = 0.01
# The screen passes a parameter only if it is this many times clear of both limits.
MARGIN = 2.0
MOST_EXAMINED = 32


@dataclass(frozen=True)
class Finding:
    """One element's diagnostic, which is beyond its limit."""

    variable: str
    label: str
    value: float


@dataclass(frozen=True)
class Mixing:
    """The worst elements, worst first, and the variables with draws that are not finite."""

    high_rhat: list[Finding]
    low_ess: list[Finding]
    not_finite: list[str]
    least_ess: float = np.inf  # among the doubtful elements


def examine(variables: list[Draws], places: list[np.ndarray], labelled: list[Draws]) -> Mixing:
    """Screen every element, then diagnose the most doubtful exactly.

    Element `i` of `variables[v]` is element `places[v][i]` of `labelled[v]`.
    """
    chains, draws = variables[0].source.shape[:2]
    sizes = np.array([variable.size for variable in variables])
    owner = np.repeat(np.arange(len(sizes)), sizes)
    offset = np.arange(len(owner)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    rhat_limit = _rhat_limits(sizes, chains, draws)[owner]
    ess_limit = ESS_PER_CHAIN * chains

    rhat, ess, finite = screen(variables).T
    with np.errstate(all="ignore"):
        doubt = MARGIN * np.fmax((rhat - 1) / (rhat_limit - 1), ess_limit / ess)
    doubt = np.where(finite, np.nan_to_num(doubt, nan=1.0), 0)
    not_finite = [variables[v].name for v in np.unique(owner[finite == 0])]
    chosen = _most_doubtful(doubt, owner)
    if not len(chosen):
        return Mixing([], [], not_finite)

    elements = (Draws("", variables[owner[i]].elements(offset[i])) for i in chosen)
    rhat, ess = for_each_element(elements, _exact).T

    def findings(values: np.ndarray, failed: np.ndarray, badness: np.ndarray) -> list[Finding]:
        found = []
        for j in sorted(np.flatnonzero(failed), key=lambda j: -badness[j]):
            v, i = owner[chosen[j]], offset[chosen[j]]
            found.append(Finding(labelled[v].name, labelled[v].label(places[v][i]), values[j]))
        return found

    high, low = rhat > rhat_limit[chosen], ess < ess_limit
    least = float(np.fmin.reduce(ess, initial=np.inf))
    return Mixing(findings(rhat, high, rhat), findings(ess, low, -ess), not_finite, least)


def _rhat_limits(sizes: np.ndarray, chains: int, draws: int) -> np.ndarray:
    """1.01, or what the largest of so many healthy R-hats reaches by chance if that is more.

    Variables share the false alarms equally, so a scalar beside a long vector keeps a tight limit.
    """
    freedom = 2 * chains - 1
    chance = chdtri(freedom, FALSE_ALARMS / (len(sizes) * sizes)) / freedom
    return np.maximum(RHAT_LIMIT, np.sqrt(1 - 2 / draws + 2 * chance / HEALTHY_ESS_PER_CHAIN))


def _most_doubtful(doubt: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """The worst element of each doubtful variable, then the worst of the rest."""
    doubtful = np.flatnonzero(doubt >= 1)
    doubtful = doubtful[np.argsort(-doubt[doubtful], kind="stable")]
    firsts = np.sort(np.unique(owner[doubtful], return_index=True)[1])[: MOST_EXAMINED // 2]
    return np.concatenate([doubtful[firsts], np.delete(doubtful, firsts)])[:MOST_EXAMINED]


def _exact(values: np.ndarray) -> np.ndarray:
    chains = Chains(values)
    rhat, ess = chains.rank_rhat(), np.minimum(chains.bulk_ess(), chains.tail_ess())
    # Rounding noise, as on the diagonal of a correlation matrix, has nothing to converge to.
    lowest, highest = chains.ordered[:, 0], chains.ordered[:, -1]
    varies = highest - lowest > 1e-14 * np.abs(highest)
    return np.column_stack([np.where(varies, rhat, 1), np.where(varies, ess, np.inf)])
