"""Simulated data, from the prior and from the posterior."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ppl.caller import warn
from ppl.common.arguments import whole_number
from ppl.common.memory import check_result_size
from ppl.common.seeds import generator
from ppl.distributions.arguments import one_of
from ppl.graph import Expr
from ppl.inference.posterior import Posterior, model_of
from ppl.model import Model, modelcontext
from ppl.model.forward import Simulation
from ppl.model.layout import as_list
from ppl.trace import Predictive, extend, to_inference_data
from ppl.trace.grouped import has_groups


def sample_prior_predictive(
    samples: int | None = None,
    model: Model | None = None,
    var_names: Any = None,
    random_seed: Any = None,
    *,
    draws: int | None = None,
    return_inferencedata: bool = False,
) -> Any:
    """Draws of every variable from the prior, as a dict of `(samples, *shape)` arrays.

    `samples` (or `draws`) is 500 by default. Observed variables are simulated, and Potentials are
    ignored. The result also has `.prior` and `.prior_predictive`, as an InferenceData does;
    `return_inferencedata` gives a real one.

    >>> pm.sample_prior_predictive(1000, random_seed=1)["y"]
    """
    model = modelcontext(model)
    name, count = one_of(samples=500 if samples is None and draws is None else samples, draws=draws)
    samples = whole_number(name, count, least=1)
    targets = _targets(model, var_names, model.unobserved_RVs + model.observed_RVs)
    _warn_of_potentials(model, "prior")
    simulation = Simulation(targets, {}, model.contents().resolver())
    values = simulation.run(generator(random_seed, "prior"), samples)
    observed = {variable.name for variable in model.observed_RVs}
    grouped = {
        "prior": {name: x[None] for name, x in values.items() if name not in observed},
        "prior_predictive": {name: x[None] for name, x in values.items() if name in observed},
    }
    return _as_requested(Predictive(values, grouped, model), return_inferencedata)


def sample_posterior_predictive(
    trace: Any,
    samples: int | None = None,
    model: Model | None = None,
    var_names: Any = None,
    size: int | None = None,
    keep_size: bool = False,
    random_seed: Any = None,
    progressbar: bool = True,
    *,
    return_inferencedata: bool = False,
    extend_inferencedata: bool = False,
    predictions: bool = False,
    keep_observed: Any = None,
) -> Any:
    """One simulated data set for each posterior draw, as a dict of `(samples, *shape)` arrays.

    `trace` is a trace, an InferenceData, a Dataset or a list of points. `samples` takes its first
    draws, chain after chain, and starts over if there are too few. `size` makes that many data
    sets for each draw, on a second axis; `keep_size` gives `(chains, draws, *shape)`.

    `var_names` default to the observed variables. Free variables keep their values from the trace,
    and are drawn given the others if it lacks them. Deterministics follow the present data, so
    `set_data` first to predict at new inputs. Observed variables are simulated even where they
    serve as predictors, but those in `keep_observed` keep their data and their imputed values.

    The result also has `.posterior_predictive` (or with `predictions`, `.predictions`), which
    `extend_inferencedata` adds to `trace`. Drawing is vectorised, so there is no progress to show.

    >>> pm.sample_posterior_predictive(trace, random_seed=1)["y"]
    """
    model = model_of(trace, model)
    if keep_size and (samples is not None or size is not None):
        raise ValueError("keep_size keeps the chains and draws, so give neither samples nor size.")
    if extend_inferencedata and not has_groups(trace):
        raise TypeError("extend_inferencedata needs a trace or an InferenceData to extend.")
    posterior = Posterior(trace, model)
    count = posterior.size if samples is None else whole_number("samples", samples, least=1)
    repeats = 1 if size is None else whole_number("size", size, least=1)
    as_data = _observed_to_keep(model, keep_observed)
    targets = _targets(model, var_names, [x for x in model.observed_RVs if x not in as_data])
    _warn_of_potentials(model, "posterior")
    check_result_size("The draws", count * repeats, {k: x.shape for k, x in targets.items()})
    rows = None if count * repeats == posterior.size == count else np.arange(count).repeat(repeats)
    values = posterior.predict(targets, rows, generator(random_seed, "prediction"), as_data)
    if size is not None:
        values = {name: x.reshape(count, repeats, *x.shape[1:]) for name, x in values.items()}
    batch = posterior.batch if count == posterior.size else (1, count)
    by_chain = {name: x.reshape(batch + x.shape[1:]) for name, x in values.items()}
    group = "predictions" if predictions else "posterior_predictive"
    result = Predictive(by_chain if keep_size else values, {group: by_chain}, model)
    if extend_inferencedata:
        extend(trace, result)
        return trace if return_inferencedata else result
    return _as_requested(result, return_inferencedata)


def fast_sample_posterior_predictive(
    trace: Any,
    samples: int | None = None,
    model: Model | None = None,
    var_names: Any = None,
    keep_size: bool = False,
    random_seed: Any = None,
) -> Any:
    """The same as `sample_posterior_predictive`, which is as fast.

    >>> pm.fast_sample_posterior_predictive(trace)["y"]
    """
    return sample_posterior_predictive(
        trace, samples, model, var_names, keep_size=keep_size, random_seed=random_seed
    )


def sample_posterior_predictive_w(
    traces: Sequence[Any],
    samples: int | None = None,
    models: Sequence[Model] | None = None,
    weights: Any = None,
    random_seed: Any = None,
    progressbar: bool = True,
) -> Predictive:
    """Posterior predictive draws from a weighted average of models of the same data.

    Each of the `samples` (by default, as many as the shortest trace has) picks a model by `weights`
    (by default equal) and then one of its draws. `models` default to those of the traces. The
    observed variables are matched by name, or else in order, and have the first model's names.

    >>> pm.sample_posterior_predictive_w([t1, t2], 1000, [m1, m2], weights=[0.7, 0.3])["y"]
    """
    traces = list(traces)
    if models is None:
        models = [getattr(trace, "model", None) or modelcontext() for trace in traces]
    models = [modelcontext(model) for model in models]
    shares = np.ones(len(traces)) if weights is None else np.asarray(weights, float)
    if not traces or len(models) != len(traces) or shares.shape != (len(traces),):
        raise ValueError(
            f"Give one model and one weight for each trace: there are {len(traces)} traces, "
            f"{len(models)} models and {shares.size} weights."
        )
    if not (np.isfinite(shares).all() and shares.min() >= 0 and shares.sum() > 0):
        raise ValueError(f"weights must be non-negative with a positive sum, not {shares}.")
    posteriors = [Posterior(trace, model) for trace, model in zip(traces, models, strict=True)]
    if samples is None:
        samples = min(posterior.size for posterior in posteriors)
    samples, rng = whole_number("samples", samples, least=1), generator(random_seed, "prediction")
    names = _targets(models[0], None, models[0].observed_RVs)
    check_result_size("The draws", samples, {name: x.shape for name, x in names.items()})
    picks = rng.choice(len(traces), size=samples, p=shares / shares.sum())
    parts = []
    for i, posterior in enumerate(posteriors):
        _warn_of_potentials(posterior.model, "posterior")
        rows = rng.integers(posterior.size, size=np.count_nonzero(picks == i))
        parts.append(posterior.predict(_matching(posterior.model, list(names)), rows, rng))
    order = np.argsort(np.argsort(picks, kind="stable"))
    values = {}
    for name in names:
        if len(shapes := {part[name].shape[1:] for part in parts}) > 1:
            raise ValueError(f"'{name}' must have one shape in all models, but has {shapes}.")
        values[name] = np.concatenate([part[name] for part in parts])[order]
    by_chain = {name: x[None] for name, x in values.items()}
    return Predictive(values, {"posterior_predictive": by_chain}, models[0])


def _targets(model: Model, var_names: Any, default: Sequence[Any]) -> dict[str, Expr]:
    targets = {}
    for given in default if var_names is None else as_list(var_names):
        if given not in model.root and given not in model:
            known = ", ".join(model.named_vars)
            raise ValueError(f"'{given}' is not a variable of this model, which has: {known}.")
        if isinstance(given, str):
            given = (model if given in model else model.root)[given]
        targets[given.name] = given
    if not targets:
        raise ValueError(
            "There is nothing to draw: the model has no observed variable, or `var_names` is "
            "empty. Name the variables to draw in `var_names`."
        )
    return targets


def _observed_to_keep(model: Model, names: Any) -> set[Expr]:
    kept = set()
    for given in [] if names is None else as_list(names):
        variable = model[given] if isinstance(given, str) and given in model else given
        if variable not in model.observed_RVs or isinstance(variable.observations, dict):
            raise ValueError(f"keep_observed takes variables that observe an array, not '{given}'.")
        kept.add(variable)
    return kept


def _matching(model: Model, names: list[str]) -> dict[str, Expr]:
    observed = {variable.name: variable for variable in model.observed_RVs}
    if len(observed) != len(names):
        raise ValueError(
            f"The models must observe the same data, but one has {names} and another "
            f"{list(observed)}."
        )
    if set(observed) == set(names):
        return {name: observed[name] for name in names}
    return dict(zip(names, observed.values(), strict=True))


def _warn_of_potentials(model: Model, kind: str) -> None:
    if potentials := model.potentials:
        warn(
            f"{kind.capitalize()} predictive draws ignore the Potentials "
            f"{', '.join(repr(x.name) for x in potentials)} where they simulate.",
        )


def _as_requested(result: Predictive, return_inferencedata: bool) -> Any:
    return to_inference_data(result) if return_inferencedata else result
