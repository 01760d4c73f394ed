"""Which variables of a model form its latent Gaussian block, and which are hyperparameters."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ppl.graph import Expr, Placeholder, as_expr, dependents, ops, stabilise, toposort
from ppl.graph.analysis.degree import degrees, is_linear
from ppl.model import Joint
from ppl.structure.latent.quadratic import unguarded
from ppl.structure.latent.scans import unrolled
from ppl.structure.repair import Cases, Target

SHORTEST_VECTOR = 4  # a shorter variable joins a block only beside a longer one
FEWEST_TIED = 50  # NUTS's metric learns the correlations of fewer elements
_MOST_VISITS = 2_000_000  # of nodes, over all the variables that are tried
_SCALINGS = ops.multiply, ops.divide, ops.matmul, ops.solve, ops.solve_triangular


@dataclass(frozen=True, eq=False)
class Block:
    """Leaves with a jointly Gaussian prior given the `hyperparameters`, which are all the others.

    The `structured` latents are hard for NUTS: a hyperparameter sets their spread, which makes a
    funnel, or their prior ties their elements together.
    """

    latents: list[Placeholder]
    hyperparameters: list[Placeholder]
    structured: list[Placeholder]
    is_quadratic: bool  # whether the likelihood is Gaussian in them too
    cases: Cases | None = None  # whose mixture the posterior is, where there are no latents
    rival: float = 0.0  # the gradients that plain NUTS is expected to need for an effective draw

    @property
    def size(self) -> int:
        return sum(leaf.size for leaf in self.latents)

    @property
    def n_hyperparameters(self) -> int:
        return sum(leaf.size for leaf in self.hyperparameters)


def find_block(joint: Joint, target: Target) -> Block:
    """Grow a block from the longest variable, by each one that keeps it as linear as it was."""
    terms = dict(zip(joint.stable_terms, _plain(joint.stable_terms.values()), strict=True))
    logps = _plain(stabilise(target.logps)) if target.draws else list(terms.values())
    tries = _MOST_VISITS // len(toposort(logps))
    unknowns = [x for x in reversed(joint.parameters) if x.leaf.name in target.moved]
    chosen: list[Expr] = []
    priors: list[Expr] = []
    before: dict[Expr, float] = {}
    for unknown in sorted(unknowns, key=lambda x: -x.leaf.size)[:tries]:
        leaf = unknown.leaf
        own = [terms[name] for name in (unknown.variable.name, leaf.name) if name in terms]
        after = degrees([*logps, *priors, *own], [*chosen, leaf])
        if any(after.get(term, 0) > 2 for term in priors + own):
            continue
        if any(after[node] > degree for node, degree in before.items() if degree == 1):
            continue
        if any(before.get(x, 0) in (1, 2) and after[x] > 2 for x in logps):
            continue
        if chosen and leaf.size < SHORTEST_VECTOR:
            beside = dependents(logps, [leaf])
            if not any(degree == 1 and node in beside for node, degree in before.items()):
                continue
        chosen, priors, before = [*chosen, leaf], priors + own, after

    members = set(chosen)
    latents = [leaf for leaf in joint.values.values() if leaf in members]
    others = [x for x in joint.values.values() if x.name in target.moved and x not in members]
    is_quadratic = all(before.get(x, 0) <= 2 for x in logps)
    return Block(latents, others, _structured(joint, terms, latents, others), is_quadratic)


def _plain(graphs: Iterable[Expr]) -> list[Expr]:
    return unrolled(unguarded(graphs))


def _structured(
    joint: Joint, terms: dict[str, Expr], latents: Sequence[Placeholder], others: Sequence[Expr]
) -> list[Placeholder]:
    # A likelihood's own scale is no funnel, so only its parameters are searched.
    outputs: list[Expr] = []
    for term in joint.terms:
        if term.kind == "likelihood" and term.distribution is not None:
            outputs += _plain(joint.resolve(map(as_expr, term.distribution.inputs)))
        else:
            outputs.append(terms[term.name])
    degree, unknown = degrees(outputs, latents), dependents(outputs, others)
    scalings = [
        node
        for node in degree
        if node.op in _SCALINGS
        and degree[node] <= 2
        and is_linear(node, [i for i, x in enumerate(node.inputs) if x in degree])
        and any(x in unknown and x not in degree for x in node.inputs)
    ]
    # A prior with fewer terms than elements ties them, as a series or a Potential does.
    tying = [
        terms[term.name]
        for term in joint.terms
        if term.kind == "potential"
        or (term.kind == "prior" and term.logp.shape != getattr(term.value, "shape", ()))
    ]
    tied = [x for x in tying if degree.get(x) == 2 and sum(x.size for x in latents) >= FEWEST_TIED]
    under = set(toposort(scalings + tied))
    return [leaf for leaf in latents if leaf in under]
