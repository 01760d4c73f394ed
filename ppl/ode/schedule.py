"""The times of observations and doses, from the forms in which users hold them to sorted rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ppl.common.arrays import read_labelled
from ppl.common.labels import permutation
from ppl.graph import FLOAT, Expr, Shape, as_expr, broadcast_shapes, ops, own_constant
from ppl.graph.expr import TensorLike
from ppl.graph.op import holds_nodes, labelled_constant
from ppl.math.axes import first_integers


def read(what: str, value: Any) -> Expr:
    return as_expr(value) if holds_nodes(value) else labelled_constant(read_labelled(what, value))


def read_columns(given: dict[str, Any]) -> list[Expr]:
    """Series with the same labels take the order of the first, and then go by position."""
    columns, order = [], None
    for what, value in given.items():
        if isinstance(value, list | tuple) and len({np.shape(x) for x in value}) > 1:
            raise ValueError(
                f"The rows of {what} differ in length. Join them into one vector, and say whose "
                "each is with `subject`."
            )
        x = read(what, value)
        if x.ndim > 2:
            raise ValueError(f"{what} must have at most two axes, but it has shape {x.shape}.")
        if (labels := getattr(x, "labels", [None])[0]) is not None:
            order = labels if order is None else order
            moves = permutation(labels, order)
            x = own_constant(x.attrs["value"] if moves is None else x.attrs["value"][moves])
        columns.append(x.astype(FLOAT))
    return columns


def common_shape(shapes: dict[str, Shape], meaning: str) -> Shape:
    try:
        return broadcast_shapes((1,), *shapes.values())
    except ValueError:
        listed = ", ".join(f"{what} {tuple(map(int, x))}" for what, x in shapes.items() if x)
        raise ValueError(f"These must agree in {meaning}: {listed}.") from None


class Doses:
    """Jumps at known `times`: each of `amounts` is added to the state numbered `state`, or 0.

    The arguments broadcast together. Every subject gets every dose, unless they have a row for
    each subject, or `subject` says whose each one is. The states at a dose's time include it.

    For another kind of jump, `jump(y, t, theta, amount)` returns the states after it.

    >>> pm.ode.Doses([0, 12, 24], 100.0)
    >>> pm.ode.Doses([5, 10], 0.3, jump=lambda y, t, theta, share: y * (1 - share))
    """

    def __init__(
        self,
        times: TensorLike,
        amounts: TensorLike = 1.0,
        *,
        state: TensorLike | None = None,
        subject: TensorLike | None = None,
        jump: Callable[..., Any] | None = None,
    ) -> None:
        if jump is not None and not callable(jump):
            raise TypeError(f"jump must be a function of (y, t, theta, amount), not {jump!r}.")
        if jump is not None and state is not None:
            raise ValueError("Give `state` or `jump`, not both: a jump sets all the states.")
        given = {"the doses' times": times, "the doses' amounts": amounts}
        given["the doses' state"] = 0 if state is None else state
        given |= {} if subject is None else {"the doses' subject": subject}
        self.jump, self._columns = jump, read_columns(given)
        shapes = {what: x.shape for what, x in zip(given, self._columns, strict=True)}
        self.shape, self.names_subjects = common_shape(shapes, "shape"), subject is not None
        if self.names_subjects and len(self.shape) > 1:
            raise ValueError("With `subject`, the doses' times and amounts must be vectors.")

    def sorted(self, subjects: int) -> list[Expr]:
        """Their times, amounts, states and subjects; no subjects if all get them."""
        columns, shape = self._columns, self.shape
        if len(shape) > 1:
            columns, shape = [*columns, first_integers(subjects)[:, None]], (subjects, shape[1])
        flat = [flattened(x, shape) for x in columns]
        order = order_of(flat[0], *flat[3:])
        return [*(ops.take(x, order) for x in flat), ops.zeros((0,))][:4]


def flattened(x: Expr, shape: Shape) -> Expr:
    return ops.reshape(ops.broadcast_to(x.astype(FLOAT), shape=shape), shape=(-1,))


def order_of(times: Expr, subjects: Expr | None = None) -> Expr:
    """By subject and then by time. Ties keep their order."""
    order = ops.argsort(times)
    return order if subjects is None else ops.take(order, ops.argsort(ops.take(subjects, order)))


def check_schedule(
    times: np.ndarray | None,
    dose_times: np.ndarray | None = None,
    amounts: np.ndarray | None = None,
    t0: np.ndarray | None = None,
    subjects: np.ndarray | None = None,
    dose_subjects: np.ndarray | None = None,
    dose_states: np.ndarray | None = None,
    *,
    n_subjects: int = 1,
    n_states: int = 1,
) -> None:
    """Refuse what is known to be wrong. None stands for values that are random or may change."""
    numbers = {"times": times, "t0": t0, "the doses' times": dose_times}
    for what, values in {**numbers, "the doses' amounts": amounts}.items():
        if values is not None and not np.isfinite(values).all():
            raise ValueError(
                f"{what} must be finite, but {np.sum(~np.isfinite(values))} of them are missing or "
                "infinite. Leave out those rows; `subject` allows each subject its own number."
            )
    most = n_subjects if n_subjects > 1 else np.inf
    _check_codes("subject", subjects, most, "y0 and theta are for {} subjects")
    _check_codes("the doses' subject", dose_subjects, most, "y0 and theta are for {} subjects")
    _check_codes("the doses' state", dose_states, n_states, "n_states is {}")
    for what, values, codes in (
        ("times", times, subjects),
        ("the doses' times", dose_times, dose_subjects),
    ):
        if values is None or t0 is None or not t0.size:
            continue
        if codes is not None and codes.size and t0.size > 1:
            starts = t0[codes.astype(int)]
        else:
            starts = np.full(values.shape, t0.min() if codes is None else t0.max())
        if (early := values < starts).any():
            raise ValueError(
                f"{what} must not be before t0, but {values[early][0]:g} is before "
                f"{starts[early][0]:g}. Set t0 to the time at which the states are y0."
            )


def _check_codes(what: str, codes: np.ndarray | None, count: float, limit: str) -> None:
    if codes is None:
        return
    if (wrong := ~((codes >= 0) & (codes == np.floor(codes)) & np.isfinite(codes))).any():
        raise ValueError(f"{what} must be whole numbers from 0, but one is {codes[wrong][0]:g}.")
    if codes.size and codes.max() >= count:
        raise ValueError(
            f"{what} holds {codes.max():g}, but {limit.format(count)}. Numbers count from 0."
        )
