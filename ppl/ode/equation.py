"""`DifferentialEquation`: a system, and its solution as an expression."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal, overload

import numpy as np

from ppl.common.arguments import between, whole_number
from ppl.common.arrays import read_array
from ppl.graph import FLOAT, Expr, Placeholder, constant_value, freeze, ops
from ppl.graph.expr import TensorLike
from ppl.graph.op import holds_nodes
from ppl.graph.tally import Tally
from ppl.math.axes import first_integers
from ppl.ode import schedule
from ppl.ode.ops import sensitivities, solve
from ppl.ode.schedule import Doses, check_schedule, common_shape, flattened, order_of, read
from ppl.ode.solver import OWN, Directions
from ppl.ode.state import FINEST_RTOL, METHODS
from ppl.ode.system import Arguments, Settings, enclose, one_for_each_state

MOST_IMPLICIT = 1000  # states: the implicit method factorises a dense matrix


class DifferentialEquation:
    """The equation `dy/dt = func(y, t, theta)`. Calling it gives the states at `times`.

    Parameters
    ----------
    func : returns the rate of each state, as a list or a vector. It is called once, on symbols,
        and may use `pm.math`, data and variables of the model.
    times : in any order, and none before `t0`; a `pm.Data` can take new ones. A matrix has a row
        for each subject.
    n_states, n_theta : the lengths of `y` and `theta`.
    t0 : the time at which the states are `y0`.
    subject : for a vector of times, the number of the subject that each belongs to.
    doses : a `Doses`, for jumps of the states.
    rtol, atol : each step's error in a state is within `atol + rtol * abs(state)`. `atol` may be a
        vector. By default it is 1e-12, times the largest state if that is under 1.
    method : "auto" changes between the explicit "rk45" and the implicit "radau" as it goes.
    gradient : "auto" takes the cheaper of "forward" sensitivities and the "adjoint".
    max_steps : for one subject. A solve that needs more fails, and its proposal is rejected.

    >>> decay = pm.ode.DifferentialEquation(
    ...     lambda y, t, theta: -theta[0] * y[0], [1, 2, 3], n_states=1, n_theta=1
    ... )
    >>> pm.Normal("y", decay(y0=[10], theta=[rate])[:, 0], 0.5, observed=[6.3, 3.5, 2.4])
    """

    def __init__(
        self,
        func: Callable[..., Any],
        times: TensorLike,
        *,
        n_states: int,
        n_theta: int,
        t0: TensorLike = 0,
        subject: TensorLike | None = None,
        doses: Doses | None = None,
        rtol: float = 1e-6,
        atol: float | Sequence[float] | np.ndarray | None = None,
        method: str = "auto",
        gradient: str = "auto",
        max_steps: int = 100_000,
    ) -> None:
        if not callable(func):
            raise TypeError(f"func must be a function of (y, t, theta), not {func!r}.")
        if doses is not None and not isinstance(doses, Doses):
            raise TypeError(f"doses must be a pm.ode.Doses, not {type(doses).__name__}.")
        self.func, self.times, self.t0 = func, times, t0
        self.n_states = whole_number("n_states", n_states, least=1)
        self.n_theta = whole_number("n_theta", n_theta)
        settings = _settings(self.n_states, rtol, atol, method, gradient, max_steps)
        self._t0, self._doses = read("t0", t0).astype(FLOAT), doses or Doses([], [])
        given = {"times": times} | ({} if subject is None else {"subject": subject})
        self._rows = schedule.read_columns(given)
        self._check_rows()

        at = Arguments.of(self.n_states, self.n_theta, Placeholder)
        rates, jump = self._traced("func", func, at[:3]), self._doses.jump
        if jump is None:
            jumped = at.y + ops.where(
                ops.equal(at.target, np.arange(self.n_states)), at.amount, 0.0
            )
        else:
            jumped = self._traced("jump", jump, at[:4])
        self._system, self._shared = enclose(at, rates, jumped, settings)
        self._tally = _tally(getattr(func, "__name__", "<lambda>"), settings.max_steps)

    def _check_rows(self) -> None:
        times, *subject = self._rows
        if not times.ndim or self._t0.ndim > 1:
            raise ValueError("times must be a vector or a matrix, and t0 a number or a vector.")
        if subject and (times.ndim != 1 or subject[0].shape != times.shape):
            raise ValueError(
                f"With `subject`, times must be a vector of the same length, but their shapes are "
                f"{subject[0].shape} and {times.shape}."
            )
        if not self._t0.ndim:
            known_times, t0 = map(constant_value, freeze([times, self._t0]))
            check_schedule(known_times, t0=t0)

    def _traced(self, what: str, function: Callable[..., Any], at: Sequence[Expr]) -> Expr:
        try:
            result = function(*at)
        except IndexError as error:
            error.add_note(f"In {what}, n_states is {self.n_states} and n_theta is {self.n_theta}.")
            raise
        return one_for_each_state(what, result, self.n_states)

    @overload
    def __call__(
        self, y0: TensorLike, theta: TensorLike = (), return_sens: Literal[False] = False
    ) -> Expr: ...
    @overload
    def __call__(self, y0: TensorLike, theta: TensorLike = (), *, return_sens: bool) -> Any: ...
    def __call__(self, y0: TensorLike, theta: TensorLike = (), return_sens: bool = False) -> Any:
        """The states, of shape `(len(times), n_states)`.

        For many subjects, `y0` and `theta` are matrices with a row for each, or lists in which an
        entry may be a vector over subjects. The result then has the subjects as its first axis,
        unless `subject` was given.

        With `return_sens`, also their derivatives in `y0` and then `theta`, along a last axis.
        """
        own, is_many = self._own(y0, theta)
        count, (times, *subject) = own.shape[0], self._rows
        if subject:
            shape = common_shape({"times": times.shape, "subject": subject[0].shape}, "length")
        elif is_many:
            shape, subject = (count, times.shape[-1]), [first_integers(count)[:, None]]
        elif self._doses.names_subjects:
            raise ValueError(
                "The doses name subjects, so give `subject` for the times too, or a y0 or theta "
                "for each subject."
            )
        else:
            shape, subject = times.shape, [ops.zeros(())]
        times, subjects = flattened(times, shape), flattened(subject[0], shape)
        order = order_of(times, subjects)
        dose_times, amounts, dose_states, dose_subjects = self._doses.sorted(count)
        inputs = [
            *(ops.take(times, order), dose_times, amounts, flattened(self._t0, (count,))),
            *(ops.take(subjects, order), dose_subjects, dose_states, own, *self._shared),
        ]
        n = self.n_states
        check_schedule(*map(constant_value, freeze(inputs[:OWN])), n_subjects=count, n_states=n)

        def as_given(rows: Expr) -> Expr:
            places = ops.argsort(order)
            known = constant_value(places)
            if known is None or (np.diff(known) < 0).any():
                rows = ops.take(rows, places)
            return rows if len(shape) == 1 else ops.reshape(rows, shape=(*shape, *rows.shape[1:]))

        attrs = {"system": self._system, "tally": self._tally}
        states = as_given(solve(*inputs, **attrs))
        if not return_sens:
            return states
        places = (*range(n, n + self.n_theta), *range(n))
        slopes = sensitivities(*inputs, **attrs, directions=Directions(places))
        return states, as_given(slopes)[..., np.argsort(places)]

    def _own(self, y0: Any, theta: Any) -> tuple[Expr, bool]:
        """A row of y0 and theta for each subject, and whether anything has an axis of subjects."""
        parts = {
            "y0": _parts("y0", y0, "n_states", self.n_states),
            "theta": _parts("theta", theta, "n_theta", self.n_theta),
        }
        counts = {"t0": self._t0.shape, "times": self._rows[0].shape[:-1]}
        counts["the doses"] = self._doses.shape[:-1]
        for what, given in parts.items():
            if isinstance(given, list):
                counts |= {f"{what}[{i}]": x.shape for i, x in enumerate(given)}
            else:
                counts[what] = given.shape[:-1]
        (count,) = common_shape(counts, "their number of subjects")
        # Meeting element by element, labelled vectors take one order.
        entries = [x for given in parts.values() if isinstance(given, list) for x in given]
        like = functools.reduce(ops.fill, entries, ops.zeros((count,)))
        columns = []
        for given in parts.values():
            if isinstance(given, list):
                columns += [ops.fill(like, x)[:, None] for x in given]
            elif given.size:
                columns.append(ops.broadcast_to(given, shape=(count, given.shape[-1])))
        return ops.concatenate(*columns, axis=1), any(counts.values())


def _parts(what: str, value: Any, name: str, length: int) -> Expr | list[Expr]:
    """A vector, a matrix with a row for each subject, or a list of entries over subjects."""
    if isinstance(value, list | tuple) and any(np.ndim(x) for x in value if not _is_nested(x)):
        entries = [read(f"{what}[{i}]", x).astype(FLOAT) for i, x in enumerate(value)]
        if len(entries) != length or any(x.ndim > 1 for x in entries):
            raise ValueError(
                f"{what} must list {name} = {length} entries, each a scalar or a vector over "
                f"subjects, but their shapes are {', '.join(str(x.shape) for x in entries)}. For a "
                "row for each subject, give a matrix, as by pm.math.stack."
            )
        return entries
    if isinstance(value, list | tuple) and any(map(_is_nested, value)):
        if not all(map(_is_nested, value)) or len(value) == length != len(value[0]):
            vectors = [read(f"{what}[{i}]", x) for i, x in enumerate(value)]
            return _parts(what, vectors, name, length)
        if len(value) == length > 1:
            raise ValueError(
                f"{what} is a square list of lists, so it is unclear which axis is the subjects. "
                "Give a matrix with a row for each subject, as by np.array or pm.math.stack."
            )
    x = read(what, value).astype(FLOAT)
    x = x if x.ndim else x[None]
    if x.ndim > 2 or x.shape[-1] != length:
        raise ValueError(
            f"{what} has shape {x.shape}, but {name} is {length}. It must have that length, or a "
            "row of that length for each subject."
        )
    if not holds_nodes(value) and not np.isfinite(read_array(what, value)).all():
        raise ValueError(f"{what} must be finite, but it has missing or infinite values.")
    return x


def _is_nested(entry: Any) -> bool:
    return isinstance(entry, list | tuple)


def _settings(n: int, rtol: Any, atol: Any, method: Any, gradient: Any, steps: Any) -> Settings:
    for what, value, choices in (
        ("method", method, list(METHODS)),
        ("gradient", gradient, ["auto", "forward", "adjoint"]),
    ):
        if not isinstance(value, str) or value.lower() not in choices:
            raise ValueError(f"{what} must be one of {', '.join(choices)}, not {value!r}.")
    if n > MOST_IMPLICIT and method.lower() != "rk45":
        raise ValueError(
            f"n_states is {n:,}, and the method for stiff systems takes at most {MOST_IMPLICIT:,}. "
            "If the system is not stiff, give method='rk45'."
        )
    if between("rtol", rtol, high=1.0) < FINEST_RTOL:
        raise ValueError(
            f"rtol must be at least {FINEST_RTOL:g}, which rounding allows, not {rtol}."
        )
    if atol is not None:
        given = read_array("atol", atol).astype(float)
        if given.shape not in ((), (n,)) or not ((given > 0) & (given < np.inf)).all():
            raise ValueError(
                f"atol must be a positive number, or one for each state, not {atol!r}."
            )
        atol = tuple(np.full(n, given).tolist())
    steps = whole_number("max_steps", steps, least=1)
    return Settings(float(rtol), atol, method.lower(), gradient.lower(), steps)


def _tally(name: str, max_steps: int) -> Tally:
    """The causes are in the order of the statuses in `state.py`."""
    named = f" '{name}'" if name.isidentifier() else ""
    return Tally(
        f"Solving the differential equation{named}",
        [
            "because the solution exploded or left the domain of func",
            "because the states or their rates were not finite at the start or after a jump",
            f"because it ran out of steps (max_steps={max_steps:,})",
            "because func switched back and forth without end",
            "because a time or a dose came before t0",
        ],
    )
