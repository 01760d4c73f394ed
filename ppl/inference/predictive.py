"""Prior and posterior predictive sampling."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, overload

import numpy as np

from ppl.common.arguments import whole_number
from ppl.common.labels import label_order, mention
from ppl.common.memory import check_result_size
from ppl.common.old_keywords import old_keywords
from ppl.common.seeds import RandomSeed, generator
from ppl.distributions.arguments import one_of
from ppl.graph import Expr, leaves
from ppl.inference.prediction.posterior import Posterior, model_of
from ppl.inference.prediction.potentials import draw_under_potentials
from ppl.model import Model, modelcontext
from ppl.model.coords import Coords
from ppl.model.joint.ancestral import Simulation
from ppl.model.joint.layout import as_list
from ppl.model.missing import MissingValues
from ppl.trace import Predictive, extend, to_inference_data
from ppl.trace.draws import is_numbering
from ppl.trace.extended import Extended
from ppl.trace.grouped import PREDICTORS, Grouped, has_groups


@overload
def sample_prior_predictive(
    samples: int | None = None, model: Model | None = None, var_names: Any = None,
    random_seed: RandomSeed = None, *, draws: int | None = None,
    return_inferencedata: Literal[False] = False, ignore_potentials: Any = None,
) -> Predictive: ...  # fmt: skip
@overload
def sample_prior_predictive(*args: Any, return_inferencedata: bool, **kwargs: Any) -> Any: ...
@old_keywords  # type: ignore[misc]
def sample_prior_predictive(
    samples: int | None = None,
    model: Model | None = None,
    var_names: Any = None,
    random_seed: RandomSeed = None,
    *,
    draws: int | None = None,
    return_inferencedata: bool = False,
    ignore_potentials: Any = None,
) -> Any:
    """Draws of every variable from the prior, as a dict of `(samples, *shape)` arrays.

    `samples` (or `draws`) is 500 by default. Observed variables are simulated. The draws keep to a
    Potential that only rules values out, and leave out one that is a likelihood of data or is named
    in `ignore_potentials`; any other that bears on them is an error.

    The result also has `.prior` and `.prior_predictive`, as an InferenceData does;
    `return_inferencedata` gives a real one.

    >>> pm.sample_prior_predictive(1000, random_seed=1)["y"]
    """
    model = modelcontext(model)
    name, count = one_of(samples=500 if samples is None and draws is None else samples, draws=draws)
    samples = whole_number(name, count, least=1)
    gone = _without_gaps(model)
    everything = [x for x in model.unobserved_RVs + model.observed_RVs if x not in gone]
    targets = named_targets(model, var_names, everything)
    for target, x in targets.items() if gone else ():
        if lacking := [y for y in leaves([x]) if y in gone]:
            raise ValueError(
                f"Cannot draw '{target}': since set_data, '{gone[lacking[0]]}' has no gaps for "
                f"'{lacking[0].name}' to fill. Name the variables to draw in `var_names`."
            )
    values = draw_under_potentials(
        model,
        targets,
        lambda outputs: Simulation(outputs, {}, model.contents().resolver()),
        potentials_to_ignore(model, ignore_potentials),
        generator(random_seed, "prior"),
        None,
        samples,
    )
    observed = {variable.name for variable in model.observed_RVs}
    grouped = {
        "prior": {name: x[None] for name, x in values.items() if name not in observed},
        "prior_predictive": {name: x[None] for name, x in values.items() if name in observed},
    }
    return _as_requested(Predictive(values, grouped, model), return_inferencedata)


@overload
def sample_posterior_predictive(
    trace: Any, samples: int | None = None, model: Model | None = None, var_names: Any = None,
    size: int | None = None, keep_size: bool = False, random_seed: RandomSeed = None,
    progressbar: bool = True, *, return_inferencedata: Literal[False] = False,
    extend_inferencedata: bool = False, predictions: bool = False, keep_observed: Any = None,
    ignore_potentials: Any = None,
) -> Predictive: ...  # fmt: skip
@overload
def sample_posterior_predictive(*args: Any, return_inferencedata: bool, **kwargs: Any) -> Any: ...
@old_keywords  # type: ignore[misc]
def sample_posterior_predictive(
    trace: Any,
    samples: int | None = None,
    model: Model | None = None,
    var_names: Any = None,
    size: int | None = None,
    keep_size: bool = False,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
    *,
    return_inferencedata: bool = False,
    extend_inferencedata: bool = False,
    predictions: bool = False,
    keep_observed: Any = None,
    ignore_potentials: Any = None,
) -> Any:
    """One simulated data set for each posterior draw, as a dict of `(samples, *shape)` arrays.

    `trace` is a trace, an InferenceData, a Dataset or a list of points. `samples` takes its first
    draws, chain after chain, and starts over if there are too few. `size` makes that many data
    sets for each draw, on a second axis; `keep_size` gives `(chains, draws, *shape)`.

    `var_names` default to the observed variables. Free variables keep their values from the trace,
    matched by label. New groups, the latent values of new rows and variables added since the fit
    are drawn given the others. Deterministics follow the present data, so `set_data` first to
    predict at new inputs. Observed variables are simulated even where they serve as predictors, but
    those in `keep_observed` keep their data and their imputed values. Potentials on what is drawn
    count as in `sample_prior_predictive`.

    The result also has `.posterior_predictive` (or with `predictions`, `.predictions`), which
    `extend_inferencedata` adds to `trace`. Drawing is vectorised, so there is no progress to show.

    >>> pm.sample_posterior_predictive(trace, random_seed=1)["y"]
    """
    if isinstance(samples, Model):  # later PyMC has the model second, and then the names
        samples, model, var_names = None, samples, var_names if model is None else model
    model = model_of(trace, model)
    if keep_size and (samples is not None or size is not None):
        raise ValueError("keep_size keeps the chains and draws, so give neither samples nor size.")
    if extend_inferencedata and not has_groups(trace):
        raise TypeError("extend_inferencedata needs a trace or an InferenceData to extend.")
    posterior = Posterior(trace, model)
    count = posterior.size if samples is None else whole_number("samples", samples, least=1)
    repeats = 1 if size is None else whole_number("size", size, least=1)
    as_data = _observed_to_keep(model, keep_observed)
    targets = named_targets(model, var_names, [x for x in model.observed_RVs if x not in as_data])
    ignored = potentials_to_ignore(model, ignore_potentials)
    check_result_size("The draws", count * repeats, {k: x.shape for k, x in targets.items()})
    rows = None if count * repeats == posterior.size == count else np.arange(count).repeat(repeats)
    rng = generator(random_seed, "prediction")
    values = posterior.predict(
        targets, rows, rng, None if keep_observed is None else as_data, ignored
    )
    if size is not None:
        values = {name: x.reshape(count, repeats, *x.shape[1:]) for name, x in values.items()}
    batch = posterior.batch if count == posterior.size else (1, count)
    by_chain = {name: x.reshape(batch + x.shape[1:]) for name, x in values.items()}
    group = "predictions" if predictions else "posterior_predictive"
    result = Predictive(by_chain if keep_size else values, {group: by_chain}, model)
    if predictions and "constant_data" in result.groups():
        result.add_groups({PREDICTORS: result.group("constant_data")})
    if extend_inferencedata:
        extend(trace, result)
        if return_inferencedata:
            return trace
        return Extended(result, trace) if isinstance(trace, Grouped) else result
    return _as_requested(result, return_inferencedata)


@old_keywords
def fast_sample_posterior_predictive(
    trace: Any,
    samples: int | None = None,
    model: Model | None = None,
    var_names: Any = None,
    keep_size: bool = False,
    random_seed: RandomSeed = None,
) -> Predictive:
    """The same as `sample_posterior_predictive`, which is as fast.

    >>> pm.fast_sample_posterior_predictive(trace)["y"]
    """
    return sample_posterior_predictive(
        trace, samples, model, var_names, keep_size=keep_size, random_seed=random_seed
    )


def sample_posterior_predictive_w(
    traces: Sequence[Any] | Mapping[Any, Any],
    samples: int | None = None,
    models: Sequence[Model] | Mapping[Any, Model] | None = None,
    weights: Any = None,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
) -> Predictive:
    """Posterior predictive draws from a weighted average of models of the same data.

    Each of the `samples` (by default, as many as the shortest trace has) picks a model by `weights`
    (by default equal) and then one of its draws. `models` default to those of the traces. The
    observed variables are matched by name, or else in order, and have the first model's names.

    `traces` may be a dict, as for `compare`. Labelled `weights`, such as that table's column, and a
    dict of `models` then go to the traces by name.

    >>> pm.sample_posterior_predictive_w([t1, t2], 1000, [m1, m2], weights=[0.7, 0.3])["y"]
    """
    names = list(traces) if isinstance(traces, Mapping) else None
    traces = list(traces.values() if isinstance(traces, Mapping) else traces)
    weights = _for_each_trace("weights", weights, names, traces)
    models = _for_each_trace("models", models, names, traces)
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
    observed = list(named_targets(models[0], None, models[0].observed_RVs))
    targets = [_matching(model, observed) for model in models]
    _check_same_data(posteriors, targets)
    check_result_size("The draws", samples, {name: x.shape for name, x in targets[0].items()})
    picks = rng.choice(len(traces), size=samples, p=shares / shares.sum())
    parts, coords = [], models[0].coords
    for i, (posterior, own) in enumerate(zip(posteriors, targets, strict=True)):
        rows = rng.integers(posterior.size, size=np.count_nonzero(picks == i))
        part = posterior.predict(own, rows, rng)
        parts.append(
            {k: _in_order(x, own[k], posterior.model.coords, coords) for k, x in part.items()}
        )
    order = np.argsort(np.argsort(picks, kind="stable"))
    values = {}
    for name in observed:
        if len(shapes := {part[name].shape[1:] for part in parts}) > 1:
            raise ValueError(f"'{name}' must have one shape in all models, but has {shapes}.")
        values[name] = np.concatenate([part[name] for part in parts])[order]
    by_chain = {name: x[None] for name, x in values.items()}
    return Predictive(values, {"posterior_predictive": by_chain}, models[0])


def named_targets(model: Model, var_names: Any, default: Sequence[Any]) -> dict[str, Expr]:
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


def _without_gaps(model: Model) -> dict[Expr, str]:
    """The imputed variables whose gaps `set_data` has done away with, and whose gaps those were.

    Either the new data have none, or the observations no longer have the shape that is drawn.
    """
    imputing = [x for x in model.observed_RVs if x.missing is not None]
    resolve, gone = model.contents().resolver(), dict[Expr, str]()
    if imputing:
        Simulation({x.name: x for x in imputing}, {}, resolve)  # binds each to its present shape
    for x in imputing:
        gaps = MissingValues.of(resolve(x.observations))
        if gaps is None or gaps.mask.shape != resolve(x).shape:
            gone |= {y: x.name for y in (x.missing, x.missing.transformed) if y is not None}
    return gone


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


def _for_each_trace(what: str, given: Any, names: list[Any] | None, traces: list[Any]) -> Any:
    """Weights or models in the order of the traces, by their labels if they have some."""
    if hasattr(given, "columns") and "weight" in given.columns:  # the whole table of `compare`
        given = given["weight"]
    if isinstance(given, Mapping):
        labels, values = list(given), list(given.values())
    elif hasattr(given, "iloc"):
        labels, values = list(given.index), list(given)
    else:
        return given
    if names is None:
        candidates: list[list[Any]] = [
            list(range(len(traces))),
            [getattr(trace, "model", None) for trace in traces],
            [getattr(getattr(trace, "model", None), "name", None) for trace in traces],
        ]
        names = next((x for x in candidates if set(x) == set(labels)), None)
    if names is None:
        raise ValueError(
            f"The {what} are labelled {mention(labels)}, and a list of traces has no names to "
            "match them to. Pass the traces as a dict, as to pm.compare."
        )
    order = label_order(f"`{what}`", labels, names, "`traces`")
    return values if order is None else [values[i] for i in order]


def _in_order(values: np.ndarray, variable: Any, own: Coords, coords: Coords) -> np.ndarray:
    """A variable's values, after one leading axis, with its labels in the order of `coords`."""
    for axis, dim in enumerate(variable.dims or (), start=1):
        if dim not in coords or is_numbering(own[dim]) or is_numbering(coords[dim]):
            continue
        order = label_order(f"'{variable.name}'", own[dim], coords[dim], "the first model's")
        values = values if order is None else np.take(values, order, axis)
    return values


