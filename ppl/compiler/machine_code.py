"""The `native` backend: lower, schedule, emit and load."""

from __future__ import annotations

import functools
import logging
from collections.abc import Sequence
from typing import Any

from ppl.compiler.codegen.module import ENTRY, module_text
from ppl.compiler.function import Failures, Function

# Imported for the rules that they register.
from ppl.compiler.loops import (  # noqa: F401
    arrays,
    chain,
    control,
    decompositions,
    matrices,
    series,
    sparse,
)
from ppl.compiler.loops.blocks import in_blocks, is_shared
from ppl.compiler.loops.lowering import Lowering
from ppl.compiler.loops.memory import Buffer, Memory, View, row_major
from ppl.compiler.loops.program import Program
from ppl.compiler.loops.schedule import schedule
from ppl.compiler.loops.tensors import in_memory, write
from ppl.compiler.team import FUNCTIONS_IN_BLOCKS
from ppl.graph import Expr
from ppl.native import LoadedCode, load_module, target_machine, vector_width

# Lines of IR. Beyond them LLVM's good register allocator takes seconds, and grows faster than the
# code does.
_MOST_OPTIMISED = 20_000


def _views(region: str, nodes: Sequence[Expr]) -> list[View]:
    views, start = [], 0
    for node in nodes:
        views.append(View(Buffer(region, node.size, start), 0, node.shape, row_major(node.shape)))
        start += node.size
    return views


class Translation:
    """A graph as LLVM IR, with the memory and the Python callbacks that the code refers to."""

    def __init__(
        self,
        inputs: Sequence[Expr],
        given: Sequence[Expr],
        outputs: Sequence[Expr],
        width: int,
        tables: Sequence[tuple[Expr, Any]] = (),  # leaves that lie among the data, with arrays
    ) -> None:
        self.memory, self.failures = Memory(), Failures()
        self.callbacks: list[Any] = []
        program, leaves = Program(self.memory), [*given, *inputs]
        views = _views("given", given) + _views("x", inputs)
        leaves += [leaf for leaf, _ in tables]
        # Unpadded, so they are never narrowed: the same code must take the next data too.
        views += [self.memory.constant(array) for _, array in tables]
        tensors = dict(zip(leaves, map(in_memory, views), strict=True))
        results = Lowering(program, self.failures, self.callbacks).run(outputs, tensors, leaves)
        for result, target in zip(results, _views("out", outputs), strict=True):
            write(program, result, target)
        steps = in_blocks(schedule(program), self.memory)
        self.has_blocks = any(map(is_shared, steps))
        self.work_size = self.memory.place()
        self.text = module_text(steps, self.memory, width)


@functools.lru_cache(maxsize=128)
def _load(text: str) -> LoadedCode:
    """The IR holds no data and no long length, so models of one structure share their code."""
    if (lines := text.count("\n")) < _MOST_OPTIMISED:
        return load_module(text, target_machine(opt=1))
    logging.getLogger("ppl").warning(
        "The model's code has %s instructions, too many to optimise, so it will run slower. "
        "Use arrays or pm.scan in place of a Python loop.",
        f"{lines:,}",
    )
    return load_module(text, target_machine(opt=0))


def compiled(inputs: Sequence[Expr], given: Sequence[Expr], outputs: Sequence[Expr]) -> Function:
    return loaded(Translation(inputs, given, outputs, vector_width()), inputs, given, outputs)


def loaded(
    translation: Translation, inputs: Sequence[Expr], given: Sequence[Expr], outputs: Sequence[Expr]
) -> Function:
    code = _load(translation.text)
    data, data_address = translation.memory.data()
    function = Function(
        code.address(ENTRY),
        (inputs, given, outputs),
        translation.failures,
        data_address=data_address,
        work_size=translation.work_size,
        owned=(code, data, translation.callbacks),
    )
    if translation.has_blocks:
        FUNCTIONS_IN_BLOCKS.add(function)
    return function
