"""What an operation declares about itself, for the analyses in `graph/analysis/` to read."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

Interval = tuple[Any, Any]
FIRST, EVERY, AFTER_FIRST = range(1), range(sys.maxsize), range(1, sys.maxsize)


class Sign(IntEnum):
    """What is known of every element that is not NaN, underflow apart."""

    UNKNOWN = 0
    NONNEGATIVE = 1
    POSITIVE = 2


@dataclass(eq=False, kw_only=True, repr=False)
class Traits:
    """Each default is the safe answer, so an operation declares only what holds for it."""

    # Each element of the result is an element of the first input. This implies the next two.
    selects: bool = False
    linear_in: range = range(0)  # the inputs at these positions, jointly, with the others fixed
    keeps_finite: bool = False  # overflow apart
    is_product: bool = False  # linear in each input alone
    is_inequality: bool = False
    has_derivative: bool = True  # False if it is piecewise constant, or is to count as constant
    backward_in: range = range(0)  # the inputs that `backward` serves, if it replaces `rules`
    sign: Callable[[Iterable[Sign]], Sign] | None = None  # from the inputs' signs
    bounds: Callable[..., Interval] | None = None  # of an integer result, from the inputs' bounds
    # For one input: the attributes with which the same operation acts on a batch along axis 0.
    batch_attrs: Callable[..., dict[str, Any]] | None = None
    takes_stacks: bool = False  # it acts on a batch as it is, if every input has the batch's axis

    def __post_init__(self) -> None:
        if self.selects:
            self.linear_in, self.keeps_finite = FIRST, True


def positive(signs: Iterable[Sign]) -> Sign:
    return Sign.POSITIVE


def nonnegative(signs: Iterable[Sign]) -> Sign:
    return Sign.NONNEGATIVE


def sign_of_first(signs: Iterable[Sign]) -> Sign:
    return next(iter(signs))


def sign_of_size(signs: Iterable[Sign]) -> Sign:
    return max(Sign.NONNEGATIVE, *signs)


def sign_of_sum(signs: Iterable[Sign]) -> Sign:
    low, high = sorted(signs)
    return low and high


def product_bounds(a: Interval, b: Interval) -> Interval:
    corners = np.array(np.broadcast_arrays(*[x * y for x in a for y in b]))
    corners[np.isnan(corners)] = 0.0
    return corners.min(axis=0), corners.max(axis=0)


def increasing(function: Callable[..., Any]) -> Callable[..., Interval]:
    """The `bounds` of a function that increases with each argument."""
    return lambda *inputs: (function(*[x[0] for x in inputs]), function(*[x[1] for x in inputs]))
