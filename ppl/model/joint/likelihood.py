"""The log-likelihood of each observation, as a graph over the natural values."""

from __future__ import annotations

import numpy as np

from ppl import math as pmath
from ppl.distributions.families.multivariate_normal import MvNormal, MvStudentT
from ppl.distributions.families.series import TimeSeries
from ppl.graph import Expr, ops, stabilise
from ppl.model.joint.joint import FrozenModel, Joint
from ppl.model.joint.row_labels import SummedLikelihood, sum_row_labels
from ppl.model.joint.terms import Term, pointwise


def likelihood_graphs(contents: FrozenModel) -> dict[str, Expr | SummedLikelihood | str]:
    """Each observed variable's graph over natural values, or the reason why it has none."""
    joint = Joint(contents, untransformed={variable.name for variable in contents.variables})
    graphs: dict[str, Expr | SummedLikelihood | str] = {}
    for term in joint.terms:
        if term.kind == "likelihood":
            try:
                (logp,) = stabilise([_given_labels(term, joint)])
            except ValueError as error:
                graphs[term.name] = str(error)
            else:
                graphs[term.name] = sum_row_labels(logp, term, joint)
    return graphs


def _given_labels(term: Term, joint: Joint) -> Expr:
    distribution = term.distribution
    # A time series is one event, but it has a term for each time, given the earlier ones.
    if isinstance(distribution, TimeSeries) and term.gaps is None:
        return joint.resolve([distribution.pointwise_logp(term.value)])[0]
    if isinstance(distribution, MvNormal | MvStudentT) and term.gaps is not None:
        mask = term.gaps.mask
        if np.any(mask.any(axis=-1) & ~mask.all(axis=-1)):
            return joint.resolve([_of_present_entries(distribution, term.gaps.data)])[0]
    return pointwise(term)


def _of_present_entries(distribution: MvNormal | MvStudentT, data: np.ndarray) -> Expr:
    """The marginal density of what each row holds, flat, and without rows that hold nothing."""
    params, width = dict(distribution.params), data.shape[-1]
    if "chol" in params:
        factor = pmath.tril(params.pop("chol"))
        params["cov"] = factor @ ops.swap_last(factor)
    elif "tau" in params:
        params["cov"] = pmath.matrix_inverse(params.pop("tau"))

    def of_rows(x: Expr, event: tuple[int, ...], rows: np.ndarray) -> Expr:
        if x.ndim <= len(event):
            return ops.broadcast_to(x, shape=event)
        return ops.broadcast_to(x, shape=data.shape[:-1] + event).reshape((-1, *event))[rows]

    flat = data.reshape(-1, width)
    patterns, numbers = np.unique(~np.isnan(flat), axis=0, return_inverse=True)
    parts, order = [], []
    for number in np.flatnonzero(patterns.any(axis=1)):
        rows, kept = np.flatnonzero(numbers == number), np.flatnonzero(patterns[number])
        marginal = {
            "mu": of_rows(params["mu"], (width,), rows)[..., kept],
            "cov": of_rows(params["cov"], (width, width), rows)[..., kept, :][..., kept],
        }
        if "nu" in params:
            marginal["nu"] = of_rows(params["nu"], (), rows)
        parts.append(type(distribution).dist(**marginal).logp(flat[np.ix_(rows, kept)]))
        order.append(rows)
    return pmath.concatenate(parts)[np.argsort(np.concatenate(order))]
