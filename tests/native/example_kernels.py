"""A kernel module that uses each part of the kernel language."""

from __future__ import annotations

import math

from ppl.native import random
from ppl.native.kernel import (
    Doubles,
    Memory,
    Words,
    call_double,
    export,
    record_of,
    reordered,
    stack,
)
from ppl.native.lanes import add_up, load, splat
from ppl.native.struct import DOUBLES, INTEGER, LANES, REAL

as_account = record_of({"visits": INTEGER, "balance": REAL, "history": DOUBLES})


@reordered
def dot(a, b, n):
    total = 0.0
    for i in range(n):
        total += a[i] * b[i]
    return total


@export
def lagged_product(x: Doubles, n: int, lag: int) -> float:
    return dot(x, x + lag, n - lag)


@export
def deposit(memory: Memory, amount: float) -> None:
    account = as_account(memory)
    account.balance += amount
    account.history[account.visits] = math.lgamma(account.balance)
    account.visits += 1


@export
def apply(function: int, x: float) -> float:
    argument = stack(1)
    argument[0] = x
    return call_double(function, (argument, 3))


@export
def fill(rng: Words, uniforms: Doubles, normals: Doubles, n: int) -> None:
    for i in range(n):
        uniforms[i] = random.uniform(rng)
    for i in range(n):
        normals[i] = random.normal(rng)


@export
def squared_distance(a: Doubles, b: Doubles, n: int) -> float:
    total = splat(0.0)
    for i in range(0, n, LANES):
        gap = load(a, i) - load(b, i)
        total = total + gap * gap
    return add_up(total)
