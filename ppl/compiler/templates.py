"""One compilation for many graphs that differ only in their data.

The passes take most of the time of a small fit, and they read the data. A template has leaves in
the places of the constants that vary, so the next graph only has to fill a table. Where sufficient
statistics save much, they are found first, and the template is one of the graph that they leave.
"""

from __future__ import annotations

import collections
import hashlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl.common.locks import Lock
from ppl.compiler.cost import cost_of
from ppl.compiler.function import Function
from ppl.compiler.machine_code import Translation, compiled, loaded
from ppl.compiler.pipeline import PASSES, Job, passes_for
from ppl.graph import Expr, Placeholder, compact, constant_value, ops, substitute, toposort
from ppl.graph.loop import Body
from ppl.native import vector_width

# What each of a fit's evaluations may cost more, for each node that need not be compiled.
COST_OF_A_NODE = 100
_MOST_KEPT = 32
_TAKE_ANY_ARRAY = ops.matmul, ops.take, ops.concatenate, ops.scan


class Pattern(NamedTuple):
    """A graph that was compiled in full. It is plain data, so that workers decide alike."""

    constants: tuple[bytes, ...]  # their digests
    cost: int


Patterns = dict[bytes, Pattern]  # by the digest of their structure


class _Opaque(Exception):
    """The graph holds something that cannot be compared, such as a Python function."""


class _Outline:
    """A job as the digest of its structure, and its constants with theirs."""

    def __init__(self, job: Job, passes: Sequence[str]) -> None:
        outputs = [*job.outputs, job.valid]
        self.nodes = toposort(outputs)
        self.constants = [x for x in self.nodes if constant_value(x) is not None]
        self.digests = tuple(map(_digest_of, self.constants))
        structure = _structure(self.nodes, [*job.given, *job.inputs], outputs)
        kind = len(job.given), passes, job.needs_gradient
        self.key = hashlib.blake2b(repr((kind, structure)).encode()).digest()


def _structure(nodes: Sequence[Expr], leaves: Sequence[Expr], outputs: Sequence[Expr]) -> Any:
    numbers = {x: i for i, x in enumerate([*nodes, *leaves])}
    rows = [
        (x.op.name, [numbers[y] for y in x.inputs], _plain(x.shape), x.dtype.kind)
        + (_plain(tuple(x.attrs.items())) if x.inputs else ())
        for x in [*nodes, *leaves]
    ]
    if any(not x.inputs and constant_value(x) is None for x in set(nodes).difference(leaves)):
        raise _Opaque  # a shared array
    return rows, [numbers[x] for x in [*nodes, *outputs]]


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple([_plain(x) for x in value])
    if value is None or isinstance(value, str | bool):
        return value
    if isinstance(value, int | np.integer):
        return int(value)
    if isinstance(value, Body):
        nodes = toposort([value.result])
        constants = [_digest_of(x) for x in nodes if constant_value(x) is not None]
        return len(value.rows), _structure(nodes, value.inputs, [value.result]), constants
    raise _Opaque


def _digest_of(constant: Expr) -> bytes:
    value = compact(constant.attrs["value"])
    return hashlib.blake2b(repr(value.shape).encode() + value.tobytes(), digest_size=16).digest()


class _Template:
    """`job` after the `passes` that it still needs, with the constants `varying` in tables."""

    def __init__(self, job: Job, passes: Sequence[str], varying: Sequence[Expr]) -> None:
        self._tables = [(Placeholder("data", x.shape, x.dtype), np.zeros(x.shape)) for x in varying]
        leaves = {x: leaf for x, (leaf, _) in zip(varying, self._tables, strict=True)}
        *outputs, valid = substitute([*job.outputs, job.valid], leaves)
        job = _after(passes, job._replace(outputs=outputs, valid=valid))
        self._nodes, self.cost = (job.inputs, job.given, job.outputs), cost_of(job.outputs)
        self._translation: Translation | None = None

    def filled(self, varying: Sequence[Expr]) -> Function:
        if self._translation is None:
            self._translation = Translation(*self._nodes, vector_width(), self._tables)
        for (_, table), constant in zip(self._tables, varying, strict=True):
            table[...] = constant.attrs["value"]
        return loaded(self._translation, *self._nodes)


_templates: collections.OrderedDict[Any, _Template] = collections.OrderedDict()
_lock = Lock()


def _after(passes: Sequence[str], job: Job) -> Job:
    for name in passes:
        job = PASSES[name](job)
    return job


def _stops(job: Job) -> Iterator[tuple[Job, list[str], _Outline | None]]:
    """Where a template may take over, with the passes that are left: at once, or after the data."""
    passes = passes_for(job)
    for done in [0, passes.index("reduce_rows") + 1] if job.is_density else [0]:
        job, passes = _after(passes[:done], job), passes[done:]
        try:
            outline = _Outline(job, passes)
        except _Opaque:
            outline = None
        yield job, passes, outline


def _finished(job: Job, passes: Sequence[str]) -> Function:
    return compiled(job.inputs, job.given, _after(passes, job).outputs)


def compile_noting(patterns: Patterns, job: Job) -> Function:
    """Compile in full, and add the job to `patterns`."""
    stops = list(_stops(job))
    function = _finished(*stops[-1][:2])
    for *_, outline in stops:
        if outline is not None:
            patterns.setdefault(outline.key, Pattern(outline.digests, function.cost))
    return function


def compile_like(patterns: Patterns, job: Job) -> Function:
    """From a template, if the job is one of `patterns` with other data and that pays."""
    for rest, passes, outline in _stops(job):
        if outline is None or (pattern := patterns.get(outline.key)) is None:
            continue
        pairs = zip(outline.digests, pattern.constants, strict=True)
        fixed = tuple([ours if ours == theirs else None for ours, theirs in pairs])
        varying = [x for x, digest in zip(outline.constants, fixed, strict=True) if digest is None]
        if not _may_vary(varying, outline.nodes):
            continue
        with _lock:
            key = outline.key, fixed
            template = _templates.pop(key, None) or _Template(rest, passes, varying)
            _templates[key] = template
            if len(_templates) > _MOST_KEPT:
                _templates.popitem(last=False)
            if template.cost <= pattern.cost + COST_OF_A_NODE * len(outline.nodes):
                return template.filled(varying)
    return _finished(rest, passes)


def _may_vary(constants: Sequence[Expr], nodes: Sequence[Expr]) -> bool:
    """The code takes its leaves to be finite, and some operations need to know their inputs."""
    chosen = set(constants)
    users = {node.op for node in nodes if not chosen.isdisjoint(node.inputs)}
    is_finite = all(np.isfinite(x.attrs["value"]).all() for x in constants)
    return is_finite and all(op.is_elementwise or op in _TAKE_ANY_ARRAY for op in users)
