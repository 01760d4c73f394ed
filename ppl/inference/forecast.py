"""Forecasts: every series of a model goes on from where each posterior draw ended."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ppl.common.arguments import whole_number
from ppl.common.memory import check_result_size
from ppl.common.progress import DELAY, Progress
from ppl.common.seeds import RandomSeed, generator
from ppl.graph import leaves
from ppl.inference.forecasting.axes import Source, with_length
from ppl.inference.forecasting.future import Future
from ppl.inference.forecasting.history import Data, History, Variable
from ppl.inference.forecasting.plan import Plan
from ppl.inference.forecasting.timeline import Timeline
from ppl.inference.prediction.checks import prediction_checks, refuse_failed
from ppl.inference.prediction.posterior import Posterior, model_of
from ppl.inference.predictive import named_targets, potentials_to_ignore
from ppl.model import Model
from ppl.trace import Draws, Predictive


def forecast(
    trace: Any,
    steps: int,
    data: Any = None,
    *,
    model: Model | None = None,
    var_names: Any = None,
    samples: int | None = None,
    coords: Mapping[str, Any] | None = None,
    dim: str | None = None,
    ignore_potentials: Any = None,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
) -> Predictive:
    """The next `steps` times for each posterior draw, as a dict of `(draws, steps, ...)` arrays.

    Every series goes on from its fitted end: walks, AR, GARCH, hidden Markov models, diffusions,
    scans and cumulative sums, and whatever depends on them. Lagged observations are fed back.
    `data` has the future rows of predictors, as a dict or a table. What cannot go on is an error.

    `var_names` default to all variables and Deterministics that run along time. `samples` takes the
    first draws, and starts over if there are too few. `coords` gives the future dates in place of
    the calendar's, and `dim` names the dimension of time if several could be.

    The result has those dates in `.coords`, and an xarray view in `.predictions`.

    >>> paths = pm.forecast(trace, 10, random_seed=1)["returns"]
    >>> value_at_risk = -np.quantile(paths.sum(axis=1), 0.01)
    """
    model, steps = model_of(trace, model), whole_number("steps", steps, least=1)
    history = History(trace, model)
    fitted = history.batch[0] * history.batch[1]
    draws = fitted if samples is None else whole_number("samples", samples, least=1)
    timeline = Timeline(history, dim)
    targets = _along_time(history, timeline, model, var_names)
    shapes = {name: with_length(x.node.shape, x.axis, steps) for name, x in targets.items()}
    check_result_size("The forecast", draws, shapes)
    future = Future(history, timeline, steps, data, coords)
    plan = Plan(history, timeline, future, targets, potentials_to_ignore(model, ignore_potentials))
    _check_predictors(trace, model, targets, future)
    labels = {name: future.labels(name, x.axis) for name, x in targets.items()}

    progress, began = Progress(draws), time.monotonic()

    def report(done: float) -> None:
        if progressbar and time.monotonic() - began > DELAY:
            progress.update(int(done), "forecasting", last=done == draws)

    values = plan.run(generator(random_seed, "forecast"), draws, report)
    return _labelled(
        values, history.batch if draws == fitted else (1, draws), history, targets, labels
    )


def _along_time(
    history: History, timeline: Timeline, model: Model, var_names: Any
) -> dict[str, Source]:
    nodes = history.nodes
    if var_names is None:
        own = {name: x for name, x in nodes.items() if name in model.named_vars}
        names = [
            name
            for name, x in own.items()
            if timeline.time_axes(x) and not (isinstance(x, Data) and x.name == name)
        ]
        if not names:
            raise ValueError(
                "There is nothing to forecast: the model has no series, and no observed variable "
                "with rows."
            )
    else:
        names = list(named_targets(model, var_names, []))
    for name in names:
        if name not in nodes or not timeline.time_axes(nodes[name]):
            raise ValueError(f"'{name}' does not run along time, so it has no forecast.")
    return {name: Source(nodes[name], timeline.time_axes(nodes[name])[0]) for name in names}


def _check_predictors(trace: Any, model: Model, names: Iterable[str], future: Future) -> None:
    """Run the checks that the model has for predictions, such as an HSGP's, on the future rows."""
    if checks := prediction_checks(model.root[name] for name in names):
        posterior, contents, rows = Posterior(trace, model), model.contents(), future.predictors()
        checks = [x for x in checks if not rows.keys().isdisjoint(leaves(x.inputs[1:]))]
        later = dataclasses.replace(contents, data=contents.data | rows)
        refuse_failed(checks, later, posterior.draws, posterior.size, rows)


def _labelled(
    values: dict[str, np.ndarray],
    batch: tuple[int, ...],
    history: History,
    targets: Mapping[str, Source],
    labels: Mapping[str, tuple[str, Any, Any]],
) -> Predictive:
    """The paths under their future labels, and the observations under their fitted ones."""
    paths, observed = {}, {}
    for name, array in values.items():
        (node, axis, _), (dim, past, later) = targets[name], labels[name]
        dims, coords = history.labelled(name)
        dims[axis] = dim
        others = [x for i, x in enumerate(dims) if i != axis]
        by_chain = array.reshape(*batch, *array.shape[1:])
        paths[name] = Draws(name, by_chain, [dim, *others], coords | {dim: later})
        data = history.observed(node) if isinstance(node, Variable) and node.name == name else None
        if data is not None:
            observed[name] = Draws(name, data[None, None], dims, coords | {dim: past})
    result = Predictive(values, {})
    result.add_groups({"predictions": paths} | ({"observed_data": observed} if observed else {}))
    return result
