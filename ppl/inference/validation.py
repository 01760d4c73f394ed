"""Cross-validation by refitting: `kfold`, `lfo`, and `loo` where reweighting fails."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ppl.common.arguments import whole_number
from ppl.common.old_keywords import old_form, old_keywords
from ppl.common.seeds import RandomSeed
from ppl.distributions.densities import is_density_of_data
from ppl.graph import leaves
from ppl.model import Model, ObservedVariable
from ppl.stats import criteria
from ppl.stats.criteria import SCALES, Scores, checked_scale
from ppl.stats.likelihood import Likelihood, Observations
from ppl.trace import Draws
from ppl.trace.selection import choose_names

if TYPE_CHECKING:
    from ppl.inference.scoring.refits import Results, Validation
    from ppl.stats.elpd import ELPD


def kfold(
    trace: Any,
    k: int = 10,
    groups: Any = None,
    *,
    var_name: Any = None,
    scale: str | None = None,
    model: Model | None = None,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
    executor: Any = None,
    **sample_arguments: Any,
) -> ELPD:
    """The expected log predictive density, from `k` refits that each go without some rows.

    The result is that of `loo`, with each observation's `fold`. The folds are a fixed shuffle of
    the rows, so models of the same data get the same ones. With `k` as large as the number of rows
    it is exact leave-one-out.

    `groups` has a label for each row, or names the `pm.Data` that has. Whole groups are then held
    out, in at most `k` folds, and their effects are integrated over. `sample_arguments` go to each
    refit. One that fails is named in `failed`, and its rows do not count.

    >>> pm.compare({"pooled": pm.kfold(pooled), "by county": pm.kfold(hierarchical)})
    """
    from ppl.inference.jobs import refit_arguments
    from ppl.inference.scoring import holdouts, refits, rows

    k, scale = whole_number("k", k, least=2), checked_scale(scale, True)
    arguments, validation = refit_arguments("kfold", sample_arguments), _validation(trace, model)
    validation.names = choose_names(list(validation.rows), var_name, None, True)
    scored = [validation.rows[name] for name in validation.names]
    if series := [x.name for x in scored if isinstance(x, rows.Series)]:
        raise ValueError(
            f"'{series[0]}' is a time series, so the rows after a held-out one would give it "
            "away. Use pm.lfo, which holds out the future."
        )
    if groups is None:
        folds, task = holdouts.folds_of_rows(scored, k), "single rows"
    else:
        folds, task = holdouts.folds_of_groups(scored, k, groups), "new groups"
    shown = {x.name: x.present for x in scored}
    fitted = validation.in_sample(trace, shown)
    results = refits.refit_all(validation, folds, arguments, random_seed, executor, progressbar)
    fold = np.concatenate([folds.numbers[x.name][x.present] for x in scored])
    observations = _observations(validation, 0, var_name)
    about = {"method": "kfold", "task": task}
    return _result(observations, results, _flat(shown), fitted, scale, about, fold=fold)


def lfo(
    trace: Any,
    start: Any,
    horizon: int = 1,
    *,
    check_lags: bool = True,
    var_name: Any = None,
    scale: str | None = None,
    model: Model | None = None,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
    executor: Any = None,
    **sample_arguments: Any,
) -> ELPD:
    """Leave-future-out validation: each row from `start` on is forecast from the rows before it.

    Time runs along the first axis of the observed variables. `start` is an index, which may count
    from the end, or a date. Row `t` is scored by a refit to the rows up to `t - horizon`; later
    latent values, and what a series does in between, are integrated over. The result is that of
    `loo` for those rows, and the other arguments are `kfold`'s.

    Predictors are taken as known. One whose values show it to be computed from observations after
    `t - horizon`, such as `np.log(y[:-1])`, is refused. Pass `check_lags=False` if such a predictor
    is in fact known in advance.

    >>> pm.compare({name: pm.lfo(trace, start=-250) for name, trace in traces.items()})
    """
    from ppl.inference.jobs import refit_arguments
    from ppl.inference.scoring import holdouts, refits

    horizon, scale = whole_number("horizon", horizon, least=1), checked_scale(scale, True)
    arguments, validation = refit_arguments("lfo", sample_arguments), _validation(trace, model)
    if opaque := [x.name for x in validation.contents.potentials if is_density_of_data(x)]:
        raise ValueError(
            f"The Potential '{opaque[0]}' holds data whose future cannot be hidden. Write it as an "
            "observed variable, such as a pm.DensityDist with a term for each row."
        )
    names = None if var_name is None else choose_names(list(validation.rows), var_name, None, True)
    timed = holdouts.timed_rows(validation.rows, names)
    validation.names = names or [x.name for x in timed]
    scored = [validation.rows[name] for name in validation.names]
    first = holdouts.read_start(start, [*scored, *timed], horizon)
    if check_lags and horizon > 1:
        holdouts.check_no_recent_lags(timed, horizon)
    windows = holdouts.Windows(timed, scored, first, horizon)
    if not windows.times:
        raise ValueError(f"'{scored[0].name}' has only missing values from row {first} on.")
    shown = {x.name: x.present.copy() for x in scored}
    for mask in shown.values():
        mask[:first] = False
    fitted = validation.in_sample(trace, shown)
    ahead = validation.looking_ahead([x.name for x in timed], horizon)
    results = refits.refit_all(ahead, windows, arguments, random_seed, executor, progressbar)
    observations = _observations(validation, first, var_name)
    about = {"method": "lfo", "task": f"rows {horizon} step{'s' * (horizon > 1)} ahead"}
    return _result(observations, results, _flat(shown), fitted, scale, about)


@old_form(criteria.with_model_second)
@old_keywords
def loo(
    data: Any,
    pointwise: bool = True,
    var_name: Any = None,
    reff: float | None = None,
    scale: str | None = None,
    *,
    model: Model | None = None,
    reloo: bool | Mapping[str, Any] = False,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
    executor: Any = None,
) -> ELPD:
    """The expected log predictive density, by leave-one-out cross-validation with PSIS.

    Gives a Series of `loo`, `loo_se` and `p_loo`, and with `pointwise` each observation's
    `loo_i` and `pareto_k`. It warns of observations whose k is too high to trust. With `reloo`,
    which may be a dict of arguments for `sample`, the model is refitted without each of those, as
    in `kfold`, and their k becomes 0.

    `scale` is `log` (higher is better), `negative_log` or `deviance` (-2 times the log).
    All observed variables count, or those in `var_name`. `reff` is the draws' relative
    efficiency, estimated by default. A trace remembers its model and data; `model` is for draws
    that do not.

        pm.loo(trace).loo
    """
    if not isinstance(reloo, bool | np.bool_ | Mapping):
        raise TypeError(f"reloo must be True, False or a dict of arguments, not {reloo!r}.")
    if not isinstance(reloo, Mapping) and not reloo:
        if executor is not None:
            raise ValueError("executor runs refits, so it needs reloo=True.")
        return criteria.score_loo(data, pointwise, var_name, reff, scale, model)
    from ppl.inference.jobs import refit_arguments
    from ppl.inference.scoring import holdouts, refits

    arguments = refit_arguments("loo", reloo if isinstance(reloo, Mapping) else {})
    scale, validation = checked_scale(scale, pointwise), _validation(data, model, False)
    likelihood = Likelihood(data, var_name, validation.model, recompute=True)
    found = criteria.reweighted(data, likelihood, reff)
    if not len(high := np.flatnonzero(found.shapes > found.limit)):
        return criteria.loo_result(likelihood, found, scale, pointwise, n_refits=0, failed={})
    validation.names = list(likelihood.variables)
    scored = [validation.rows[name] for name in validation.names]
    places = np.flatnonzero(_flat({x.name: x.present for x in scored}))[high]
    numbers = np.full(sum(x.size for x in scored), -1)
    numbers[places] = np.arange(len(high))
    parts = np.split(numbers, np.cumsum([x.size for x in scored])[:-1])
    folds = holdouts.Folds(
        {x.name: part.reshape(x.shape) for x, part in zip(scored, parts, strict=True)},
        [likelihood.label(i) for i in high.tolist()],
    )
    results = refits.refit_all(
        validation, folds, arguments, random_seed, executor, progressbar, needs_one=False
    )
    is_done = np.isfinite(exact := results.logs[places])
    found.left_out[high[is_done]], found.shapes[high[is_done]] = exact[is_done], 0.0
    warned = results.warn("so their observations keep the estimate by reweighting")
    about: dict[str, Any] = {"n_refits": int(is_done.sum()), "failed": results.failed}
    return criteria.loo_result(likelihood, found, scale, pointwise, "", warned, **about)


def _validation(trace: Any, model: Model | None, splits_vectors: bool = True) -> Validation:
    from ppl.inference.scoring.refits import Validation
    from ppl.inference.variants import as_fitted

    validation = Validation(*as_fitted(trace, model), splits_vectors)
    if not validation.rows:
        raise ValueError("The model has no observed variable, so there are no rows to hold out.")
    for potential in validation.contents.potentials:
        if read := [x.name for x in leaves([potential]) if isinstance(x, ObservedVariable)]:
            raise ValueError(
                f"The Potential '{potential.name}' reads '{read[0]}', so a refit would see the "
                "rows that are held out. Make it part of that variable's distribution."
            )
    return validation


def _flat(masks: Mapping[str, np.ndarray]) -> np.ndarray:
    return np.concatenate([np.ravel(mask) for mask in masks.values()])


def _observations(validation: Validation, first: int, var_name: Any) -> Observations:
    """The rows from `first` on, labelled as `loo` would label them."""
    snapshot, terms, data = validation.joint.snapshot(), {}, {}
    for rows in (validation.rows[name] for name in validation.names):
        name, coords, part = rows.name, dict(snapshot.coords), np.s_[first:] if first else ...
        dims: Sequence[Any] = rows.variable.dims or [None]
        if first:
            labels = rows.labels()
            dims = [dims[0] or f"{name}_dim_0", *dims[1:]]
            coords[dims[0]] = (range(rows.shape[0]) if labels is None else labels)[first:]
        present = rows.present[part]
        terms[name] = Draws(name, present[None, None], dims, coords)
        if not present.all():
            terms[name] = Draws(name, present[present][None, None])
        if name in snapshot.observed_data:
            data[name] = Draws(name, snapshot.observed_data[name][part][None, None], dims, coords)
    return Observations(terms, data, var_name is not None)


def _result(
    observations: Observations,
    results: Results,
    shown: np.ndarray,
    fitted: np.ndarray,
    scale: str,
    about: dict[str, Any],
    **pointwise: np.ndarray,
) -> ELPD:
    logs, factor = results.logs[shown], SCALES[scale]
    warned = results.warn("so their rows do not count in the score")
    scores = Scores(logs, fitted - logs, np.isfinite(logs), results.samples)
    # As after `reloo`, a row that was refitted has a Pareto k of 0.
    pointwise = {"loo_i": factor * logs, "pareto_k": 0 * abs(logs), **pointwise}
    about |= {
        "n_refits": results.count,
        "failed": results.failed,
        "mcse": abs(factor) * results.mcse,
    }
    limit = criteria.LARGEST_PARETO_K
    return criteria.as_result(
        "loo", observations, scores, warned, scale, pointwise, good_k=limit, **about
    )
