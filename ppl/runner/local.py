"""Where chains run when `sample` is given no executor."""

from __future__ import annotations

import contextlib

from ppl.graph import calls_python
from ppl.runner.run import Executor, RunOptions
from ppl.runner.threads import Threads
from ppl.steps.chain import Plan


def local_executor(
    plan: Plan, options: RunOptions, cores: int | None, resources: contextlib.ExitStack
) -> Executor:
    """Threads; in lockstep for JAX; or worker processes for a density that calls Python."""
    if plan.backend == "jax":
        from ppl.runner.together import Together

        return Together()
    may_move = options.density_calls_python and options.callback is None
    if may_move and calls_python(term.logp for term in plan.joint.terms):
        from ppl.runner.processes import Processes, worker_count

        if (workers := worker_count(cores, len(options.numbers))) > 1:
            return resources.enter_context(contextlib.closing(Processes(cores, workers)))
    return Threads(cores)
