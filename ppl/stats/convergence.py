"""The checks that follow sampling: what went wrong, in which variables, and what to try."""

from __future__ import annotations

import numpy as np

from ppl.model.fit_checks import checks_of, failed_checks
from ppl.stats import mixing
from ppl.stats.diagnostics import bfmi
from ppl.stats.divergences import describe_region, percent
from ppl.stats.residuals import residual_warnings
from ppl.trace import Draws, Trace
from ppl.trace.draws import is_hidden, listing
from ppl.trace.warmup import after_warmup

FEWEST_DRAWS = 100
LOWEST_BFMI = 0.3
# A deep tree now and then costs time, not accuracy.
DEEP_TREE_SHARE = 0.05
# A deterministic is a function of variables that are checked in full, and can be far larger.
MOST_DETERMINISTIC_ELEMENTS = 100
MOST_NAMED = 5


def convergence_warnings(trace: Trace) -> list[str]:
    """Reasons not to trust a fit, each with what to try next; none for a healthy one.

    It looks for stuck chains, divergences, trees cut short, a low BFMI, a high R-hat and a low
    ESS, and runs the checks that parts of the model bring, such as that of an HSGP's basis. Tuning
    draws that were kept are left out. `sample` calls this and logs the result.

        for warning in pm.stats.convergence_warnings(trace[500:]):
            print(warning)
    """
    return warnings_given(trace, None)


def warnings_given(trace: Trace, found: mixing.Mixing | None) -> list[str]:
    """`convergence_warnings`, with what `examine_mixing` found if that has been called."""
    trace = after_warmup(trace)
    shown, free = _variables(trace)
    if not shown or not len(trace):
        return []
    sampled = [draws for draws in shown if draws.name in free]
    warnings = [
        *_failed_checks(trace, shown),
        *_stuck_chains(trace, sampled),
        *_divergences(trace, sampled),
        *_deep_trees(trace),
    ]
    if len(trace) < FEWEST_DRAWS:
        return [
            *warnings,
            f"Only {len(trace)} draws in each chain: too few to check R-hat and the effective "
            f"sample size. Take at least {FEWEST_DRAWS}, and 1,000 for results that you rely on.",
        ]
    found = found or _examine(shown, free)
    return [*warnings, *_low_energy_mixing(trace), *_poor_mixing(found, trace.nchains)]


def examine_mixing(trace: Trace) -> mixing.Mixing | None:
    """The elements whose R-hat or ESS would be warned of; None if there is nothing to examine."""
    shown, free = _variables(after_warmup(trace))
    return _examine(shown, free) if shown else None


def _variables(trace: Trace) -> tuple[list[Draws], set[str]]:
    """The variables to check, and the names of the free ones among them."""
    shown = [
        draws
        for name, draws in trace.group("posterior").items()
        if draws.size and draws.source.dtype.kind in "biuf" and not is_hidden(name)
    ]
    free = {d.name for d in shown}
    if trace.model is not None:
        free = {variable.name for variable in trace.model.free_variables()} & free or free
    return shown, free


def _failed_checks(trace: Trace, variables: list[Draws]) -> list[str]:
    if trace.model is None or not checks_of(trace.model.contents()):
        return []
    contents, draws = trace.origin.contents_of(trace.model), {x.name: x.source for x in variables}
    return failed_checks(contents, draws) or list(residual_warnings(trace, contents))


def _flagged(trace: Trace, stat: str) -> np.ndarray:
    """The draws at which any step method raised this flag."""
    flags = np.zeros((trace.nchains, len(trace)), dtype=bool)
    for values in trace.stat_arrays(stat):
        flags |= np.atleast_3d(values).any(axis=2)
    return flags


def _chains(trace: Trace, which: np.ndarray) -> str:
    numbers = [str(trace.chains[row]) for row in np.flatnonzero(which)]
    return f"chain{'s' if len(numbers) > 1 else ''} {listing(numbers, 8)}"


def _stuck_chains(trace: Trace, variables: list[Draws]) -> list[str]:
    if len(trace) < 20:
        return []
    still = np.array([_never_moves(draws.values) for draws in variables])
    # A discrete variable may rightly stay put, and so may a deterministic, which only the model
    # can tell from a free variable.
    must_move = np.array([draws.source.dtype.kind == "f" for draws in variables])
    stuck = still & must_move[:, None]
    if trace.model is None:
        stuck &= still.all(axis=0)
    if not stuck.any():
        return []
    names = [draws.name for draws, rows in zip(variables, stuck, strict=True) if rows.any()]
    return [
        f"{listing(names, MOST_NAMED)} never moved in {_chains(trace, stuck.any(axis=0))}, so "
        "those draws say nothing about the posterior. Try a longer `tune` or another `start`, and "
        "look for a hard boundary or a badly scaled variable in the model."
    ]


