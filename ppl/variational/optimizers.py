"""The update rules that `fit` takes as `obj_optimizer`, with PyMC3's names and defaults."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ppl.common.arguments import between, whole_number
from ppl.variational import state as layout


@dataclass(frozen=True)
class Optimizer:
    """A rule of the kernel and its constants."""

    rule: int
    rate: float
    decay1: float = 0.0
    decay2: float = 0.0
    epsilon: float = 1e-8
    window: int = 1

    def __post_init__(self) -> None:
        between("learning_rate", self.rate)
        between("epsilon", self.epsilon)
        if not (0 <= self.decay1 < 1 and 0 <= self.decay2 < 1):
            raise ValueError("momentum, rho, beta1 and beta2 must be at least 0 and below 1.")


NATURAL = Optimizer(layout.NATURAL, 0.05)


def read_optimizer(value: Any) -> Optimizer:
    """The default for None, and a rule's own defaults if it is not called."""
    if value is None:
        return NATURAL
    try:
        optimizer = value() if callable(value) else value
    except TypeError:
        optimizer = value
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"obj_optimizer must be such as pm.adam(learning_rate=0.01), not {value!r}")
    return optimizer


def sgd(*, learning_rate: float = 1e-3) -> Optimizer:
    """Steps of `learning_rate` times the gradient.

    >>> pm.fit(obj_optimizer=pm.sgd(learning_rate=0.001))
    """
    return Optimizer(layout.SGD, learning_rate)


def momentum(*, learning_rate: float = 1e-3, momentum: float = 0.9) -> Optimizer:
    """Steps of `learning_rate` times the gradient, plus `momentum` times the step before.

    >>> pm.fit(obj_optimizer=pm.momentum(learning_rate=0.001))
    """
    return Optimizer(layout.MOMENTUM, learning_rate, momentum)


def nesterov_momentum(*, learning_rate: float = 1e-3, momentum: float = 0.9) -> Optimizer:
    """As `pm.momentum`, with its two arguments, but the gradient is taken one step ahead.

    >>> pm.fit(obj_optimizer=pm.nesterov_momentum(learning_rate=0.001))
    """
    return Optimizer(layout.NESTEROV, learning_rate, momentum)


def adagrad(*, learning_rate: float = 1.0, epsilon: float = 1e-6) -> Optimizer:
    """The gradient over the root of the sum of all its squares so far.

    A step is `learning_rate` times that. `epsilon` keeps the divisor above zero.

    >>> pm.fit(obj_optimizer=pm.adagrad(learning_rate=0.1))
    """
    return Optimizer(layout.ADAGRAD, learning_rate, epsilon=epsilon)


def adagrad_window(
    *, learning_rate: float = 1e-3, epsilon: float = 0.1, n_win: int = 10
) -> Optimizer:
    """`adagrad` over the last `n_win` gradients; PyMC3's default.

    `learning_rate` and `epsilon` are as in `adagrad`.

    >>> pm.fit(obj_optimizer=pm.adagrad_window(learning_rate=0.01))
    """
    window = whole_number("n_win", n_win, least=1)
    return Optimizer(layout.WINDOW, learning_rate, epsilon=epsilon, window=window)


def rmsprop(*, learning_rate: float = 1.0, rho: float = 0.9, epsilon: float = 1e-6) -> Optimizer:
    """The gradient over the root of its mean square, which forgets at the rate `1 - rho`.

    A step is `learning_rate` times that. `epsilon` keeps the divisor above zero.

    >>> pm.fit(obj_optimizer=pm.rmsprop(learning_rate=0.01))
    """
    return Optimizer(layout.RMSPROP, learning_rate, decay2=rho, epsilon=epsilon)


def adadelta(*, learning_rate: float = 1.0, rho: float = 0.95, epsilon: float = 1e-6) -> Optimizer:
    """`rmsprop`, times the root mean square of recent steps.

    `learning_rate`, `rho` and `epsilon` are as in `rmsprop`.

    >>> pm.fit(obj_optimizer=pm.adadelta(learning_rate=1.0))
    """
    return Optimizer(layout.ADADELTA, learning_rate, decay2=rho, epsilon=epsilon)


def adam(
    *, learning_rate: float = 1e-3, beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-8
) -> Optimizer:
    """The gradient's running mean (`beta1`) over the root of its running mean square (`beta2`).

    A step is `learning_rate` times that. `epsilon` keeps the divisor above zero.

    >>> pm.fit(obj_optimizer=pm.adam(learning_rate=0.01))
    """
    return Optimizer(layout.ADAM, learning_rate, beta1, beta2, epsilon)


def adamax(
    *, learning_rate: float = 2e-3, beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-8
) -> Optimizer:
    """`adam` with a decaying maximum in place of the root mean square.

    `learning_rate`, `beta1`, `beta2` and `epsilon` are as in `adam`.

    >>> pm.fit(obj_optimizer=pm.adamax(learning_rate=0.01))
    """
    return Optimizer(layout.ADAMAX, learning_rate, beta1, beta2, epsilon)
