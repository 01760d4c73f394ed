"""Machine code in this process: LLVM's JIT, and kernels compiled ahead of time by numba."""

from ppl.native.blas import single_threaded_blas
from ppl.native.host import (
    LLVM_LOCK,
    LoadedCode,
    emit_object,
    load_module,
    load_object,
    optimise,
    target_machine,
    vector_width,
)
from ppl.native.library import Library, load_together
