"""A graph behind the one calling convention that step methods use."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ppl.compiler.cost import cost_of
from ppl.graph import Expr

# status = f(x, given, out, data, work)
SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * 5)
# Doubles in a cache line, and in the widest vector.
LINE = 8


def total_size(nodes: Sequence[Expr]) -> int:
    return int(sum(node.size for node in nodes))


def aligned_zeros(size: int) -> np.ndarray:
    """Zeros that start a cache line and share none with another array."""
    block = np.zeros(size + 3 * LINE)
    start = -(block.ctypes.data // 8) % LINE
    return block[start : start + size + LINE]


def doubles_at(address: int | None, size: int) -> np.ndarray:
    """The memory at `address` as an array."""
    if not size:
        return np.empty(0)
    return np.frombuffer(memoryview((ctypes.c_double * size).from_address(address or 0)))


def unpack(flat: np.ndarray, nodes: Sequence[Expr]) -> list[np.ndarray]:
    """The values of `nodes`, which lie end to end in `flat`."""
    edges = np.cumsum([0, *[node.size for node in nodes]])
    return [
        flat[start:stop].reshape(node.shape).astype(node.dtype)
        for node, start, stop in zip(nodes, edges, edges[1:], strict=False)
    ]


class Failures(dict[int, BaseException]):
    """Exceptions raised by Python code under a call, by workspace: ctypes would swallow them."""

    def status_of(self, work: int, action: Callable[[], None]) -> int:
        try:
            action()
        except BaseException as error:
            self[work] = error
            return 1
        return 0


class Function:
    """`int32 status = f(double* x, double* given, double* out, void* data, double* work)`.

    `x`, `given` and `out` hold their nodes' values end to end, in C order, as doubles. A call
    allocates nothing and writes only to `out` and `work`, so threads can share one function.
    """

    def __init__(
        self,
        address: int,
        nodes: tuple[Sequence[Expr], Sequence[Expr], Sequence[Expr]],
        failures: Failures,
        *,
        data_address: int = 0,
        work_size: int = 0,
        owned: Any = None,
    ) -> None:
        self.address, self.data_address, self.work_size = address, data_address, work_size
        self.input_size, self.given_size, self.output_size = map(total_size, nodes)
        self.cost = cost_of(nodes[2])
        self._failures, self._owned, self._call = failures, owned, SIGNATURE(address)

    def new_workspace(self) -> np.ndarray:
        """Scratch memory for the calls of one thread."""
        return aligned_zeros(self.work_size)

    def raise_pending(self, work: np.ndarray) -> None:
        """Raise what a Python function raised during a call that returned a non-zero status."""
        error = self._failures.pop(work.ctypes.data, None)
        if error is not None:
            raise error

    def __call__(self, x: Any, given: Any = None, work: np.ndarray | None = None) -> np.ndarray:
        x = np.ascontiguousarray(x, float)
        given = np.ascontiguousarray(() if given is None else given, float)
        if x.size != self.input_size or given.size < self.given_size:
            raise ValueError(
                f"Expected {self.input_size} inputs and {self.given_size} given values, "
                f"but got {x.size} and {given.size}."
            )
        work = self.new_workspace() if work is None else work
        out = np.empty(self.output_size)
        addresses = x.ctypes.data, given.ctypes.data, out.ctypes.data
        if self._call(*addresses, self.data_address, work.ctypes.data):
            self.raise_pending(work)
        return out


def from_python(
    fill: Callable[[int, int, int], None],
    nodes: tuple[Sequence[Expr], Sequence[Expr], Sequence[Expr]],
) -> Function:
    """`fill(x, given, out)`, which takes addresses, as a function that kernels can call."""
    failures = Failures()
    entry = SIGNATURE(
        lambda x, given, out, data, work: failures.status_of(work, lambda: fill(x, given, out))
    )
    return Function(ctypes.cast(entry, ctypes.c_void_p).value or 0, nodes, failures, owned=entry)
