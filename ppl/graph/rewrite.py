"""Graph rewriting: a pass is a named set of rules, each of one node, applied bottom-up."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np

from ppl.graph.expr import Expr
from ppl.graph.named import ALIAS
from ppl.graph.op import Op, compact, constant_value
from ppl.graph.ops.structure import broadcast_to
from ppl.graph.walk import rebuild, toposort

Rule = Callable[[Expr], Expr | None]


class Pass:
    """Calling it rewrites graphs until no rule applies. It also removes aliases."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.rules: dict[Op, list[Rule]] = defaultdict(list)

    def rule(self, *ops: Op) -> Callable[[Rule], Rule]:
        """Register a rule for nodes of these operations. It returns None if it does not apply.

        Its result may lack axes, which are broadcast, and must not contain the node itself.
        """

        def register(rule: Rule) -> Rule:
            for op in ops:
                self.rules[op].append(rule)
            return rule

        return register

    def __call__(self, outputs: Iterable[Expr]) -> list[Expr]:
        return self._settle(list(outputs), {})

    def _settle(self, outputs: list[Expr], done: dict[Expr, Expr]) -> list[Expr]:
        for node in toposort(outputs, stop=done):
            if node in done:
                continue
            new = node
            if node.op is ALIAS or any(done[x] is not x for x in node.inputs):
                new = rebuild(node, [done[x] for x in node.inputs])
            if new not in done:
                result = self._apply(new)
                done[new] = new if result is None else self._settle([result], done)[0]
            done[node] = done[new]
        return [done[node] for node in outputs]

    def _apply(self, node: Expr) -> Expr | None:
        for rule in self.rules.get(node.op, ()):
            result = rule(node)
            if result is not None:
                result = result.astype(node.dtype) if result.dtype != node.dtype else result
                if result.shape != node.shape:
                    result = broadcast_to(result, shape=node.shape)
                return result
        return None


def single_value(node: Expr) -> float | None:
    """The number that a constant repeats, if it is stored as one; otherwise None."""
    value = constant_value(node)
    if value is None:
        return None
    value = compact(value)
    return value.item() if value.size == 1 else None


def all_values(node: Expr, test: Callable[[np.ndarray], np.ndarray]) -> bool:
    """Whether `node` is a constant whose elements all pass `test`."""
    value = constant_value(node)
    return value is not None and bool(test(compact(value)).all())
