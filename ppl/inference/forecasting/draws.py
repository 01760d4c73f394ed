"""The streams of random variables: each further row is drawn, given those before it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import softmax

from ppl.common.errors import naming
from ppl.distributions.families import forward_algorithm
from ppl.distributions.families.autoregressive import GARCH11
from ppl.distributions.families.categorical import draw_labels
from ppl.distributions.families.hidden_markov import HiddenMarkov
from ppl.distributions.families.normal import Normal
from ppl.distributions.families.series import TimeSeries
from ppl.distributions.transforms import Transform
from ppl.graph import Expr, Placeholder, constant_value, evaluate_batch, ops, stabilise
from ppl.graph.folds import recording_folds
from ppl.inference.forecasting.axes import (
    Source,
    declared_axes,
    for_one_time,
    parameter_sources,
    value_ndim,
    with_length,
)
from ppl.inference.forecasting.history import History, Variable
from ppl.inference.forecasting.streams import Refused, Run, Stream
from ppl.trace import MissingError


def variable_stream(variable: Variable, axis: int, steps: int, history: History) -> Stream:
    at, distribution = Source(variable, axis), variable.distribution
    name, family = variable.name, type(distribution).__name__
    parameters = parameter_sources(variable, axis)
    is_series = isinstance(distribution, TimeSeries)
    transform = vars(distribution).get("_transform")
    is_tied = isinstance(transform, Transform) and (
        is_series or transform.event_ndim >= variable.ndim - axis
    )
    if parameters is None:
        return Refused(at, f"the {family} '{name}' is drawn as a whole along time")
    if is_tied:
        return Refused(at, f"the transform of '{name}' restricts it as a whole along time")
    if variable.is_observed and variable.observations is None:
        return Refused(at, f"'{name}' observes several arrays")
    if type(distribution) is HiddenMarkov:
        return Regimes(at, distribution, parameters)
    if type(distribution) is GARCH11:
        with recording_folds():
            (scale,) = stabilise([distribution.get_volatility(variable)])
        return Drawn(at, Normal.dist(0.0, scale), [Source(scale, 0)], steps)
    stream = Drawn(at, distribution, parameters, steps)
    is_declared = set(distribution.inputs) <= set(declared_axes(distribution, stream.after))
    if (is_series or not is_declared or not distribution.domains) and not stream.replays(history):
        return Refused(
            at,
            f"the {family} '{name}' depends on more than its last values and the present row of "
            "its parameters. Pass it anything else that varies in time as a parameter",
        )
    return stream


class Drawn(Stream):
    """Draws of the distribution for one time. A series starts again from its last values."""

    def __init__(self, at: Source, distribution: Any, parameters: list[Source], steps: int) -> None:
        super().__init__(at)
        self._distribution, self._parameters = distribution, parameters
        self.after = at.node.ndim - value_ndim(distribution) - 1 - at.axis
        self._order = distribution.order if isinstance(distribution, TimeSeries) else 0
        self._lags = [at._replace(lag=lag) for lag in range(self._order, 0, -1)]
        self._count = 1 if parameters else steps  # how many rows it draws at once
        self.sources = [*parameters, *self._lags]
        varying = {source.node for source in parameters}
        unknown = [x for x in distribution.inputs if constant_value(x) is None]
        self.held = self._fixed = [x for x in unknown if x not in varying]
        self._built: tuple[Any, list[Placeholder]] | None = None

    def _shortened(self, inputs: Mapping[Expr, Expr], count: int) -> Any:
        """The distribution with other inputs, for its first values and `count` times."""
        shape = self._distribution.shape
        axis = len(shape) - self.at.node.ndim + self.at.axis
        short = for_one_time(self._distribution, self.after).substitute(inputs)
        return short.with_shape(with_length(shape, axis, self._order + count))

    def replays(self, history: History) -> bool:
        """Whether the shortened distribution gives the last fitted time the density that it had."""
        at, whole = self.at, self._distribution
        if at.length <= self._order:
            return True

        def last(x: Expr, axis: int, count: int = 1) -> Expr:
            return ops.slice_axis(x, axis, -count, None)

        method = "pointwise_logp" if isinstance(whole, TimeSeries) else "logp"
        try:
            short = self._shortened({x.node: last(x.node, x.axis) for x in self._parameters}, 1)
            before = getattr(whole, method)(at.node)
            now = getattr(short, method)(last(at.node, at.axis, self._order + 1))
            if before.shape[at.axis] != at.length or now.shape[at.axis] != self._order + 1:
                return False
            terms = history.resolved([last(before, at.axis), last(now, at.axis)])
            values = history.evaluate(terms, min(3, history.batch[0] * history.batch[1]))
            return np.allclose(values[terms[0]], values[terms[1]], 1e-7, 1e-9, equal_nan=True)
        except MissingError:
            raise
        except (ValueError, IndexError, TypeError):
            return False

    def _given(self, k: int, run: Run) -> tuple[Any, dict[Expr, np.ndarray]]:
        """The distribution of row `k` and the values of its leaves."""
        arrays = [*(run.row(x, k) for x in self._parameters), *(run.held[x] for x in self._fixed)]
        if self._order:
            arrays.append(np.concatenate([run.row(x, k) for x in self._lags], axis=1))
        types = [x.dtype for x in arrays]
        if self._built is None or types != [x.dtype for x in self._built[1]]:
            leaves = [Placeholder(f"input {i}", x.shape[1:], x.dtype) for i, x in enumerate(arrays)]
            inputs = [*(x.node for x in self._parameters), *self._fixed]
            step = self._shortened(dict(zip(inputs, leaves, strict=False)), self._count)
            if self._order:
                step.origin = leaves[-1]
            self._built = step, leaves
        return self._built[0], dict(zip(self._built[1], arrays, strict=True))

    def rows_from(self, k: int, run: Run) -> list[np.ndarray]:
        at, length = self.at, self._order + self._count
        with naming(self.owner):
            step, values = self._given(k, run)
            drawn = step.draw_batch(run.rng, run.draws, values)
        drawn = drawn.reshape(run.draws, *with_length(at.node.shape, at.axis, length))
        return np.split(drawn, length, axis=1 + at.axis)[self._order :]


class Regimes(Drawn):
    """A hidden Markov model. Its last state is drawn given the whole series, and then moves on."""

    def __init__(self, at: Source, distribution: HiddenMarkov, parameters: list[Source]) -> None:
        super().__init__(at, distribution, parameters, steps=1)
        joint = forward_algorithm._log_joint(distribution._evidence(at.node), distribution._moves())
        (self._filtered,) = stabilise([joint[-1:]])
        self.held = [*self.held, self._filtered]

    def rows_from(self, k: int, run: Run) -> list[np.ndarray]:
        shape = (run.draws, *self._filtered.shape)  # states are last
        if not k:
            chances = softmax(run.held[self._filtered], axis=-1)
            if np.isnan(chances).any():
                raise ValueError(
                    f"In some draws, the fitted values of '{self.owner}' are impossible."
                )
            run.states[self.at.key] = draw_labels(run.rng, shape[:-1], chances)
        with naming(self.owner):
            step, values = self._given(k, run)
            P, *valid = evaluate_batch([step.P, *step.conditions().values()], values, run.draws)
            for message, holds in zip(step.conditions(), valid, strict=True):
                if not holds.all():
                    raise ValueError(f"{message}, but is not so in every draw")
            P = np.broadcast_to(ops.pad_dims(P, len(shape)), (*shape, shape[-1]))
            moves = np.take_along_axis(P, run.states[self.at.key][..., None, None], axis=-2)
            states = run.states[self.at.key] = draw_labels(run.rng, shape[:-1], moves[..., 0, :])
            return [step._any_state.draw_given(states, run.rng, values, step.shape)]
