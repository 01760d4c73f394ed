"""How a model uses a variable: with which rows of data, and whether its order matters."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np

from ppl.graph import Elementwise, Expr, Shared, constant_value, dependents, leaves, ops, toposort
from ppl.graph.named import ALIAS
from ppl.model.variables import FreeVariable, ObservedVariable, RandomVariable

_OF_SHAPES = "length", "from_lengths"


class Usage:
    """The graph of the parameters of `variables`, and of the expressions `outputs`."""

    def __init__(self, variables: Sequence[RandomVariable], outputs: Collection[Expr]) -> None:
        self._roots = [*(x for v in variables for x in v.distribution.inputs), *outputs]
        self._nodes = toposort(self._roots)
        self._users: dict[Expr, list[Expr]] = {}
        used = set(self._roots)
        for node in reversed(self._nodes):
            # Of `fill`'s first input only the shape is read.
            for x in node.inputs[node.op is ops.fill :] if node in used else ():
                self._users.setdefault(x, []).append(node)
                used.add(x)
        for variable in variables:
            if getattr(variable, "imputes", None) is None:
                for x in variable.distribution.inputs:
                    self._users.setdefault(x, []).append(variable)

    def with_rows_of(self, sources: Collection[Expr], lengths: Collection[int]) -> set[Expr]:
        """The nodes that hold the rows of `sources`, and not just a summary such as their mean.

        `lengths` are the numbers of rows that the sources have had.
        """
        found = set(sources)
        for node in self._nodes:
            if found.isdisjoint(node.inputs):
                continue
            if node.op is ops.sum_ or node.op is ops.max_:
                holds = 0 not in node.attrs["axes"]
            elif node.op is ops.matmul:
                holds = any(int(n) in lengths for n in node.shape)
            else:
                holds = node.ndim > 0 or _is_elementwise(node)
            if holds:
                found.add(node)
        return found

    def observations_of(self, variable: FreeVariable) -> list[tuple[Expr, ObservedVariable]]:
        """The parameters through which each row of it serves its own row of observed data."""
        found, seen, pending = [], set(), [variable] if variable.ndim else []
        while pending:
            node: Expr = pending.pop()
            for user in self._users.get(node, ()):
                if user.ndim < node.ndim or int(user.shape[0]) != int(variable.shape[0]):
                    continue
                is_lookup = user.op is ops.take and user.inputs[0] is not node
                is_column = user.op is ops.slice_ and user.ndim > node.ndim
                is_child = isinstance(user, RandomVariable)
                is_paired = user.ndim == node.ndim and (_is_elementwise(user) or is_child)
                if isinstance(user, ObservedVariable) and is_paired:
                    found.append((node, user))
                elif user not in seen and (is_paired or is_lookup or is_column):
                    seen.add(user)
                    pending.append(user)  # type: ignore[arg-type]
        return found

    def is_whitened(self, variable: FreeVariable, rows: Collection[Expr]) -> bool:
        """Whether it is multiplied by the Cholesky factor of a matrix among `rows`."""
        factors = [x for x in self._nodes if x.op is ops.cholesky and x in rows]
        if not factors or variable in set(leaves(factors)):
            return False
        scaled, moved = dependents(self._roots, factors), dependents(self._roots, [variable])
        products = [x.inputs for x in self._nodes if x.op is ops.matmul]
        return variable.ndim > 0 and any(
            a in scaled and a not in moved and b in moved and b not in scaled
            for pair in products
            for a, b in (pair, pair[::-1])
        )

    def along(self, variable: FreeVariable, axis: int) -> set[str]:
        """The uses of an axis that go by more than its labels.

        "sequence": it is accumulated in order. "whole": its elements are pooled, as by a mean.
        "position": it meets a constant array or index, which cannot follow its labels.
        """
        axis -= variable.ndim  # from the end, as in broadcasting
        uses = {"position"} if _has_varying_parameter(variable, axis) else set()
        seen, pending = set(), [(variable, axis)]
        while pending:
            node, axis = pending.pop()
            for user in self._users.get(node, ()):
                uses.update(_uses(user, node, axis))
                if (at := _carried(user, node, axis)) is not None and (user, at) not in seen:
                    seen.add((user, at))
                    pending.append((user, at))  # type: ignore[arg-type]
        return uses


class ValueDependents:
    """What depends on the values of `sources`, and not merely on their shapes."""

    def __init__(self, sources: Iterable[Expr]) -> None:
        self._found, self._seen = set(sources), set[Expr]()

    def reach(self, outputs: Sequence[Expr], variable: Expr | None = None) -> bool:
        """Whether any of `outputs` does. If so, the `variable` that they define counts too."""
        nodes = [x for x in toposort(outputs, stop=self._seen) if x not in self._seen]
        self._seen.update(nodes)
        self._spread(nodes)
        is_reached = not self._found.isdisjoint(outputs)
        if is_reached and variable is not None:
            self._found.add(variable)
            self._spread(nodes)  # its own density holds expressions of it, which others may share
        return is_reached

    def _spread(self, nodes: list[Expr]) -> None:
        for node in nodes:
            read = () if node.op.name in _OF_SHAPES else node.inputs[node.op is ops.fill :]
            if not self._found.isdisjoint(read):
                self._found.add(node)


def is_used_by_position(variables: Sequence[RandomVariable], dim: str) -> bool:
    """Whether a free variable meets a constant array or index along this dimension."""
    usage = Usage(variables, ())
    return any(
        "position" in usage.along(x, x.dims.index(dim))
        for x in variables
        if isinstance(x, FreeVariable) and x.dims and dim in x.dims
    )


def _is_elementwise(node: Expr) -> bool:
    return isinstance(node.op, Elementwise) or node.op is ALIAS


def _varies(node: Expr, axis: int) -> bool:
    """Whether it is a constant that differs along an axis."""
    value = constant_value(node)
    if value is None or value.ndim < -axis:
        return False
    return bool((value != np.take(value, [0], axis)).any())


def _has_varying_parameter(variable: RandomVariable, axis: int) -> bool:
    distribution = variable.distribution
    own = getattr(distribution, "step_ndim", distribution.event_ndim)
    return any(
        _varies(x, min(axis + own - distribution.domains[name].event_ndim, -1))
        for name, x in distribution.params.items()
    )


def _carried(user: Expr, node: Expr, axis: int) -> int | None:
    """Where an axis of `node` lies in its `user`, if it comes through whole."""
    if user.op is ops.reshape and user.ndim == 1:
        return -1
    if _is_elementwise(user) or user.op is ops.cumsum:
        return axis
    if user.op is ops.transpose:
        return user.attrs["axes"].index(node.ndim + axis) - user.ndim
    if user.op in (ops.slice_, ops.reshape, ops.matmul):
        places = [i for i, n in enumerate(user.shape) if int(n) == int(node.shape[axis])]
        return places[0] - user.ndim if len(places) == 1 else None
    return None


def _uses(user: Expr, node: Expr, axis: int) -> Iterator[str]:
    is_first = node.ndim == -axis
    if (user.op is ops.cumsum and axis == -1) or (user.op is ops.scan and is_first):
        yield "sequence"
    elif user.op is ops.sum_ or user.op is ops.max_:
        has_data = any(isinstance(x, Shared) for x in leaves([node]))
        if node.ndim + axis in user.attrs["axes"] and not has_data:
            yield "whole"
    elif user.op is ops.take:
        if is_first and constant_value(user.inputs[1]) is not None:
            yield "position"
    elif user.op is ops.matmul:
        left, right = user.inputs
        is_inner = (left is node and axis == -1) or (right is node and is_first)
        if is_inner and constant_value(right if left is node else left) is not None:
            yield "position"
    elif user.op is ops.slice_:
        if int(node.shape[axis]) not in map(int, user.shape):
            yield "position"
    elif isinstance(user, RandomVariable):
        if user.ndim == node.ndim and _has_varying_parameter(user, axis):
            yield "position"
    elif _is_elementwise(user):
        yield from ("position" for x in user.inputs if _varies(x, axis))
