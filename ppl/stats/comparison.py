"""Model comparison: ranking by ELPD, with stacking or pseudo-BMA weights."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import softmax

from ppl.common.choices import one_of
from ppl.common.old_keywords import old_form, old_keywords
from ppl.common.seeds import generator
from ppl.model import Model
from ppl.stats.criteria import SCALES, Rows, score_loo, score_waic
from ppl.stats.observations import Observed, pair
from ppl.stats.settings import defaults
from ppl.trace.datasets import from_data_array
from ppl.trace.draws import Draws
from ppl.trace.selection import choose_names

if TYPE_CHECKING:
    import pandas as pd

CRITERIA: dict[str, Callable[..., Any]] = {"loo": score_loo, "waic": score_waic}


def _with_models(compare: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """`compare({model: trace})` and `compare(traces, models)` gave WAIC as a deviance."""
    from ppl.stats.old_labels import Table

    fits, models = args[0] if args else None, kwargs.pop("models", None)
    if isinstance(fits, list | tuple) and (models is not None or len(args) == 2):
        models = args[1] if models is None else models
        if len(models) != len(fits):
            raise ValueError(f"compare got {len(fits)} traces and {len(models)} models.")
    elif isinstance(fits, Mapping) and fits and all(isinstance(key, Model) for key in fits):
        models, fits = list(fits), list(fits.values())
        kwargs |= dict(zip(["ic", "method", "b_samples", "alpha", "seed"], args[1:], strict=False))
    elif models is None:
        return Table(compare(*args, **kwargs))
    else:
        raise TypeError("compare takes models only beside a list of traces.")
    names: list[Any] = [model.name for model in models]
    if not all(names) or len(set(names)) < len(names):
        names = list(range(len(names)))
    named = dict(zip(names, fits, strict=True))
    return Table(compare(named, **{"ic": "waic", "scale": "deviance", **kwargs}))


@old_form(_with_models)
@old_keywords
def compare(
    compare_dict: Mapping[Any, Any],
    ic: str | None = None,
    method: str = "stacking",
    b_samples: int = 1000,
    alpha: float = 1,
    seed: Any = None,
    scale: str | None = None,
    var_name: Any = None,
) -> pd.DataFrame:
    """Models of the same observations, best first.

    `compare_dict` maps a name to a trace, an InferenceData, or a result of `loo`, `waic`,
    `kfold` or `lfo`; the last two count as `loo`. `ic` is `loo` (the default) or `waic`. The
    columns are `rank`, `loo`, `p_loo`, `d_loo` (the distance from the best), `weight`, `se`, `dse`
    (the error of that distance), `warning` and `loo_scale`.

    Observations are paired by name and label, and different data are refused. Values that a series
    only starts from, under a flat `init`, are left out for every model.

    `method` sets the weights: `stacking` finds the mixture that predicts best; `pseudo-BMA` is
    proportional to exp(loo); `BB-pseudo-BMA` averages that over `b_samples` Bayesian bootstrap
    samples of concentration `alpha`, drawn with `seed`.

        pm.compare({"pooled": pooled_trace, "hierarchical": hierarchical_trace})
    """
    import pandas as pd

    if not isinstance(compare_dict, Mapping) or not compare_dict:
        raise TypeError("compare takes a dict from each model's name to its trace.")
    method = method.lower()
    one_of("method", method, ("stacking", "pseudo-bma", "bb-pseudo-bma"))
    ready = [each for each in compare_dict.values() if isinstance(each, pd.Series)]
    ic = str(ic or (ready[0].index[0].removeprefix("elpd_") if ready else defaults.ic)).lower()
    scale = str(scale or (ready[0]["scale"] if ready else defaults.ic_scale)).lower()
    one_of("ic", ic, tuple(CRITERIA))
    one_of("scale", scale, tuple(SCALES))

    results = {name: _scored(name, fit, ic, var_name) for name, fit in compare_dict.items()}
    _check_same_task(results)
    logs, penalties = _on_common_rows(results, ic)
    names = sorted(logs, key=lambda name: -logs[name].sum())
    densities = np.column_stack([logs[name] for name in names])
    gaps, size, factor = densities[:, :1] - densities, len(densities), SCALES[scale]
    errors = np.sqrt(size * densities.var(axis=0))
    if method == "stacking":
        weights = _stacking_weights(densities)
    elif method == "pseudo-bma":
        weights = softmax(densities.sum(axis=0))
    else:
        totals = _bootstrap_totals(densities, b_samples, alpha, seed)
        weights, errors = softmax(totals, axis=1).mean(axis=0), totals.std(axis=0)
    columns = {
        "rank": np.arange(len(names)),
        ic: factor * densities.sum(axis=0),
        f"p_{ic}": [penalties[name] for name in names],
        f"d_{ic}": abs(factor) * gaps.sum(axis=0),
        "weight": weights,
        "se": abs(factor) * errors,
        "dse": abs(factor) * np.sqrt(size * gaps.var(axis=0)),
        "warning": [bool(results[name]["warning"]) for name in names],
        f"{ic}_scale": scale,
    }
    return pd.DataFrame(columns, index=names)


def _scored(name: Any, fit: Any, ic: str, var_name: Any) -> pd.Series:
    import pandas as pd

    if isinstance(fit, pd.Series):
        if f"{ic}_i" not in fit.index:
            raise ValueError(f"Model {name!r} needs a result of {ic}(..., pointwise=True).")
        rows = getattr(fit, "_rows", None)
        if rows and var_name is not None:
            scored = list(rows.observed)
            if len(choose_names(scored, var_name, None, True)) < len(scored):
                raise ValueError(f"Model {name!r} is scored on {scored}: give var_name to {ic}.")
        return fit
    try:
        return CRITERIA[ic](fit, var_name=var_name, whose=f"Model {name!r}: ")
    except ValueError as error:
        raise ValueError(f"Model {name!r}: {error}") from error


def _check_same_task(results: Mapping[Any, pd.Series]) -> None:
    """A forecast, or a new group, is harder to predict than one row among its fellows."""
    tasks = {name: result.get("task", "single rows") for name, result in results.items()}
    first, *others = tasks
    for name in others:
        if tasks[name] != tasks[first]:
            raise ValueError(
                f"Model {first!r} is scored on predicting {tasks[first]}, but {name!r} on "
                f"{tasks[name]}. Score them all in one way."
            )


def _on_common_rows(
    results: Mapping[Any, pd.Series], ic: str
) -> tuple[dict[Any, np.ndarray], dict[Any, float]]:
    """Each model's log densities of the rows that all score, in one order, and its penalty."""
    rows = {name: _rows_of(result, ic) for name, result in results.items()}
    if len({len(each.scored) for each in rows.values()}) > 1:
        counts = ", ".join(f"{name!r} has {len(each.scored)}" for name, each in rows.items())
        raise ValueError(f"Models must be fitted to the same observations, but {counts}.")
    # A model that knows its data, if there is one, is what the others are checked against.
    first = max(
        rows, key=lambda name: all(x.values is not None for x in rows[name].observed.values())
    )
    orders = {}
    for name, each in rows.items():
        try:
            orders[name] = pair(rows[first].observed, each.observed)
        except ValueError as error:
            raise ValueError(
                f"Models {first!r} and {name!r} were fitted to different data: {error}."
            ) from None
    common = np.logical_and.reduce([rows[name].scored[order] for name, order in orders.items()])
    logs, penalties = {}, {}
    for name, result in results.items():
        kept = orders[name][common]
        logs[name] = np.ravel(result[f"{ic}_i"])[kept] / SCALES[result["scale"]]
        penalties[name] = float(rows[name].penalties[kept].sum())
    return logs, penalties


