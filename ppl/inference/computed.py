"""Log-likelihoods, log-priors and deterministics of finished draws, on a model's present data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppl.common.memory import check_result_size
from ppl.common.seeds import RandomSeed, generator
from ppl.graph import Alias, Expr, leaves, stabilise
from ppl.inference.prediction.posterior import Posterior, model_of
from ppl.model import FreeVariable, Joint, Model, ObservedVariable
from ppl.model.joint.batches import evaluate_draws
from ppl.model.variables import DeterministicVariable, ancestry
from ppl.trace import Draws, Predictive, Trace, groups, select
from ppl.trace.datasets import to_dataset
from ppl.trace.draws import SAMPLE_DIMS
from ppl.trace.export import extend
from ppl.trace.grouped import Group, Grouped, has_groups, read_group
from ppl.trace.selection import choose_names


def compute_log_likelihood(
    idata: Any,
    *,
    var_names: Any = None,
    extend_inferencedata: bool = True,
    model: Model | None = None,
    sample_dims: Sequence[str] = SAMPLE_DIMS,
    progressbar: bool = True,
    random_seed: RandomSeed = None,
) -> Any:
    """The log-density of each of the model's present observations, in each draw.

    After `set_data` that scores new rows. Effects are matched by label, and those of new groups
    are drawn, as in `sample_posterior_predictive`. The result becomes the `log_likelihood` group
    of `idata`, which is returned; with `extend_inferencedata=False` it is returned as a Dataset.
    The work is vectorised, so there is no progress to show.

    >>> pm.set_data({"x": x_test, "y_data": y_test})
    >>> pm.compute_log_likelihood(trace, extend_inferencedata=False)["y"]
    """
    model = _checked(idata, model, sample_dims, extend_inferencedata)
    model.joint()  # which checks that the data fit together
    snapshot = model.snapshot()
    if not snapshot.observed_names:
        raise ValueError("The model has no observed variable, so it has no log-likelihood.")
    names = choose_names(snapshot.observed_names, var_names, None, True)
    needed = [x for x in ancestry([model[name] for name in names]) if isinstance(x, FreeVariable)]
    needed += [x.missing for x in model.observed_RVs if x.missing is not None]
    batch, draws = _values(idata, model, {x.name: x for x in needed}, random_seed)
    terms = snapshot.log_likelihood(draws or {"": np.empty(batch)}, names)
    dims = snapshot.log_likelihood_dims
    group = {k: Draws(k, x, dims.get(k), snapshot.coords) for k, x in terms.items()}
    return _delivered(idata, "log_likelihood", group, extend_inferencedata)


def compute_log_prior(
    idata: Any,
    *,
    var_names: Any = None,
    extend_inferencedata: bool = True,
    model: Model | None = None,
    sample_dims: Sequence[str] = SAMPLE_DIMS,
    progressbar: bool = True,
    random_seed: RandomSeed = None,
) -> Any:
    """Each free variable's log-density in each draw, on its natural scale, as `log_prior`.

    The arguments are those of `compute_log_likelihood`. Potentials are not included.

    >>> pm.compute_log_prior(trace).log_prior["sigma"]
    """
    model = _checked(idata, model, sample_dims, extend_inferencedata)
    joint = Joint(model.contents(), untransformed={x.name for x in model.variables})
    priors = {term.name: term.logp for term in joint.terms if term.kind == "prior"}
    names = choose_names(list(priors), var_names, None, True)
    logps = dict(zip(names, stabilise([priors[name] for name in names]), strict=True))
    needed = leaves(logps.values())
    batch, draws = _values(idata, model, {x.name: model.root[x.name] for x in needed}, random_seed)
    found = evaluate_draws(logps, {x: draws[x.name] for x in needed}, batch)
    group = {
        name: Draws(name, np.where(np.isnan(x), -np.inf, x), model[name].dims, model.coords)
        for name, x in found.items()
    }
    return _delivered(idata, "log_prior", group, extend_inferencedata)


def compute_deterministics(
    dataset: Any,
    *,
    group: str | None = None,
    var_names: Any = None,
    model: Model | None = None,
    sample_dims: Sequence[str] = SAMPLE_DIMS,
    merge_dataset: bool = False,
    extend_dataset: bool = False,
    progressbar: bool = True,
    random_seed: RandomSeed = None,
) -> Any:
    """The model's Deterministics for each draw, as a Dataset, with its present data.

    `dataset` is a trace, an InferenceData or a Dataset, and `group` is by default the posterior,
    or else the prior. `merge_dataset` includes its own variables in the result. `extend_dataset`
    adds the Deterministics to it in place, and returns it.

    >>> pm.Deterministic("odds", p / (1 - p))
    >>> pm.compute_deterministics(trace, extend_dataset=True)["odds"]
    """
    model = _checked(dataset, model, sample_dims, False)
    if merge_dataset and extend_dataset:
        raise ValueError("Give one of merge_dataset and extend_dataset, not both.")
    if group is not None and not has_groups(dataset):
        raise ValueError(f"group={group!r} needs a trace or an InferenceData to take it from.")
    known = {x.name: x for x in model.deterministics if isinstance(x, DeterministicVariable)}
    if not known:
        raise ValueError("The model has no Deterministic to compute.")
    targets = {name: known[name] for name in choose_names(list(known), var_names, None, True)}
    source = dataset if group in (None, "posterior") else _as_posterior(dataset, str(group))
    values = _values(source, model, targets, random_seed)[1]
    found = {k: Draws(k, x, known[k].dims, model.coords) for k, x in values.items()}
    if not extend_dataset:
        return _dataset((select(source) if merge_dataset else {}) | found, source)
    name = group or ("posterior" if "posterior" in groups(dataset) else "prior")
    if isinstance(dataset, Grouped):
        own = select(dataset, group=name, include_transformed=name != "posterior")
        dataset.add_groups({name: own | found})
        return dataset
    target = dataset[name] if has_groups(dataset) else dataset
    if not hasattr(target, "data_vars"):
        raise TypeError(f"extend_dataset cannot add to a {type(dataset).__name__}.")
    for key, array in _dataset(found, source).data_vars.items():
        target[key] = array
    return dataset


def _checked(data: Any, model: Model | None, sample_dims: Sequence[str], extends: bool) -> Model:
    if tuple(sample_dims) != SAMPLE_DIMS:
        raise ValueError(
            f"sample_dims must be {SAMPLE_DIMS}, not {sample_dims!r}. A stacked 'sample' "
            "dimension, or a list of points, is read as one chain without it."
        )
    if extends and not has_groups(data):
        raise TypeError(
            f"A {type(data).__name__} has no groups to extend: pass extend_inferencedata=False."
        )
    return model_of(data, model)


def _as_posterior(data: Any, group: str) -> Grouped:
    source = Predictive({}, {})
    source.origin = getattr(data, "origin", source.origin)
    source.add_groups({"posterior": read_group(data, group)})
    return source


def _values(
    data: Any, model: Model, targets: Mapping[str, Expr], random_seed: Any
) -> tuple[tuple[int, int], dict[str, np.ndarray]]:
    """The chains and draws, and the targets in each. Observed variables keep their data."""
    posterior = Posterior(data, model)
    check_result_size("The values", posterior.size, {k: x.shape for k, x in targets.items()})
    # A variable that is asked for by name would be drawn afresh where its draws do not hold.
    hidden = {name: Alias(name, x) for name, x in targets.items()}
    direct = [x for x in targets.values() if getattr(x, "imputes", None) is None]
    observed = {x for x in ancestry(direct) if isinstance(x, ObservedVariable)}
    rng = generator(0 if random_seed is None else random_seed, "prediction")
    found = posterior.predict(hidden, None, rng, observed) if hidden else {}
    chains, draws = posterior.batch
    return (chains, draws), {k: x.reshape(chains, draws, *x.shape[1:]) for k, x in found.items()}


def _dataset(group: Group, source: Any) -> Any:
    """With the chain and draw labels of the draws that it was computed from."""
    found = to_dataset(group, source.chains if isinstance(source, Trace) else None)
    if has_groups(source) and not isinstance(source, Grouped):
        source = source["posterior" if "posterior" in groups(source) else "prior"]
    labels = {} if isinstance(source, Grouped) else getattr(source, "indexes", {})
    return found.assign_coords({dim: labels[dim] for dim in SAMPLE_DIMS if dim in labels})


def _delivered(idata: Any, name: str, group: Group, extends: bool) -> Any:
    if not extends:
        return _dataset(group, idata)
    result = Predictive({}, {})
    result.add_groups({name: group})
    if not isinstance(idata, Grouped):
        result._datasets[name] = _dataset(group, idata)
    extend(idata, result)
    return idata
