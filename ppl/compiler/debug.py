"""The printer and the verifier of the compiler's stages. A normal compile runs neither."""

from __future__ import annotations

from typing import Any

from ppl.compiler.machine_code import Translation
from ppl.compiler.pipeline import Job, stages
from ppl.graph import Expr, Placeholder, Shape, toposort
from ppl.graph.named import Named
from ppl.native import vector_width


def show(job: Job, stage: str) -> str:
    """The graph after the pass named `stage`, one node to a line; with "llvm", the final IR."""
    results = dict(stages(job))
    if stage == "llvm":
        last = [*results.values()][-1]
        return Translation(last.inputs, last.given, last.outputs, vector_width()).text
    job = results[stage]
    names = {node: f"%{i}" for i, node in enumerate(toposort([*job.outputs, job.valid]))}
    lines = []
    for node, name in names.items():
        arguments = [*map(names.get, node.inputs), *(f"{k}={v}" for k, v in node.attrs.items())]
        text = f"{node.op}({', '.join(map(str, arguments))})" if node.inputs else repr(node)
        lines.append(f"{name}: {node.dtype}{list(node.shape)} = {text}")
    returned = ", ".join(names[x] for x in job.outputs)
    return "\n".join([*lines, f"return {returned} if {names[job.valid]}"])


def verify(job: Job, backend: str = "native") -> None:
    """Run the passes, and raise an `AssertionError` that names the first to leave a bad graph."""
    leaves = {*job.inputs, *job.given}
    expected: list[tuple[Shape, Any]] = []
    for name, result in stages(job, backend):
        found = [(x.shape, x.dtype) for x in result.outputs]
        if name == "freeze":  # which settles the shapes
            expected = found
        if name == "differentiate" and job.needs_gradient:
            expected = expected + [(x.shape, float) for x in job.inputs]
        faults = [] if found == expected else [f"the outputs are {found}, not {expected}"]
        for node in toposort([*result.outputs, result.valid]):
            if fault := _fault(node, leaves, may_be_alias=name == "freeze"):
                faults.append(f"{node!r} {fault}")
        if faults:
            raise AssertionError(f"After the pass `{name}`, {faults[0]}.")


def _fault(node: Expr, leaves: set[Expr], may_be_alias: bool) -> str | None:
    if isinstance(node, Placeholder):
        return None if node in leaves else "is not an input"
    if isinstance(node, Named) and not (node.inputs and may_be_alias):
        return "should have been replaced by its value"
    if node.inputs and node.op.infer(*node.inputs, **node.attrs) != (node.shape, node.dtype):
        return "has another shape or dtype than its inputs imply"
    return None