def _check_same_data(posteriors: list[Posterior], targets: list[dict[str, Expr]]) -> None:
    """Models of `y` and of `log(y)` predict different things, whatever they are called."""
    for name in targets[0]:
        found, coords = [], None
        for posterior, own in zip(posteriors, targets, strict=True):
            data, labels = posterior.observations(own[name].name)  # type: ignore[attr-defined]
            if data is not None:
                coords = coords or labels
                found.append(_in_order(data[None], own[name], labels, coords).ravel())
        for data in found[1:]:
            if data.shape != found[0].shape or not np.allclose(data, found[0], 1e-6, 0, True):
                raise ValueError(
                    f"The models were fitted to different values of '{name}', so their predictions "
                    "cannot be averaged. They must observe the same data, on the same scale."
                )


def potentials_to_ignore(model: Model, names: Any) -> list[Expr]:
    potentials: dict[str, Expr] = {x.name: x for x in model.potentials}
    chosen = [getattr(x, "name", x) for x in ([] if names is None else as_list(names))]
    for name in chosen:
        if name not in potentials:
            raise ValueError(f"ignore_potentials takes some of {list(potentials)}, not {name!r}.")
    return [potentials[name] for name in chosen]


def _as_requested(result: Predictive, return_inferencedata: bool) -> Any:
    return to_inference_data(result) if return_inferencedata else result
