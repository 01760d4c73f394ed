"""ArviZ's statistics for checking and weighing models."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl.common.arguments import between
from ppl.common.labels import label_order
from ppl.common.old_keywords import log
from ppl.common.seeds import RandomSeed, generator
from ppl.compat.arviz.data import InferenceData
from ppl.plots import estimates
from ppl.plots.selection import as_floats
from ppl.stats.criteria import _relative_efficiency
from ppl.stats.estimates import Estimate
from ppl.stats.likelihood import Likelihood
from ppl.stats.psis import _smooth, log_sum_exp, tail_size
from ppl.trace import Draws, groups, select
from ppl.trace.datasets import to_dataset
from ppl.trace.draws import SAMPLE_DIMS, STACKED_DIMS


def psislw(log_weights: Any, reff: float = 1.0, normalize: bool = True) -> tuple[Any, Any]:
    """Pareto-smoothed log importance weights, and each Pareto k. Draws lie along the last axis.

    A DataArray gives DataArrays, and its draws may be along `__sample__` or `sample` anywhere.
    """
    reff, dims = between("reff", reff), getattr(log_weights, "dims", ())
    if set(SAMPLE_DIMS) <= set(dims):
        log_weights = log_weights.stack(__sample__=SAMPLE_DIMS)
    elif along := [dim for dim in dims if dim in STACKED_DIMS]:
        log_weights = log_weights.transpose(..., along[0])
    given = as_floats(log_weights, "log_weights")
    if not given.ndim or given.shape[-1] < 2 or not np.isfinite(given).all():
        raise ValueError("log_weights must be finite, with two draws or more on the last axis.")
    count = given.shape[-1]
    rows = (given - given.max(axis=-1, keepdims=True)).reshape(-1, count)
    keep = tail_size(count, reff)
    largest = np.argsort(rows, axis=1)[:, -keep:]
    tails, shapes = _smooth(np.take_along_axis(rows, largest, axis=1))
    np.put_along_axis(rows, largest, tails, axis=1)
    if normalize:
        rows -= log_sum_exp(rows)[:, None]
    weights, shapes = rows.reshape(given.shape), shapes.reshape(given.shape[:-1])
    if not dims:
        return weights, shapes
    one_draw = log_weights.isel({log_weights.dims[-1]: 0}, drop=True)
    return (
        log_weights.copy(data=weights).rename("log_weights"),
        one_draw.copy(data=shapes).rename("pareto_shape"),
    )


def share_below(seen: np.ndarray, predicted: np.ndarray, weights: Any = None) -> np.ndarray:
    """The share of each row of `predicted` that is below the value seen; NaN where that is NaN.

    A random part of the ties counts, which makes the shares of well-predicted counts uniform.
    """
    below, tied = (
        np.average(side, axis=-1, weights=weights)
        for side in (predicted < seen[..., None], predicted == seen[..., None])
    )
    shares = below + np.random.default_rng(0).random(seen.shape) * tied
    return np.where(np.isnan(seen), np.nan, np.minimum(shares, 1))


def loo_pit(idata: Any = None, *, y: Any = None, y_hat: Any = None, log_weights: Any = None) -> Any:
    """Each observation's probability integral transform, under the fit that leaves it out.

    `y` and `y_hat` name an observed variable and its posterior predictive draws. They may also be
    arrays, with draws along the last axis, as `log_weights` has them. Ties are broken at random.
    """
    if idata is None and any(x is None or isinstance(x, str) for x in (y, y_hat, log_weights)):
        raise ValueError("Without idata, loo_pit needs the arrays y, y_hat and log_weights.")
    name, labelled = None, None
    if y is None or isinstance(y, str):
        name, labelled = _only_one("y", select(idata, y, group="observed_data"))
        y = labelled.values[0, 0]
    seen = as_floats(y, "y")
    if y_hat is None and name is None:
        raise ValueError("loo_pit needs y_hat, unless y is a name.")
    if y_hat is None or isinstance(y_hat, str):
        _, draws = _only_one("y_hat", select(idata, y_hat or name, group="posterior_predictive"))
        if labelled is not None:
            draws = draws.arranged(labelled.dims, labelled.coords)
        y_hat = np.moveaxis(draws.values.reshape(-1, *draws.shape), 0, -1)
    predicted = as_floats(y_hat, "y_hat")
    if log_weights is None:
        likelihood = Likelihood(idata, name, None)
        terms = np.concatenate(list(likelihood.blocks()), axis=1)
        log_weights = psislw(-terms, _relative_efficiency(idata, likelihood))[0]
        if likelihood.size == seen.size:
            log_weights = log_weights.reshape(*seen.shape, -1)
    log_weights = as_floats(log_weights, "log_weights")
    if predicted.shape[:-1] != seen.shape or log_weights.shape != predicted.shape:
        raise ValueError(
            f"loo_pit needs a prediction and a weight for each observation and draw, but y has "
            f"shape {seen.shape}, y_hat {predicted.shape} and the weights {log_weights.shape}."
        )
    weights = np.exp(log_weights - log_weights.max(axis=-1, keepdims=True))
    shares = share_below(seen, predicted, weights)
    if labelled is None:
        return shares
    return Estimate.of(Draws("loo_pit", shares[None, None], labelled.dims, labelled.coords))


def _only_one(keyword: str, variables: Mapping[str, Draws]) -> tuple[str, Draws]:
    if len(variables) != 1:
        raise ValueError(f"{keyword} must name one of {list(variables)}.")
    return next(iter(variables.items()))


def prior_and_posterior(idata: Any, var_name: Any, prior: Any) -> tuple[np.ndarray, np.ndarray]:
    """The flat draws of one scalar."""
    name, posterior = _only_one("var_name", select(idata, var_name))
    if posterior.size != 1:
        raise ValueError(f"{name!r} has shape {posterior.shape}, but a scalar is needed.")
    if "posterior" not in groups(idata) or (prior is None and "prior" not in groups(idata)):
        raise ValueError(
            f"Both prior and posterior draws of {name!r} are needed: extend the trace with "
            "pm.sample_prior_predictive(), or pass prior=."
        )
    if prior is None:
        prior = select(idata, name, group="prior")[name].values
    found = as_floats(prior, "prior").ravel(), as_floats(posterior.values, name).ravel()
    if not all(np.isfinite(values).all() for values in found):
        raise ValueError(f"Some draws of {name!r} are NaN or infinite.")
    return found


def bayes_factor(
    idata: Any, var_name: Any, ref_val: float = 0, prior: Any = None, return_ref_vals: bool = False
) -> Any:
    """The Savage-Dickey ratio of the prior to the posterior density at `ref_val`.

    `BF10` favours the model as it is, and `BF01` the one with the variable fixed at `ref_val`.
    `return_ref_vals` also returns the two densities.
    """
    draws = prior_and_posterior(idata, var_name, prior)
    discrete, heights = all(map(estimates.is_discrete, draws)), {}
    for which, values in zip(("prior", "posterior"), draws, strict=True):
        low, high = estimates.bulk_range(values)
        if discrete:
            heights[which] = float(np.mean(values == ref_val))
        elif low == high:
            raise ValueError(f"The {which} of {var_name!r} is constant, so it has no density.")
        else:
            heights[which] = float(np.interp(ref_val, *estimates.kde(values)))
        if not low <= ref_val <= high:
            log.warning(
                "ref_val=%g is outside the %s draws, where their density is not known. Unless it "
                "is a bound next to them, this Bayes factor can be wrong by any amount.",
                *(ref_val, which),
            )
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = np.float64(heights["prior"]) / heights["posterior"]
        factors = {"BF10": ratio, "BF01": 1 / ratio}
    return (factors, heights) if return_ref_vals else factors


def weight_predictions(idatas: Any, weights: Any = None, random_seed: RandomSeed = None) -> Any:
    """A mixture of the posterior predictive draws of several fits, along a last axis, `sample`.

    It has as many draws as the shortest. With a dict of fits, labelled `weights`, such as the
    column of `compare`, are matched by name. With a list they are taken in their order.
    """
    fits = list(idatas.values() if isinstance(idatas, Mapping) else idatas)
    shares = _shares(idatas, weights, len(fits))
    if len(fits) < 2 or not all("posterior_predictive" in groups(fit) for fit in fits):
        raise ValueError("weight_predictions needs two or more fits with a posterior_predictive.")
    seen, *others = (
        select(fit, group="observed_data") if "observed_data" in groups(fit) else {} for fit in fits
    )
    for other in others:
        if other.keys() != seen.keys() or not all(
            np.array_equal(x.values, other[name].arranged(x.dims, x.coords).values, True)
            for name, x in seen.items()
        ):
            raise ValueError("The fits must have the same observed data, under the same names.")
    predicted = [select(fit, group="posterior_predictive") for fit in fits]
    shared = {k: x for k, x in predicted[0].items() if all(k in each for each in predicted)}
    if not shared:
        raise ValueError("The fits' posterior predictive draws have no variable in common.")
    sizes = [math.prod(next(iter(each.values())).source.shape[:2]) for each in predicted]
    counts = np.diff(np.rint(np.cumsum(shares) * min(sizes)).astype(int), prepend=0)
    rng = generator(random_seed)
    picks = [rng.permutation(size)[:count] for size, count in zip(sizes, counts, strict=True)]
    order, mixed = rng.permutation(counts.sum()), {}
    for name, first in shared.items():
        parts = [each[name].arranged(first.dims, first.coords) for each in predicted]
        if len(shapes := {part.shape for part in parts}) > 1:
            raise ValueError(f"{name!r} must have one shape in all fits, but has {shapes}.")
        rows = [x.values.reshape(-1, *x.shape)[at] for x, at in zip(parts, picks, strict=True)]
        mixed[name] = Draws(name, np.concatenate(rows)[order][None], first.dims, first.coords)
    result = InferenceData(posterior_predictive=to_dataset(mixed).stack(sample=SAMPLE_DIMS))
    result.add_groups({"observed_data": seen} if seen else {})
    return result


def _shares(idatas: Any, weights: Any, count: int) -> np.ndarray:
    import pandas as pd

    if isinstance(weights, Mapping):
        weights = pd.Series(weights)
    if isinstance(weights, pd.Series) and isinstance(idatas, Mapping):
        order = label_order("`weights`", list(weights.index), list(idatas), "`idatas`")
        weights = weights if order is None else weights.iloc[order]
    elif isinstance(weights, pd.Series) and list(weights.index) != list(range(count)):
        log.warning(
            "The fits are taken to be in the order of the weights, %s. Pass them as a dict to "
            "match them by name.",
            list(weights.index),
        )
    shares = np.ones(count) if weights is None else as_floats(weights, "weights")
    if shares.shape != (count,) or not (np.all(shares >= 0) and 0 < shares.sum() < np.inf):
        raise ValueError(f"weights must be {count} non-negative numbers with a positive sum.")
    return shares / shares.sum()
