"""Chromatic sweeps: blocks of conditionally independent elements, updated in sequence."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl.compiler import compile_function
from ppl.graph import Expr, leaves
from ppl.graph.analysis.separable import Separation, index_guards, separate
from ppl.model import Density, Joint
from ppl.native import Library
from ppl.native.struct import Borrowed, Struct
from ppl.steps.protocol import StepMethod, Transition, restore_parts, snapshot_parts
from ppl.steps.sweep.state import SEQUENCE

log = logging.getLogger("ppl")

KERNELS = Library("ppl.steps.sweep.kernels")

# For a shorter variable the whole density is as quick, since the compiler can shrink its sums.
SHORTEST_SEPARATED = 12
_LONG = 100  # elements or colours; from here a slow sweep deserves a warning


@dataclass(frozen=True, eq=False)
class Block:
    """Elements that one compiled function serves. `density.function` returns rows to be summed."""

    density: Density
    row_starts: np.ndarray
    rows: np.ndarray
    colours: np.ndarray

    @property
    def widest(self) -> int:
        """The most elements that share a colour."""
        return int(np.bincount(self.colours).max())

    def transition(
        self, kernel: str, layout: Mapping[str, str], shuffle: bool = False, **fields: Any
    ) -> Transition:
        """A kernel's state for one chain; `fields` are those beyond SWEEP."""
        counts = np.bincount(self.colours)
        n_rows = self.density.function.output_size
        return Transition(
            KERNELS.address(kernel),
            layout,
            self.density,
            x=self.density.size,
            out=n_rows,
            kept=n_rows,
            row_starts=Borrowed(self.row_starts),
            rows=Borrowed(self.rows),
            n_colours=counts.size,
            colour_starts=Borrowed(np.append(0, np.cumsum(counts))),
            members=Borrowed(np.argsort(self.colours, kind="stable")),
            order=np.arange(counts.size),
            shuffle=shuffle,
            **fields,
        )


def blocks_of(
    step: StepMethod,
    joint: Joint,
    backend: str,
    variables: Sequence[Any],
    supports: Mapping[str, Any] | None = None,
    in_order: bool = False,
) -> list[Block]:
    """A block for each long variable that separates, and one for all the others together.

    `supports` holds, by name, bounds that the step never takes a variable beyond.
    """
    blocks, whole = [], []
    for variable in variables:
        slot = joint.layout[variable]
        separation = _separation(
            step, joint, variable, (supports or {}).get(variable.name), in_order
        )
        if separation is None:
            whole += [variable] if slot.size else []
            continue
        function = compile_on_state(joint, [joint.values[slot.name]], [separation.rows], backend)
        density = Density(function, slot.indices, joint.layout.size, has_gradient=False)
        blocks.append(Block(density, separation.starts, separation.row_numbers, separation.colours))
    return [*blocks, whole_block(joint, backend, whole)] if whole else blocks


def whole_block(joint: Joint, backend: str, variables: Sequence[Any]) -> Block:
    """Each element in a colour of its own, under the whole conditional density."""
    density = joint.density(variables, gradient=False, backend=backend)
    size = density.size
    return Block(density, np.arange(size + 1), np.zeros(size, np.int64), np.arange(size))


def compile_on_state(joint: Joint, inputs: list[Any], outputs: list[Expr], backend: str) -> Any:
    """A function of `inputs` that is given the whole state."""
    return compile_function(inputs, outputs, given=list(joint.values.values()), backend=backend)


def _separation(
    step: StepMethod, joint: Joint, variable: Any, support: Any, in_order: bool
) -> Separation | None:
    leaf = joint.values[joint.layout[variable].name]
    if leaf.size < SHORTEST_SEPARATED:
        return None
    terms = [term.logp for term in joint.terms_of([variable])]
    if not any(leaf in set(leaves([term])) for term in terms):
        return None
    separation = separate(terms + index_guards(terms, leaf, support), leaf, in_order)
    if separation is not None and 2 * separation.n_colours > leaf.size:
        separation = None
    passes = leaf.size if separation is None else separation.n_colours
    if separation is None or passes >= _LONG:
        log.log(
            logging.WARNING if passes >= _LONG else logging.INFO,
            "%s is slow on '%s': the model ties its %d elements together, so each draw makes %d "
            "passes over all their terms instead of one.",
            *(type(step).__name__, variable.name, leaf.size, passes),
        )
    return separation


class InSequence(Transition):
    """Transitions run in turn as one step. Each adds its share to the step's statistics."""

    def __init__(self, parts: Sequence[Transition], n_stats: int = 0) -> None:
        self.kernel = KERNELS.address("sequence")
        self.parts = list(parts)
        self.density = parts[0].density
        program = np.array([(part.kernel, part.state.address) for part in parts], np.int64)
        self.state = Struct(
            SEQUENCE, program=Borrowed(program), n_parts=len(parts), n_stats=n_stats, tally=n_stats
        )
        for part in parts:
            part.state["stats"] = Borrowed(self.state["tally"])

    @property
    def calls_python(self) -> bool:
        return any(part.calls_python for part in self.parts)

    def raise_pending(self) -> None:
        for part in self.parts:
            part.raise_pending()

    def snapshot(self) -> dict[str, np.ndarray]:
        return snapshot_parts(self.parts)

    def restore(self, snapshot: Mapping[str, np.ndarray]) -> None:
        restore_parts(self.parts, snapshot)


def by_state(joint: Joint, variables: Sequence[Any], values: np.ndarray) -> np.ndarray:
    """Values for the variables' elements, end to end, moved to their places in the state."""
    spread = np.zeros(joint.layout.size, values.dtype)
    spread[joint.layout.indices(variables)] = values
    return spread
