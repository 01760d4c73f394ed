"""A model with its finite discrete variables summed out, where that is affordable.

Variables are eliminated one after another, and drawn again in the opposite order.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from dataclasses import dataclass, field

from ppl.compiler.rows import reduce_rows
from ppl.compiler.rows.reduce import work
from ppl.graph import (
    Expr,
    Placeholder,
    as_expr,
    dependents,
    freeze,
    leaves,
    ops,
    stabilise,
    substitute,
)
from ppl.model.joint.joint import Joint, finite_support
from ppl.structure.enumeration import Enumeration, NotSummable

MOST_SLOWDOWN = 25  # of a gradient
NOTABLE_SLOWDOWN = 3
MOST_VARIABLES = 64
_OVERHEAD = 1000  # of a leapfrog step, in computed elements
_MOST_ELEMENTS = 2**25  # in one array


@dataclass(eq=False)
class Marginal:
    """A joint log-density as `logps`, arrays over its leaves that do not mention those in `draws`.

    `draws` gives those variables, in model order and exactly distributed given all the others, as
    functions of `noise`, which is uniform on [0, 1). `refused` says why other finite variables
    were kept.
    """

    logps: list[Expr]
    draws: dict[str, Expr] = field(default_factory=dict)
    noise: list[Placeholder] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)
    slowdown: float = 1.0

    @property
    def is_costly(self) -> bool:
        """Whether a gradient costs so much more that the user should be told."""
        return self.slowdown >= NOTABLE_SLOWDOWN

    def logp(self, variables: Iterable[Expr]) -> Expr:
        """The sum of those `logps` that mention any of these leaves."""
        moved = dependents(self.logps, variables)
        return _total(logp for logp in self.logps if logp in moved)

    def describe(self) -> str:
        """What was done and what was not, in one line."""
        sentences = []
        if self.draws:
            cost = f" (a gradient costs about {self.slowdown:.0f} times as much)"
            sentences.append(
                f"Summed out {', '.join(self.draws)}{cost * self.is_costly}, "
                "to be drawn exactly with each draw; marginalize=False turns this off."
            )
        for reason in dict.fromkeys(self.refused.values()):
            names = [name for name, own in self.refused.items() if own == reason]
            sentences.append(f"Did not sum out {', '.join(names)}: {reason}.")
        return " ".join(sentences)


_found: weakref.WeakKeyDictionary[Joint, Marginal] = weakref.WeakKeyDictionary()


def marginalise(joint: Joint) -> Marginal:
    """Sum out each variable of finite support that leaves the gradient's cost within bounds."""
    if joint not in _found:
        _found[joint] = _eliminate(joint)
    return _found[joint]


def _eliminate(joint: Joint) -> Marginal:
    marginal = Marginal(freeze(term.logp for term in joint.terms))
    supports = {
        x.leaf: support
        for x in reversed(joint.parameters)
        if x.leaf.size and (support := finite_support(joint, x.variable.name)) is not None
        if support[1].min() > 0
    }
    if len(supports) > MOST_VARIABLES:
        reason = f"there are over {MOST_VARIABLES} of them; declare them as one, with a shape"
        marginal.refused = {f"{len(supports)} discrete variables": reason}
        return marginal
    if not supports:
        return marginal

    # A list, as two terms may be one node.
    pending = [(logp, set(leaves([logp]))) for logp in stabilise(marginal.logps)]
    cost = base = _OVERHEAD + _cost(marginal.logps)
    done: list[tuple[Placeholder, Enumeration]] = []
    for leaf in sorted(supports, key=lambda leaf: -leaf.size):
        logps = [logp for logp, mentioned in pending if leaf in mentioned]
        try:
            limit = min(MOST_SLOWDOWN * base, _MOST_ELEMENTS)
            enumeration = Enumeration(logps, leaf, *supports[leaf], limit)
        except NotSummable as reason:
            marginal.refused[leaf.name] = str(reason)
            continue
        summed = [enumeration.log_total(), *enumeration.rest]
        new_cost = cost + _cost(summed) - _cost(logps)
        if new_cost > MOST_SLOWDOWN * base:
            marginal.refused[leaf.name] = (
                f"a gradient would cost {new_cost / base:.0f} times as much"
            )
            continue
        cost = new_cost
        pending = [pair for pair in pending if leaf not in pair[1]]
        pending += [(logp, set(leaves([logp]))) for logp in summed]
        done.append((leaf, enumeration))

    drawn: dict[Expr, Expr] = {}
    for leaf, enumeration in reversed(done):
        marginal.noise.append(Placeholder(f"{leaf.name} noise", (enumeration.n_groups,)))
        (drawn[leaf],) = substitute([enumeration.draw(marginal.noise[-1])], drawn)
    marginal.draws = {name: drawn[leaf] for name, leaf in joint.values.items() if leaf in drawn}
    marginal.logps, marginal.slowdown = [logp for logp, _ in pending], cost / base
    return marginal


def _total(logps: Iterable[Expr]) -> Expr:
    return sum((ops.total(logp) for logp in logps), as_expr(0.0))


def _cost(logps: Iterable[Expr]) -> int:
    """The elements computed for their total, once the compiler has shortened its sums."""
    return work(reduce_rows(stabilise([_total(logps)])[0]))
