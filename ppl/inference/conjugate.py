"""Posteriors in closed form."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.graph import Expr, evaluate, evaluate_batch, leaves, stabilise
from ppl.graph.analysis.separable import index_guards
from ppl.model import Joint, Model, modelcontext
from ppl.model.joint.joint import finite_support
from ppl.structure.conjugacy import (
    MAX_VALUES,
    Conditional,
    NoConditional,
    find_conditional,
    on_natural_scale,
)


def conjugate_posterior(var: Any, model: Model | None = None) -> Any:
    """The exact posterior of a variable, as a frozen SciPy distribution.

    It is a beta, gamma, invgamma, norm, multivariate_normal or dirichlet, or for a scalar with
    finitely many values an rv_discrete. Where there is none, a ValueError gives the reason.

    >>> with pm.Model():
    ...     theta = pm.Beta("theta", alpha=12, beta=12)
    ...     pm.Binomial("y", n=50, p=theta, observed=10)
    >>> pm.conjugate_posterior(theta).args
    (22.0, 52.0)
    """
    model = modelcontext(getattr(var, "model", None) if model is None else model)
    chosen = model.free_variables(var)
    if len(chosen) != 1:
        raise ValueError("conjugate_posterior takes one variable at a time.")
    (variable,) = chosen
    natural = on_natural_scale(model.joint())
    try:
        if variable.is_discrete:
            return _enumerated(natural, variable.name)
        return _frozen(find_conditional(natural, variable.name))
    except NoConditional as reason:
        raise ValueError(
            f"No closed-form posterior was found for '{variable.name}': {reason}. Use pm.sample()."
        ) from None


def _require_alone(outputs: list[Expr], own: Expr) -> None:
    others = [f"'{leaf.name}'" for leaf in leaves(outputs) if leaf is not own]
    if others:
        raise NoConditional(f"it depends on the unknown {', '.join(others)}")


def _frozen(conditional: Conditional) -> Any:
    from scipy import stats

    family, probe = conditional.family, conditional.probe
    outputs = stabilise([conditional.first, conditional.second])
    _require_alone(outputs, probe)
    a, b = (np.array(x, float) for x in evaluate(outputs, {probe: np.ones(probe.shape)}))
    improper = NoConditional("it is improper")
    if probe.ndim > 1 and family in ("MvNormal", "Dirichlet"):
        raise NoConditional(f"SciPy's {family} is a vector, but it has shape {probe.shape}")
    if family == "MvNormal":
        precision = np.array([evaluate(outputs[:1], {probe: row})[0] for row in np.eye(probe.size)])
        try:
            inverse = np.linalg.inv(np.linalg.cholesky(precision))
        except np.linalg.LinAlgError:
            raise improper from None
        covariance = inverse.T @ inverse
        factor = stats.Covariance.from_cholesky(np.linalg.cholesky(covariance))
        return stats.multivariate_normal(covariance @ b, factor)
    if not (np.isfinite([a, b]).all() and np.all(a > 0) and (family == "Normal" or np.all(b > 0))):
        raise improper
    first, second = (x if x.ndim else x.item() for x in (a, b))
    if family == "Normal":
        return stats.norm(second / first, first**-0.5)
    if family == "Gamma":
        return stats.gamma(first, scale=1 / second)
    if family == "InverseGamma":
        return stats.invgamma(first, scale=second)
    return stats.beta(first, second) if family == "Beta" else stats.dirichlet(first)


def _enumerated(natural: Joint, name: str) -> Any:
    from scipy import special, stats

    leaf, support = natural.values[name], finite_support(natural, name)
    if leaf.size != 1 or support is None or support[1][0] > MAX_VALUES:
        raise NoConditional(f"it is not one number with at most {MAX_VALUES:,} fixed values")
    terms = [term.logp for term in natural.terms if leaf in set(leaves([term.logp]))]
    terms = stabilise(terms + index_guards(terms, leaf))
    _require_alone(terms, leaf)
    values = np.arange(support[1][0]) + int(support[0][0])
    logp = np.zeros(values.size)
    chunk = max(2**20 // max([1, *(term.size for term in terms)]), 1)
    for first in range(0, values.size, chunk):
        part = values[first : first + chunk]
        for term in evaluate_batch(terms, {leaf: part.reshape(-1, *leaf.shape)}):
            logp[first : first + chunk] += term.reshape(part.size, -1).sum(axis=1)
    logp[np.isnan(logp)] = -np.inf
    if not np.isfinite(logp.max()):
        raise NoConditional("the data are impossible at all of its values")
    return stats.rv_discrete(values=(values, special.softmax(logp))).freeze()
