"""Hidden Markov models (regime switching), with the states marginalised out."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl import math as pmath
from ppl.distributions.arguments import Component
from ppl.distributions.constraints import Constraint, Vector, checked, every, real, simplex
from ppl.distributions.drawing import Array, Values
from ppl.distributions.families import forward_algorithm
from ppl.distributions.families.components import as_component, conditions_of, joint_shape
from ppl.distributions.families.mixture import Mixture
from ppl.distributions.families.series import TimeSeries
from ppl.graph import Expr, Placeholder, Shape, as_expr, constant_value, evaluate_batch, ops
from ppl.graph.lengths import derive
from ppl.math.shapes import at_least


class HiddenMarkov(TimeSeries):
    """At each time, a value from the distribution of a hidden state, which is a Markov chain.

    `P[i, j]` is the probability of a move from state `i` to state `j`. `emission` is a
    `.dist(...)` whose last axis is over the states (for a multivariate one, the last before those
    of a value), or a list with one for each state. `initial` has the probabilities of the first
    state: equal by default, or "stationary" for those of the chain's long run.

    Time is the first axis, and each further one that `emission` does not tie has its own chain.
    `P` and `emission` may have an axis of time too; `P[t]` is the move into `t`. The states are
    summed out, so NUTS can sample the model; `pm.sample_states` draws them afterwards.

        P = pm.Dirichlet("P", a=[[9, 1], [1, 9]])
        pm.HiddenMarkov("returns", P, pm.Normal.dist(0, volatilities), observed=returns)
    """

    domains = {"P": Vector(simplex), "initial": simplex}
    order = 0
    emission: Any

    @staticmethod
    def parametrise(P: Any, emission: Component, initial: Any = None) -> dict[str, Any]:
        P = pmath.floatX(checked("P", P, real))
        if P.ndim < 2 or P.shape[-1] != P.shape[-2]:
            raise ValueError(f"P must be a square matrix, but has shape {P.shape}")
        if (known := constant_value(P)) is not None and not simplex.holds(P).eval().all():
            row = known[~simplex.holds(P).eval()][0]
            raise ValueError(f"each row of P must be {simplex}, but one is {row}")
        count = P.shape[-1]
        emission = _read_emission(emission, count)
        any_state = _mixture(emission, count)
        return {
            "P": P,
            "initial": _read_initial(initial, P),
            "emission": emission,
            "step_ndim": any_state.event_ndim,
            "discrete": any_state.discrete,
            "has_point_masses": any_state.has_point_masses,
        }

    @property
    def _any_state(self) -> Mixture:
        """The distribution of one value, if all states were equally likely."""
        return _mixture(self.emission, self.params["P"].shape[-1])

    @property
    def support(self) -> Constraint:
        return self._any_state.support

    def step_shape(self) -> Shape:
        return self._any_state.event_shape()

    def _batch_shape(self) -> Shape:
        P, initial, values = self.params["P"], self.params["initial"], self._any_state.shape
        emission = values[: len(values) - self.step_ndim]
        return joint_shape(P=P.shape[:-2], initial=initial.shape[:-1], emission=emission)

    def _check_shape(self) -> None:
        super()._check_shape()
        initial = self.params["initial"]
        if self.given_shape and self._varies_in_time("initial", initial, self.event_ndim):
            raise ValueError(f"initial cannot vary in time, but it has shape {initial.shape}")

    def conditions(self) -> dict[str, Expr]:
        conditions = super().conditions()
        parts = self.emission if isinstance(self.emission, list) else [self.emission]
        for k, part in enumerate(parts):
            name = f"emission {k}" if len(parts) > 1 else "emission"
            conditions |= conditions_of(name, part)
        return {message: every(holds, holds.ndim) for message, holds in conditions.items()}

    def _moves(self) -> Expr:
        """The transition matrix `P`, with a first axis of time steps or of length one."""
        P = at_least(self.params["P"], self.event_ndim - self.step_ndim + 2)
        return P[derive(min, P.shape[0] - 1, 1) :]

    def _evidence(self, x: Expr) -> Expr:
        """The emission log-densities, as the forward algorithm takes them."""
        densities = self._any_state.component_logps(x)
        if isinstance(densities, list):
            densities = pmath.stack(pmath.broadcast_arrays(*densities), axis=-1)
        initial = at_least(self.params["initial"], self.event_ndim - self.step_ndim + 1)[0]
        densities = pmath.moveaxis(densities, x.ndim - self.event_ndim, 0)
        return ops.concatenate(densities[:1] + ops.log(initial), densities[1:], axis=0)

    def log_forecasts(self, x: Expr, **params: Expr) -> Expr:
        terms = forward_algorithm.log_forecasts(self._evidence(x), self._moves())
        return pmath.moveaxis(terms, 0, x.ndim - self.event_ndim)

    def gumbel_noise(self) -> Placeholder:
        """A leaf for the standard Gumbel draws that make one path."""
        times = self.shape[: self.event_ndim - self.step_ndim]
        return Placeholder("noise", (*map(int, times), self.params["P"].shape[-1]))

    def states_given(self, value: Any, gumbel: Expr) -> Expr:
        """A draw of the states given the series `value`, as a function of `gumbel_noise()`."""
        evidence = self._evidence(as_expr(value))
        return forward_algorithm.posterior_states(evidence, self._moves(), gumbel)

    def start(self, **params: Expr) -> Expr:
        return self._any_state.initial_value()

    def simulate(self, rng: np.random.Generator, draws: int, values: Values) -> Array:
        noise = self.gumbel_noise()
        path = forward_algorithm.prior_states(ops.log(self.params["initial"]), self._moves(), noise)
        given = {**values, noise: rng.gumbel(size=(draws, *noise.shape))}
        (states,) = evaluate_batch([path], given, draws)
        return self._any_state.draw_given(states.astype(np.int64), rng, values, self.shape)


def _mixture(emission: Component, count: int) -> Any:
    return Mixture.dist(np.full(count, 1 / count), emission)


def _read_emission(emission: Component, count: int) -> Any:
    given = emission if isinstance(emission, list | tuple) else [emission]
    parts = [as_component("emission", part) for part in given]
    if isinstance(emission, list | tuple):
        if len(parts) != count:
            raise ValueError(f"P has {count} states, but emission lists {len(parts)}")
        return parts
    if emission.shape[: len(emission.shape) - emission.event_ndim][-1:] != (count,):
        raise ValueError(
            f"P has {count} states, so emission needs a last axis of that length"
            f"{' before those of a value' if emission.event_ndim else ''}, "
            f"but it has shape {emission.shape}"
        )
    return parts[0]


def _read_initial(initial: Any, P: Expr) -> Expr:
    count = P.shape[-1]
    if initial is None:
        return as_expr(np.full(count, 1 / count))
    if isinstance(initial, str):
        if initial != "stationary":
            raise ValueError(f"initial must be probabilities or 'stationary', not {initial!r}")
        return _stationary(P)
    initial = checked("initial", initial, simplex)
    if initial.shape[-1] != count:
        raise ValueError(f"P has {count} states, but initial has shape {initial.shape}")
    return initial


def _stationary(P: Expr) -> Expr:
    """The stationary distribution: `p @ P == p` and `sum(p) == 1`, so `p @ (I - P + 1) == 1`."""
    if P.ndim > 2:
        raise ValueError(f"initial='stationary' needs a single matrix P, not shape {P.shape}")
    system = (1.0 - P + np.eye(len(P))).T
    if (known := constant_value(system)) is not None and np.linalg.matrix_rank(known) < len(P):
        raise ValueError("P has more than one stationary distribution, so give initial")
    return ops.maximum(pmath.solve(system, np.ones(len(P))), 0.0)
