"""What `sample` may do to a model before step methods see it. The posterior stays exact."""

from __future__ import annotations

import abc
import dataclasses
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from ppl.graph import Expr, Placeholder, as_expr, dependents, ops, substitute
from ppl.model import Joint

if TYPE_CHECKING:
    from ppl.structure.hierarchy import ScaledPrior
    from ppl.structure.latent.block import Block

_GP_WEIGHTS = re.compile("(?<=.)(_rotated_|_hsgp_coeffs_?)$")


class NoStructure(Exception):
    """Why a Gaussian cannot be fitted to a block or a posterior, so that NUTS must sample it."""


class Decision(NamedTuple):
    """What a repair did, and what it left and why."""

    line: str
    is_costly: bool = False  # whether the user should be warned of its price
    is_used: bool = True
    repair: type[Repair] | None = None  # set by the recipe


class Cases(NamedTuple):
    """A target's `logps` before a few switches, such as switch points, were summed out."""

    logps: Sequence[Expr]
    supports: Mapping[Placeholder, tuple[Any, Any]]  # each element's lowest value, and how many


@dataclasses.dataclass(frozen=True, eq=False)
class Target:
    """The density that is left to sample, and how the user's variables are restored from it.

    `logps` are arrays over the leaves of a `Joint` that do not mention those in `draws`. `draws`
    gives those leaves, exactly distributed given all the others, as functions of `noise`, which
    is uniform on [0, 1). NUTS moves the leaves named in `moved`, and learns how far to centre
    the priors `centred`; it writes their values as the user declared them.
    """

    logps: Sequence[Expr]
    moved: frozenset[str]
    draws: Mapping[Expr, Expr] = dataclasses.field(default_factory=dict)
    noise: Sequence[Placeholder] = ()
    centred: Sequence[ScaledPrior] = ()
    cases: Cases | None = None
    block: Block | None = None  # of latent Gaussian variables, for steps of their own
    decisions: Sequence[Decision] = ()

    def logp(self, variables: Iterable[Expr]) -> Expr:
        """The sum of those `logps` that mention any of these leaves."""
        mentioning = dependents(self.logps, variables)
        return total(logp for logp in self.logps if logp in mentioning)

    def without(
        self, leaf: Placeholder, logps: Sequence[Expr], draw: Expr, noise: Placeholder
    ) -> Target:
        """With `leaf` eliminated, which leaves `logps`. The last to go is drawn first."""
        return self.without_all({leaf: draw}, logps, noise)

    def without_all(
        self, draws: Mapping[Placeholder, Expr], logps: Sequence[Expr], noise: Placeholder
    ) -> Target:
        """The same for leaves that are drawn together."""
        earlier = zip(self.draws, substitute(self.draws.values(), draws), strict=True)
        return dataclasses.replace(
            self,
            logps=logps,
            moved=self.moved - {leaf.name for leaf in draws},
            draws=dict([*draws.items(), *earlier]),
            noise=[noise, *self.noise],
        )


def total(logps: Iterable[Expr]) -> Expr:
    return sum((ops.total(logp) for logp in logps), as_expr(0.0))


def listed(names: Sequence[str], most: int = 8) -> str:
    """Quoted, and with a Gaussian process's weights under the name that the user gave it."""
    shown = ", ".join(f"'{_GP_WEIGHTS.sub('', name)}'" for name in names[:most])
    return shown + (f" and {len(names) - most} more" if len(names) > most else "")


def switchable(done: str, switch: str) -> str:
    """The sentence that says what was done, and which argument of `sample` prevents it."""
    return f"{done} ({switch}=False turns this off)."


def eliminated(done: str, switch: str) -> str:
    """The same for variables that the sampler does without."""
    return switchable(f"{done}; the trace still gets exact draws", switch)


def refusals(sentence: str, reasons: Mapping[str, str]) -> list[str]:
    """For each distinct reason, `sentence` with the names that have it in place of `{}`."""
    names: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        names.setdefault(reason, []).append(name)
    return [f"{sentence.format(listed(own))}: {reason}." for reason, own in names.items()]


class Repair(abc.ABC):
    """One kind of structure, and what is done about it. `structure/recipe.py` lists them."""

    switch: ClassVar[str]  # the argument of `sample` that turns it off
    subject: ClassVar[str]  # what it looks for, for `explain`

    def __init__(self, joint: Joint) -> None:
        self.joint = joint

    @abc.abstractmethod
    def find(self, target: Target) -> Any:
        """The parts of the model that it could apply to. Every fit pays for this search."""

    @abc.abstractmethod
    def plan(self, target: Target, found: Any) -> Target:
        """The target with those parts repaired that are worth it, and the way back to them."""

    @abc.abstractmethod
    def explain(self) -> Decision:
        """What `plan` did."""