def _never_moves(values: np.ndarray) -> np.ndarray:
    still = (values[:, 0] == values[:, -1]).reshape(len(values), -1).all(axis=1)
    for chain in np.flatnonzero(still):
        still[chain] = np.array_equal(values[chain].min(axis=0), values[chain].max(axis=0))
    return still


def _divergences(trace: Trace, variables: list[Draws]) -> list[str]:
    diverging = _flagged(trace, "diverging")
    count = np.count_nonzero(diverging)
    if not count:
        return []
    continuous = [draws for draws in variables if draws.source.dtype.kind == "f"]
    where = _chains(trace, diverging.sum(axis=1) > 0)
    sentences = [
        f"{count:,} divergence{'s' if count > 1 else ''} after tuning "
        f"({percent(count / diverging.size)} of draws, in {where}): "
        "the sampler could not enter part of the posterior, so estimates may be biased.",
        describe_region(continuous or variables, diverging),
        "Raise `target_accept` towards 0.99, use a more informative prior there, or "
        "reparameterise (a hierarchy often needs the non-centred form).",
    ]
    return [" ".join(filter(None, sentences))]


def _deep_trees(trace: Trace) -> list[str]:
    shares = _flagged(trace, "reached_max_treedepth").mean(axis=1)
    deep = shares > DEEP_TREE_SHARE
    if not deep.any():
        return []
    return [
        f"NUTS reached its maximum tree depth in {percent(shares[deep].mean())} of the draws of "
        f"{_chains(trace, deep)}, which makes it slow but not wrong. Centre and scale the "
        "predictors, look for variables that the data cannot tell apart, or raise `max_treedepth`."
    ]


def _low_energy_mixing(trace: Trace) -> list[str]:
    energies = [energy for energy in trace.stat_arrays("energy") if energy.ndim == 2]
    if not energies:
        return []
    fractions = np.fmin.reduce([bfmi(energy) for energy in energies])
    low = fractions < LOWEST_BFMI
    if not low.any():
        return []
    return [
        f"The energy BFMI is below {LOWEST_BFMI} in {_chains(trace, low)} (lowest "
        f"{fractions[low].min():.2f}), so the tails may be unexplored. Look at `pm.energyplot`; "
        "a non-centred form or priors with lighter tails usually help."
    ]


def _examine(variables: list[Draws], free: set[str]) -> mixing.Mixing:
    checked, places = [], []
    for draws in variables:
        indices = np.arange(draws.size)
        if draws.name not in free and draws.size > MOST_DETERMINISTIC_ELEMENTS:
            indices = np.linspace(0, draws.size - 1, MOST_DETERMINISTIC_ELEMENTS).astype(int)
            draws = Draws(draws.name, draws.elements(indices))
        checked.append(draws)
        places.append(indices)
    return mixing.examine(checked, places, variables)


def _poor_mixing(found: mixing.Mixing, chains: int) -> list[str]:
    warnings = []
    if found.not_finite:
        warnings.append(
            f"Some draws of {listing(found.not_finite, MOST_NAMED)} are NaN or infinite. Look for "
            "a log, root or division outside its domain, an overflow, or an improper posterior."
        )
    if found.high_rhat:
        who = "The chains disagree" if chains > 1 else "The two halves of the chain disagree"
        remedy = (
            "Do not use these draws: look at `pm.traceplot` for separate modes or variables that "
            "the data cannot identify, then tighten the priors or raise `tune`."
            if found.high_rhat[0].value > 1.05
            else "Raise `draws` and `tune`, and reparameterise if it persists."
        )
        worst = _worst(found.high_rhat, ".3f")
        warnings.append(f"{who}: R-hat is above {mixing.RHAT_LIMIT} for {worst}. {remedy}")
    if found.low_ess:
        warnings.append(
            f"The effective sample size (ESS) is below {mixing.ESS_PER_CHAIN * chains} "
            f"({mixing.ESS_PER_CHAIN} for each chain) for {_worst(found.low_ess, '.0f')}, so means "
            "and intervals are imprecise. Raise `draws`, or reparameterise to reduce correlation."
        )
    return warnings


def _worst(findings: list[mixing.Finding], style: str) -> str:
    """Each variable's worst element: 'tau (1.052), theta[3] (1.031) and others of theta'."""
    by_variable: dict[str, list[mixing.Finding]] = {}
    for finding in findings:
        by_variable.setdefault(finding.variable, []).append(finding)
    parts = [
        f"{first.label} ({first.value:{style}}{', among others of ' + name if rest else ''})"
        for name, (first, *rest) in by_variable.items()
    ]
    return ", ".join(parts[:MOST_NAMED]) + (" and more" if len(parts) > MOST_NAMED else "")
