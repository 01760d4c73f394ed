"""The compiled density that a fit approximates: of the whole data, or of random rows."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ppl import math as pmath
from ppl.compiler import Function, compile_density
from ppl.graph import (
    INT,
    Expr,
    Placeholder,
    Shared,
    dependents,
    freeze,
    leaves,
    own_constant,
    substitute,
)
from ppl.model import Joint
from ppl.model.declare import read_expression
from ppl.model.joint import Contents
from ppl.model.resolver import Resolver
from ppl.variational.minibatch import Minibatch

log = logging.getLogger("ppl")


@dataclass(frozen=True, eq=False)
class Target:
    """A density with its gradient. The first of `given` are row numbers, below `lengths`."""

    function: Function
    given: np.ndarray
    lengths: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))


@dataclass(frozen=True, eq=False)
class _Replaced(Contents):
    """A model's contents, with expressions in the place of some data."""

    replacements: Mapping[Expr, Expr] = field(default_factory=dict)

    def resolver(self) -> Resolver:
        resolve = super().resolver()
        for leaf, value in self.replacements.items():
            resolve.bind(leaf, value)
        return resolve


def target_of(joint: Joint, state: np.ndarray, replacements: Mapping[Any, Any] | None) -> Target:
    """The density of the continuous variables; discrete ones keep their values in `state`."""
    contents = joint.contents
    new: dict[Expr, Expr] = {x: x for x in contents.data if isinstance(x, Minibatch)}
    for leaf, value in (replacements or {}).items():
        if not isinstance(leaf, Shared) or leaf not in contents.data:
            raise ValueError(f"more_replacements replaces data of the model, and {leaf!r} is none.")
        new[leaf] = read_expression(f"The replacement of '{leaf.name}'", value)
    if not new:
        return Target(joint.density().function, state)

    rows: dict[tuple[int, int, int], Placeholder] = {}
    batches = {}
    for batch in leaves(new.values()):
        if isinstance(batch, Minibatch):
            key = len(batch.data), batch.batch_size, batch.random_seed
            chosen = rows.setdefault(key, Placeholder("rows", (batch.batch_size,), INT))
            batches[batch] = pmath.take(own_constant(batch.data), chosen, axis=0)
    values = dict(zip(new, freeze(substitute(new.values(), batches)), strict=True))
    batched = Joint(_Replaced(**vars(contents), replacements=values))
    if list(batched.layout) != list(joint.layout):
        raise ValueError("more_replacements must not change the shape of a free variable.")
    _warn_of_batches(batched, rows)
    inputs, given = list(batched.values.values()), list(rows.values())
    lengths = np.repeat([key[0] for key in rows], [key[1] for key in rows]).astype(np.int64)
    return Target(compile_density(batched.logp(), inputs, given), np.zeros(len(lengths)), lengths)


def _warn_of_batches(joint: Joint, rows: Mapping[tuple[int, int, int], Placeholder]) -> None:
    likelihoods = [term for term in joint.terms if term.kind == "likelihood"]
    users = [dependents([term.logp for term in likelihoods], [x]) for x in rows.values()]
    sized = {x.name for x in joint.contents.variables if getattr(x, "total_size", None)}
    for term in likelihoods:
        streams = sum(term.logp in found for found in users)
        if streams and term.name not in sized:
            log.warning(
                "'%s' uses a Minibatch but has no total_size, so the data count as one batch and "
                "the posterior is too wide.",
                term.name,
            )
        if streams > 1:
            log.warning(
                "The Minibatches of '%s' differ in length, batch_size or random_seed, so their "
                "rows do not match.",
                term.name,
            )
