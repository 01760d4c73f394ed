"""Within-chain parallelism: a pool of spare cores for the blocks of long loops."""

from __future__ import annotations

import contextlib
import threading
import weakref
from collections.abc import Iterator

import numpy as np

from ppl.compiler.function import Function, aligned_zeros
from ppl.native import Library

TEAM = Library("ppl.compiler.kernels.team")
# Jobs that can be on offer at once; a further one runs on its own thread alone.
_SLOTS = 32
_IDLE_SECONDS = 0.001

# One board serves the process. Its layout is in `ppl.compiler.kernels.team`.
BOARD = aligned_zeros(16 * (_SLOTS + 1)).view(np.int64)
BOARD[0] = _SLOTS
FUNCTIONS_IN_BLOCKS: weakref.WeakSet[Function] = weakref.WeakSet()


@contextlib.contextmanager
def spare_cores(count: int) -> Iterator[None]:
    """Let `count` more threads take blocks of long loops. Results are the same without them."""
    if count < 1 or not FUNCTIONS_IN_BLOCKS:
        yield
        return
    serve, over = TEAM.function("serve"), threading.Event()

    def help_out(number: int) -> None:
        while not over.is_set():
            if not serve(BOARD, number):
                over.wait(_IDLE_SECONDS)

    threads = [threading.Thread(target=help_out, args=[i], daemon=True) for i in range(count)]
    try:
        for thread in threads:
            thread.start()
        yield
    finally:
        over.set()
        for thread in threads:
            if thread.is_alive():
                thread.join()
