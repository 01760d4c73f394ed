"""The compiler's graph passes, in order, and the backends that turn their result into code."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import NamedTuple

import numpy as np

from ppl import graph
from ppl.common.extras import import_extra
from ppl.compiler.function import Function
from ppl.compiler.hoist import hoist_elementwise
from ppl.compiler.machine_code import compiled
from ppl.compiler.reference import differentiated, interpreted
from ppl.compiler.rows import reduce_rows
from ppl.graph import Expr, as_expr, freeze, ops, stabilise, toposort


class Job(NamedTuple):
    """A function on its way through the passes. A density is the first of `outputs`."""

    inputs: Sequence[Expr]
    given: Sequence[Expr]
    outputs: Sequence[Expr]
    is_density: bool = False
    needs_gradient: bool = False
    valid: Expr = as_expr(True)  # where it is false, `mask` makes the density -inf


class Backend(NamedTuple):
    build: Callable[[Job], Function]
    skips: tuple[str, ...] = ()  # names in `PASSES`


def _lift_guards(job: Job) -> Job:
    """The gradient is of no use where the density is zero, so it need not pass through guards."""
    (logp,), valid = job.outputs, job.valid
    while logp.op is ops.guard:
        valid, logp = valid & logp.inputs[0], logp.inputs[1]
    return job._replace(outputs=[logp], valid=valid)


def _differentiate(job: Job) -> Job:
    gradients = graph.gradient(job.outputs[0], job.inputs) if job.needs_gradient else []
    return job._replace(outputs=[*job.outputs, *gradients])


def _mask(job: Job) -> Job:
    logp, *gradients = job.outputs
    logp = ops.guard(job.valid & (logp > -np.inf), logp)
    return job._replace(outputs=[logp, *gradients], valid=as_expr(True))


PASSES: dict[str, Callable[[Job], Job]] = {
    "freeze": lambda job: job._replace(outputs=freeze(job.outputs)),
    "stabilise": lambda job: job._replace(outputs=stabilise(job.outputs)),
    "check_indices": lambda job: job._replace(valid=_indices_in_range(*job.outputs)),
    "reduce_rows": lambda job: job._replace(outputs=[reduce_rows(*job.outputs)]),
    "hoist_elementwise": lambda job: job._replace(outputs=hoist_elementwise(job.outputs)),
    "lift_guards": _lift_guards,
    "differentiate": _differentiate,
    "mask": _mask,
}
_FOR_ANY_FUNCTION = "freeze", "stabilise", "hoist_elementwise"


def _by_autograd(job: Job) -> Function:
    build = differentiated if job.needs_gradient else interpreted
    return build(job.inputs, job.given, job.outputs)


def require_jax() -> None:
    jax = import_extra("jax", 'backend="jax"')
    if not hasattr(jax, "enable_x64"):
        raise ImportError(f'backend="jax" needs a newer JAX than {jax.__version__}: upgrade it.')


def _by_jax(job: Job) -> Function:
    """Only densities move. Other functions are small, or draw random numbers."""
    if not job.is_density:
        return compiled(job.inputs, job.given, job.outputs)
    require_jax()
    from ppl.compiler.xla import density

    return density.compiled(job.inputs, job.given, job.outputs)


BACKENDS = {
    "native": Backend(lambda job: compiled(job.inputs, job.given, job.outputs)),
    "jax": Backend(_by_jax),
    "autograd": Backend(
        _by_autograd, ("reduce_rows", "hoist_elementwise", "lift_guards", "differentiate")
    ),
}


def passes_for(job: Job, backend: str = "native") -> list[str]:
    names = [name for name in PASSES if name not in BACKENDS[backend].skips]
    return [name for name in names if job.is_density or name in _FOR_ANY_FUNCTION]


def stages(job: Job, backend: str = "native") -> Iterator[tuple[str, Job]]:
    """The name and result of each pass that applies. `debug.py` prints and verifies them."""
    for name in passes_for(job, backend):
        job = PASSES[name](job)
        yield name, job


# While it is set, it stands in for the native backend: see `templates.py`.
REUSING: ContextVar[Callable[[Job], Function] | None] = ContextVar("reusing", default=None)


def _compile(job: Job, backend: str) -> Function:
    if backend == "native" and (reusing := REUSING.get()) is not None:
        return reusing(job)
    if backend not in list(BACKENDS):
        raise ValueError(f"backend must be 'native', 'jax' or 'autograd', not {backend!r}.")
    ((_, job),) = deque(stages(job, backend), maxlen=1)
    return BACKENDS[backend].build(job)


def compile_function(
    inputs: Sequence[Expr],
    outputs: Sequence[Expr],
    given: Sequence[Expr] = (),
    backend: str = "native",
) -> Function:
    """`outputs` as a function of the placeholders `inputs` and `given`.

    A placeholder that is in both is read from `inputs`. Shared arrays keep their present values.
    """
    return _compile(Job(inputs, given, list(map(as_expr, outputs))), backend)


def compile_density(
    logp: Expr,
    inputs: Sequence[Expr],
    given: Sequence[Expr] = (),
    gradient: bool = True,
    backend: str = "native",
) -> Function:
    """The scalar `logp`, never NaN, followed by its gradient with respect to `inputs`."""
    return _compile(Job(inputs, given, [as_expr(logp).astype(float)], True, gradient), backend)


def _indices_in_range(logp: Expr) -> Expr:
    """Whether all indices that are known only at run time point into their arrays."""
    ok = as_expr(True)
    for node in toposort([logp]):
        if node.op is ops.take and graph.constant_value(index := node.inputs[1]) is None:
            n = node.inputs[0].shape[0]
            ok &= ops.total((index < -n) | (index >= n)) == 0
    return ok
