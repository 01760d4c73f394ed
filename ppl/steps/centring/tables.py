"""The tables from which kernels learn and apply the centring of a model's priors."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ppl.compiler import Function, compile_density, compile_function
from ppl.graph import FLOAT, Expr, as_expr, constant_value, gradient, ops, single_value, stabilise
from ppl.model import Joint
from ppl.model.joint.resolver import fresh_leaf
from ppl.native import Library
from ppl.native.struct import Borrowed, padded
from ppl.steps.centring import state as layout
from ppl.steps.floors import with_floors
from ppl.steps.protocol import Transition
from ppl.structure.hierarchy import ScaledPrior

CENTRING = Library("ppl.steps.centring.kernels")

_KERNELS = (
    "evaluate_recentred",
    "to_natural",
    "from_natural",
    "leave_necks",
    "observe_centring",
    "refit_centring",
)
_FAMILIES = {
    "normal": layout.NORMAL,
    "series": layout.NORMAL,
    "student": layout.STUDENT,
    "laplace": layout.LAPLACE,
    "standardised": layout.STANDARDISED,
}


def _has_own_scales(scale: Expr) -> bool:
    """Whether `scale` varies other than as one function of one number."""
    if constant_value(scale) is not None:
        return False
    while scale.inputs and not (scale.op is ops.slice_ and scale.size == 1):
        varying = [x for x in scale.inputs if single_value(x) is None]
        if len(varying) != 1:
            return True
        (scale,) = varying
    return scale.size > 1


class Centring:
    """What the chains of a run share of the centring of `priors`, in a step that moves `vars`.

    `logp_of` gives the step's log-density in a joint.
    """

    def __init__(
        self,
        joint: Joint,
        vars: Any,
        priors: Sequence[ScaledPrior],
        backend: str,
        logp_of: Callable[[Joint], Expr],
    ) -> None:
        self._joint, self._priors, self._backend, self._logp_of = joint, priors, backend, logp_of
        self._floored: Function | None = None
        self._lock = threading.Lock()
        self._starts: dict[str, int] = {}
        self._size = 0
        for slot in joint.layout.select(vars):
            self._starts[slot.name] = self._size
            self._size += slot.size
        self._compiled: list[tuple[Expr, bool]] = []  # each with whether it is a scale
        self._n_compiled = 0
        self._parents: dict[str, None] = {}

        length = sum(padded(prior.leaf.size) for prior in priors)
        self._parameters = np.zeros((3, length))
        blocks, offset = [], 0
        for prior in priors:
            blocks.append(self._block(prior, offset))
            offset += padded(prior.leaf.size)
        self._shared: dict[str, Any] = {name: CENTRING.address(name) for name in _KERNELS} | {
            "n_blocks": len(blocks),
            "blocks": Borrowed(np.array(blocks, np.int64)),
            "active": len(blocks),
            "row_length": length,
            "learnt": layout.LEARNT_ROWS * length,
            "evidence": layout.EVIDENCE_ROWS * length,
        }
        self._function = self._compile(joint, backend) if self._compiled else None

    def fields(self) -> dict[str, Any]:
        """The CENTRING fields of a new chain. Scratch is borrowed, to stay out of snapshots."""
        sheet = np.zeros((layout.SHEET_ROWS, self._shared["row_length"]))
        sheet[:3] = self._parameters
        fields = self._shared | {
            "sheet": Borrowed(sheet),
            "lost": Borrowed(np.zeros(self._shared["n_blocks"], np.int64)),
            "natural": Borrowed(np.zeros(padded(self._size + self._n_compiled))),
        }
        if self._function is not None:
            fields["compiled_work"] = Borrowed(self._function.new_workspace())
            fields["compiled_out"] = Borrowed(np.zeros(self._function.output_size))
        return fields

    def attach(self, transition: Transition) -> None:
        """Let a chain ask for the density with floors, which most never need."""

        def provide() -> None:
            function = self._compile_floored()
            work, given = function.new_workspace(), np.zeros(function.given_size)
            transition.other_functions.append((function, work))
            transition.state["floored_given"] = Borrowed(given)
            transition.state["floored_work"] = Borrowed(work)
            transition.state["floored_data"] = function.data_address
            transition.state["floored"] = function.address

        transition.state["compile_floored"] = transition.callback(provide, in_each_draw=False)

    def _compile_floored(self) -> Function:
        with self._lock:
            if self._floored is None:
                joint, leaves = self._joint, [prior.leaf for prior in self._priors]
                rows = [fresh_leaf("floors", (padded(x.size),), FLOAT) for x in leaves]
                floors = [r[: x.size].reshape(x.shape) for r, x in zip(rows, leaves, strict=True)]
                self._floored = compile_density(
                    self._logp_of(with_floors(joint, self._priors, floors)),
                    [joint.values[name] for name in self._starts],
                    [*joint.values.values(), *rows],
                    backend=self._backend,
                )
            return self._floored

    def _block(self, prior: ScaledPrior, offset: int) -> list[int]:
        leaf = prior.leaf
        lag = leaf.size // leaf.shape[0] if prior.family == "series" else 0
        block = [self._starts[leaf.name], leaf.size, offset, prior.level]
        block += [_FAMILIES[prior.family], lag, _has_own_scales(prior.parameters[layout.SCALE])]
        for which, parameter in enumerate(prior.parameters):
            if (value := constant_value(parameter)) is not None:
                row = self._parameters[which, offset : offset + leaf.size]
                row.reshape(leaf.shape)[...] = value
                block += [0, 0]
            else:
                while parameter.op in (ops.broadcast_to, ops.reshape):
                    parameter = parameter.inputs[0]
                if parameter.size > 1:
                    parameter = ops.broadcast_to(prior.parameters[which], shape=leaf.shape)
                block += [self._n_compiled, parameter.size]
                self._compiled.append((parameter, bool(which == layout.SCALE)))
                self._n_compiled += parameter.size
                self._parents |= dict.fromkeys(x for x in prior.parents if x in self._starts)
        return block

    def _compile(self, joint: Joint, backend: str) -> Function:
        """One function for all parameters that vary, and for their gradients."""
        cotangents = [fresh_leaf("cotangent", x.shape, FLOAT) for x, _ in self._compiled]
        weighted = as_expr(0.0)
        for (parameter, is_scale), cotangent in zip(self._compiled, cotangents, strict=True):
            # Zero must win: the cotangents of other levels, and of a series' first values, are 0.
            weighted += ops.total(cotangent * (ops.log(parameter) if is_scale else parameter))
        parents = [joint.values[name] for name in self._parents]
        function = compile_function(
            [*(joint.values[name] for name in self._starts), *cotangents],
            [*(x for x, _ in self._compiled), *gradient(stabilise([weighted])[0], parents)],
            given=list(joint.values.values()),
            backend=backend,
        )
        places = [self._starts[x.name] + np.arange(x.size) for x in parents]
        self._shared |= {
            "compiled": function.address,
            "compiled_data": function.data_address,
            "n_compiled": self._n_compiled,
            "parents": Borrowed(np.concatenate([np.empty(0, np.int64), *places])),
            "n_parents": sum(x.size for x in parents),
        }
        return function
