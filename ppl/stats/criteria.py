"""Information criteria: PSIS-LOO and WAIC."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ppl.common.choices import one_of
from ppl.common.old_keywords import old_form, old_keywords
from ppl.model import Model
from ppl.stats.batches import for_each_element
from ppl.stats.chains import Chains
from ppl.stats.diagnostics import where_usable
from ppl.stats.estimates import Estimate
from ppl.stats.likelihood import Likelihood, Observations
from ppl.stats.observations import Observed
from ppl.stats.psis import leave_one_out, log_sum_exp
from ppl.stats.settings import defaults
from ppl.trace import Trace, groups, select
from ppl.trace.draws import listing
from ppl.trace.pairing import paired_with
from ppl.trace.selection import as_numbers

if TYPE_CHECKING:
    import pandas as pd

    from ppl.stats.elpd import ELPD

SCALES = {"log": 1, "negative_log": -1, "deviance": -2}
LARGEST_WAIC_VARIANCE = 0.4
LARGEST_PARETO_K = 0.7


class Rows(NamedTuple):
    """The observations behind a pointwise score, end to end."""

    observed: dict[str, Observed]
    scored: np.ndarray
    penalties: np.ndarray


def with_model_second(criterion: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """`waic(trace, model)`. From 3.8 that model was not read, so a wrong one went unnoticed."""
    if len(args) < 2 or not isinstance(args[1], Model):
        return criterion(*args, **kwargs)
    data, model, *rest = args
    if "log_likelihood" not in groups(data):
        return criterion(data, *rest, model=model, **kwargs)
    if isinstance(data, Trace) and data.model not in (None, model):
        logging.getLogger("ppl").warning(
            "The trace was sampled from another model than the one given, and its own is used. "
            "To insist on the other, pass it as model=.",
        )
    return criterion(data, *rest, **kwargs)


def score_loo(
    data: Any,
    pointwise: bool = True,
    var_name: Any = None,
    reff: float | None = None,
    scale: str | None = None,
    model: Model | None = None,
    whose: str = "",
) -> ELPD:
    """`pm.loo` without refits, with `whose` at the start of its warning."""
    scale, likelihood = checked_scale(scale, pointwise), Likelihood(data, var_name, model)
    return loo_result(likelihood, reweighted(data, likelihood, reff), scale, pointwise, whose)


class LeftOut(NamedTuple):
    """For each observation: its log density out of sample and in sample, and its Pareto k."""

    left_out: np.ndarray
    left_in: np.ndarray
    shapes: np.ndarray
    limit: float  # the highest k that is trusted


def reweighted(data: Any, likelihood: Likelihood, reff: float | None) -> LeftOut:
    if reff is not None and not 0 < reff < math.inf:
        raise ValueError(f"reff must be a positive number, got {reff!r}.")
    reff = reff or _relative_efficiency(data, likelihood)
    limit = min(1 - 1 / math.log10(likelihood.samples), LARGEST_PARETO_K)
    return LeftOut(*leave_one_out(likelihood.blocks(), likelihood.samples, reff), limit)


def loo_result(
    likelihood: Likelihood,
    found: LeftOut,
    scale: str,
    pointwise: bool,
    whose: str = "",
    warned: bool = False,
    **more: Any,
) -> ELPD:
    left_out, left_in, shapes, limit = found
    warned |= _warn(
        likelihood,
        shapes,
        limit,
        f"{whose}LOO may be unreliable: the Pareto k",
        "Each of these sways the posterior too much to be left out by reweighting. Check them for "
        "errors, and try a likelihood with heavier tails or tighter priors. pm.loo(trace, "
        "reloo=True) refits without each.",
    )
    extra = {"loo_i": SCALES[scale] * left_out, "pareto_k": shapes} if pointwise else {}
    scores = Scores(left_out, left_in - left_out, likelihood.scored(), likelihood.samples)
    return as_result("loo", likelihood, scores, warned, scale, extra, good_k=limit, **more)


@old_form(with_model_second)
@old_keywords
def waic(
    data: Any,
    pointwise: bool = True,
    var_name: Any = None,
    scale: str | None = None,
    *,
    model: Model | None = None,
) -> ELPD:
    """The expected log predictive density, by the widely applicable information criterion.

    Gives a Series of `waic`, `waic_se` and `p_waic`, and with `pointwise` each observation's
    `waic_i`. The arguments are those of `loo`, which is the more reliable of the two.

        pm.waic(trace, scale="deviance").waic
    """
    return score_waic(data, pointwise, var_name, scale, model)


def score_waic(
    data: Any,
    pointwise: bool = True,
    var_name: Any = None,
    scale: str | None = None,
    model: Model | None = None,
    whose: str = "",
) -> ELPD:
    """`waic`, with `whose` at the start of its warning."""
    scale = checked_scale(scale, pointwise)
    likelihood = Likelihood(data, var_name, model)
    total, first = np.full(likelihood.size, -np.inf), None
    sums, squares = np.zeros((2, likelihood.size))
    for block in likelihood.blocks():
        total = np.logaddexp(total, log_sum_exp(block))
        first = block[:, :1].copy() if first is None else first
        block -= first  # near the mean, so that the sum of squares keeps its precision
        sums += block.sum(axis=1)
        squares += np.vecdot(block, block)
    variances = squares / likelihood.samples - np.square(sums / likelihood.samples)
    densities = total - math.log(likelihood.samples) - variances
    warned = _warn(
        likelihood,
        variances,
        LARGEST_WAIC_VARIANCE,
        f"{whose}WAIC may be unreliable: the posterior variance of the log-likelihood",
        "Try pm.loo.",
    )
    extra = {"waic_i": SCALES[scale] * densities} if pointwise else {}
    scores = Scores(densities, variances, likelihood.scored(), likelihood.samples)
    return as_result("waic", likelihood, scores, warned, scale, extra)


def r2_score(y_true: Any, y_pred: Any) -> pd.Series:
    """Bayesian R²: the variance of the predictions over that plus the residuals' variance.

    `y_pred` has the shape of `y_true`, after any axes of draws. Gives a Series of the mean `r2`
    and the sd `r2_std` over the draws.

    >>> pm.r2_score(y, pm.sample_posterior_predictive(trace)["y"])
    """
    import pandas as pd

    scores = r2_samples(y_true, y_pred)
    return pd.Series({"r2": scores.mean(), "r2_std": scores.std()})


def r2_samples(y_true: Any, y_pred: Any) -> Any:
    """Bayesian R² for each draw. `y_pred` has the shape of `y_true`, after any axes of draws."""
    truth = as_numbers("y_true", y_true).astype(float)
    predictions = paired_with(y_true, "y_pred", y_pred).astype(float, copy=False)
    if truth.size < 2 or predictions.shape[-truth.ndim :] != truth.shape:
        raise ValueError(
            f"y_pred must end in the shape of y_true, which needs two values or more; got "
            f"{predictions.shape} and {truth.shape}."
        )
    axes = tuple(range(-truth.ndim, 0))
    with np.errstate(invalid="ignore"):
        explained = predictions.var(axis=axes)
        return explained / (explained + (truth - predictions).var(axis=axes))


def checked_scale(scale: str | None, pointwise: object) -> str:
    if pointwise is not None and not isinstance(pointwise, bool | np.bool_):
        raise TypeError(
            f"pointwise must be True or False, got a {type(pointwise).__name__}. Pass a model as "
            "`model=`."
        )
    return one_of("scale", str(scale or defaults.ic_scale).lower(), tuple(SCALES))


def _relative_efficiency(data: Any, likelihood: Likelihood) -> float:
    """The mean ESS of the variables' means, as a share of the draws; 1 for one chain."""
    if likelihood.chains == 1 or "posterior" not in groups(data):
        return 1.0
    variables = select(data).values()
    sizes = for_each_element(variables, lambda x: where_usable(Chains(x), Chains.mean_ess))
    known = sizes[np.isfinite(sizes)]
    return known.mean() / likelihood.samples if len(known) else 1.0


