"""An unbiased estimate of a model's density from random rows of its minibatches."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl import math as pmath
from ppl.compiler import compile_density
from ppl.graph import (
    INT,
    Expr,
    Placeholder,
    Shared,
    as_expr,
    constant_value,
    freeze,
    leaves,
    own_constant,
    stabilise,
    substitute,
)
from ppl.graph.escapes import refuse_stale
from ppl.model import Joint, Model
from ppl.model.declare import read_expression
from ppl.model.joint.batches import evaluate_one
from ppl.model.joint.joint import FrozenModel
from ppl.model.joint.resolver import Resolver
from ppl.model.joint.terms import Term, total_of
from ppl.model.joint.total_size import minibatches_under
from ppl.model.snapshot import Snapshot
from ppl.variational.target import Target, angles_of

log = logging.getLogger("ppl")


def read_replacements(contents: FrozenModel, given: Mapping[Any, Any] | None) -> dict[Shared, Expr]:
    """`more_replacements`, checked."""
    new = {}
    for leaf, value in (given or {}).items():
        if not isinstance(leaf, Shared) or leaf not in contents.data:
            raise ValueError(f"more_replacements replaces data of the model, and {leaf!r} is none.")
        new[leaf] = read_expression(f"The replacement of '{leaf.name}'", value)
        if constant_value(freeze([new[leaf]])[0]) is None:
            raise ValueError(f"The replacement of '{leaf.name}' must be data or a Minibatch.")
    return new


class Replaced:
    """The frozen views of a model, on the whole of the data that replace some of its own."""

    def __init__(self, model: Model, new: Mapping[Shared, Expr]) -> None:
        contents, values = model.contents(), map(constant_value, freeze(new.values()))
        data: dict[Any, Any] = dict(zip(new, values, strict=True))
        refuse_stale([model.logpt], data)
        contents = dataclasses.replace(contents, data=contents.data | data)
        self._joint = Joint(contents, Snapshot(contents, model.dims))
        self.named_vars = model.named_vars

    def joint(self) -> Joint:
        return self._joint

    def contents(self) -> FrozenModel:
        return self._joint.contents

    def snapshot(self) -> Snapshot:
        return self._joint.snapshot()


@dataclasses.dataclass(frozen=True, eq=False)
class _OnRows(FrozenModel):
    """A model's contents, with expressions in the place of some data."""

    replacements: Mapping[Expr, Expr] = dataclasses.field(default_factory=dict)

    def resolver(self) -> Resolver:
        resolve = super().resolver()
        for leaf, value in self.replacements.items():
            resolve.bind(leaf, value)
        return resolve


def batched_target(
    joint: Joint, state: np.ndarray, new: Mapping[Shared, Expr], backend: str = "native"
) -> Target | None:
    """The density of `joint` with a batch in each term that is a sum over rows, if there is one."""
    sources: dict[Any, Expr] = {x: x for x in minibatches_under(joint.contents.data)} | dict(new)
    if not (batches := minibatches_under(sources.values())):
        return None
    sizes: dict[int, int] = {}  # data of one length take the same rows
    for batch in batches:
        sizes[len(batch.value)] = max(batch.batch_size, sizes.get(len(batch.value), 0))
    rows = {length: Placeholder("rows", (size,), INT) for length, size in sizes.items()}
    taken = {x: pmath.take(own_constant(x.value), rows[len(x.value)], axis=0) for x in batches}
    values = dict(zip(sources, freeze(substitute(sources.values(), taken)), strict=True))
    estimates = _estimates(joint, _terms_on_rows(joint, values), rows, state)
    if not estimates:
        return None
    logp = total_of(estimates.get(term, term.logp) for term in joint.terms)
    inputs, given = list(joint.values.values()), list(rows.values())
    function = compile_density(logp, inputs, given, backend=backend)
    lengths = np.repeat(list(sizes), list(sizes.values())).astype(np.int64)
    seeds = tuple(x.random_seed for x in batches)
    return Target(function, np.zeros(len(lengths)), angles_of(joint), lengths, seeds)


def _terms_on_rows(joint: Joint, values: Mapping[Any, Expr]) -> dict[Term, Expr]:
    """The terms of `joint` on one batch, each row with the weight that it has in `joint`."""
    try:
        batched = Joint(_OnRows(**vars(joint.contents), replacements=values))
        if list(batched.layout) != list(joint.layout):
            raise ValueError("A free variable has an element for each row.")
    except (ValueError, IndexError) as error:
        log.warning(
            "The model does not work on a part of the rows of its Minibatch, so the fit takes all "
            "rows in each iteration. %s",
            str(error).partition(". ")[0],
        )
        return {}
    pairs = list(zip(joint.terms, batched.terms, strict=True))
    logps = [part.logp * (whole.weight / part.weight) for whole, part in pairs]
    shared = {leaf: joint.values[name] for name, leaf in batched.values.items()}
    return dict(zip(joint.terms, substitute(logps, shared), strict=True))


def _estimates(
    joint: Joint, parts: Mapping[Term, Expr], rows: Mapping[int, Placeholder], state: np.ndarray
) -> dict[Term, Expr]:
    estimates = {}
    for term, part in parts.items():
        used = set(leaves([part]))
        lengths = [length for length, chosen in rows.items() if chosen in used]
        if not lengths or term.kind in ("prior", "jacobian"):
            continue
        length, chosen = lengths[0], rows[lengths[0]]
        if len(lengths) == 1 and _adds_up(joint, term, part, chosen, length, state):
            estimates[term] = part.sum() * (length / chosen.size)
        else:
            log.warning(
                "'%s' is not a sum over the rows of one Minibatch, so the fit takes all of its "
                "rows in each iteration.",
                term.name,
            )
    return estimates


def _adds_up(
    joint: Joint, term: Term, part: Expr, chosen: Placeholder, length: int, state: np.ndarray
) -> bool:
    """Whether batches that cover the rows sum to the whole, which fails for `x - x.mean()`."""
    rng, size = np.random.default_rng(0), chosen.size
    spare = -length % size
    # Row 0 fills the last batch up, and one more batch of that row alone measures its share.
    cover = np.r_[rng.permutation(length), np.zeros(spare + size, np.int64)].reshape(-1, size)
    whole, part = stabilise([term.logp.sum(), part.sum()])
    # Not at the start itself, where coefficients of zero would hide the predictors.
    for reach in 0.5, 1e-3, 1e-8:
        point = state + reach * rng.standard_normal(len(state))
        with np.errstate(all="ignore"):
            (exact,) = joint.evaluate([whole], point)
            if not np.isfinite(exact):
                continue
            fixed = {leaf: as_expr(x) for leaf, x in joint.points.values(point).items()}
            sums = evaluate_one(substitute([part], fixed)[0], {chosen: cover}, (len(cover),))
            total = sums[:-1].sum() - sums[-1] * spare / size
            return bool(abs(total - exact) <= 1e-10 * abs(sums).sum())
    return False