def _rows_of(result: pd.Series, ic: str) -> Rows:
    """A result of ArviZ's has only labels, and one penalty for all its rows."""
    if (rows := getattr(result, "_rows", None)) is not None:
        return rows
    scores = result[f"{ic}_i"]
    terms = (
        from_data_array("y", scores)
        if hasattr(scores, "dims")
        else Draws("y", np.asarray(scores)[None, None])
    )
    penalties = np.full(terms.size, result[f"p_{ic}"] / terms.size)
    return Rows({"": Observed.of(terms, None)}, np.ones(terms.size, bool), penalties)


def _stacking_weights(log_densities: np.ndarray) -> np.ndarray:
    """The mixture with the highest log score (Yao, Vehtari, Simpson and Gelman, 2018)."""
    from scipy.optimize import minimize

    densities = softmax(log_densities, axis=1)  # scaling a row does not move the optimum
    models = densities.shape[1]

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        # With the sum of the weights added, the minimum has them sum to one unconstrained.
        mixture = densities @ weights + 1e-100
        return weights.sum() - np.log(mixture).mean(), 1 - (1 / mixture) @ densities / len(mixture)

    weights = minimize(
        loss,
        np.full(models, 1 / models),
        jac=True,
        method="L-BFGS-B",
        bounds=[(1e-12, None)] * models,
        options={"ftol": 1e-15, "gtol": 1e-12},
    ).x
    weights[weights <= 1e-12] = 0
    return weights / weights.sum()


def _bootstrap_totals(densities: np.ndarray, count: int, alpha: float, seed: Any) -> np.ndarray:
    if count < 1 or not alpha > 0:
        raise ValueError(f"b_samples and alpha must be positive, got {count} and {alpha}.")
    rng, concentration = generator(seed), np.full(len(densities), float(alpha))
    return len(densities) * np.array(
        [rng.dirichlet(concentration) @ densities for _ in range(count)]
    )