def _warn(likelihood: Likelihood, values: np.ndarray, limit: float, what: str, advice: str) -> bool:
    count = int(np.count_nonzero(values > limit))
    if count:
        worst = [
            f"{likelihood.label(i)} ({values[i]:.2f})" for i in np.argsort(-values)[:5][:count]
        ]
        logging.getLogger("ppl").warning(
            f"{what} is above {limit:.2g} for {count:,} of {len(values):,} observations"
            f"{', most of all' if count > 5 else ':'} {listing(worst, 5)}. {advice}",
        )
    return count > 0


class Scores(NamedTuple):
    densities: np.ndarray
    penalties: np.ndarray
    scored: np.ndarray  # the observations that count
    samples: int


def as_result(
    ic: str,
    observations: Observations,
    scores: Scores,
    warned: bool,
    scale: str,
    pointwise: dict[str, np.ndarray],
    **more: Any,
) -> ELPD:
    from ppl.stats.elpd import ELPD

    densities, penalties, scored, samples = scores
    scaled = SCALES[scale] * densities[scored]
    entries = {
        ic: float(scaled.sum()),
        f"{ic}_se": math.sqrt(len(scaled) * scaled.var()),
        f"p_{ic}": float(penalties[scored].sum()),
        "n_samples": samples,
        "n_data_points": len(scaled),
        "warning": warned,
        **{name: Estimate.of(observations.labelled(name, v)) for name, v in pointwise.items()},
        f"{ic}_scale": scale,
        **more,
    }
    result = ELPD(entries, dtype=object)
    if pointwise:
        result._rows = Rows(observations.observed(), scored, penalties)
    return result
