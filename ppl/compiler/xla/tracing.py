"""A graph as a function that JAX can trace, and the refusal of operations that have no rule."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax.numpy as jnp
from jax import lax

from ppl.compiler.xla.arrays import RULES, held_as, shape
from ppl.compiler.xla.elementwise import FORMULAS
from ppl.graph import FLOAT, Elementwise, Expr, compact, constant_value, ops, toposort

CHAINS = "chains"  # the axis over which a traced function must be mapped

_SUMMED_OUT = ", which sums discrete variables out; marginalize=False samples them instead"
_EXPLAINED = {"chain_log_total": _SUMMED_OUT, "sum_series": _SUMMED_OUT}


def nodes_within(outputs: Sequence[Expr]) -> Iterator[Expr]:
    """All nodes, with those in the bodies of loops and branches."""
    for node in toposort(outputs):
        yield node
        if bodies := node.op.subgraphs(**node.attrs):
            yield from nodes_within(bodies)


def require_rules(outputs: Sequence[Expr]) -> None:
    """Refuse a graph, naming the first operation that cannot be traced."""
    for node in nodes_within(outputs):
        name = node.op.name
        if not node.inputs or name in FORMULAS or name in RULES or name in _CONTROL:
            continue
        lacked = f"the operation `{name}`{_EXPLAINED.get(name, '')}"
        if node.op is ops.callback:
            lacked = f"the Python function `{node.attrs['call'].name}`"
        raise NotImplementedError(
            f'backend="jax" cannot compute {lacked}. The default backend has every operation.'
        )


def traced(outputs: Sequence[Expr], leaves: Mapping[Expr, Any]) -> list[Any]:
    """The values of `outputs`, from those of placeholders and of constants that are kept outside.

    A constant may be given in its compact form.
    """
    values: dict[Expr, Any] = {}
    for node in toposort(outputs):
        inputs, op = [values[x] for x in node.inputs], node.op
        if not inputs:
            value = leaves[node] if node in leaves else compact(_known(node))
            values[node] = jnp.broadcast_to(value, shape(node))
        elif isinstance(op, Elementwise):
            dtypes, _ = op.typing(*node.inputs)
            values[node] = FORMULAS[op.name](*map(held_as, dtypes, inputs))
        elif op.name in _CONTROL:
            values[node] = _CONTROL[op.name](node, leaves, *inputs)
        else:
            values[node] = RULES[op.name](node, *inputs)
    return [values[node] for node in outputs]


def _known(leaf: Expr) -> Any:
    if (value := constant_value(leaf)) is None:
        raise ValueError(f"No value was given for {leaf!r}.")
    return value


def _result(body: Any, leaves: Mapping[Expr, Any], inputs: Sequence[Any]) -> Any:
    inner = {**leaves, **dict(zip(body.inputs, inputs, strict=True))}
    return traced([body.result], inner)[0].astype(FLOAT)


def _scan(node: Expr, leaves: Mapping[Expr, Any], first: Any, *others: Any) -> Any:
    body = node.attrs["body"]
    sequences, fixed = others[: len(body.rows)], others[len(body.rows) :]

    def step(state: Any, rows: Any) -> Any:
        state = _result(body, leaves, [state, *rows, *fixed])
        return state, state

    return lax.scan(step, first.astype(FLOAT), sequences, reverse=node.attrs["backwards"])[1]


def _branch(node: Expr, leaves: Mapping[Expr, Any], condition: Any, *inputs: Any) -> Any:
    # With a condition for each chain, JAX would compute the body always.
    is_needed = lax.psum(condition.astype(jnp.int32), CHAINS) > 0
    result = lax.cond(
        is_needed,
        lambda: _result(node.attrs["body"], leaves, inputs),
        lambda: jnp.zeros(shape(node)),
    )
    return jnp.where(condition, result, 0.0)


_CONTROL: dict[str, Any] = {"scan": _scan, "branch": _branch}
