"""LLVM for this processor: target machines, optimisation, and loading code with MCJIT."""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Iterable, Mapping
from types import ModuleType
from typing import TYPE_CHECKING

from ppl.common.locks import NO_FORK, hold_during_forks

if TYPE_CHECKING:
    from llvmlite.binding import ExecutionEngine, ModuleRef, TargetMachine

# LLVM's global context and symbol table are not thread-safe, and a fork must find them at rest.
LLVM_LOCK = NO_FORK


@functools.cache
def binding() -> ModuleType:
    """`llvmlite.binding`, imported on first use and initialised for the host."""
    with LLVM_LOCK:
        import llvmlite.binding as llvm

        hold_during_forks(llvm.ffi.lib._lock)  # any thread takes it to free an LLVM object
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
    return llvm


@functools.cache
def host_target() -> tuple[str, str, str]:
    """The triple, name and features of this processor."""
    llvm = binding()
    features = llvm.get_host_cpu_features().flatten()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features


def vector_width(features: str | None = None) -> int:
    """How many doubles the widest vector register holds."""
    enabled = (host_target()[2] if features is None else features).split(",")
    return 8 if "+avx512f" in enabled else 4 if "+avx" in enabled else 2


def target_machine(
    opt: int = 2, triple: str | None = None, cpu: str = "", features: str = ""
) -> TargetMachine:
    """A new machine for the host, or for another target if `triple` is given.

    An engine takes ownership of its machine, so machines are not shared.
    """
    llvm = binding()
    with LLVM_LOCK:
        if triple is None:
            triple, cpu, features = host_target()
        else:
            llvm.initialize_all_targets()
            llvm.initialize_all_asmprinters()
        target = llvm.Target.from_triple(triple)
        return target.create_target_machine(
            cpu=cpu,
            features=features,
            opt=opt,
            reloc="static" if target.name.startswith("x86") else "default",
            codemodel="jitdefault",
            jit=True,
        )


def optimise(
    module: ModuleRef, machine: TargetMachine, level: int = 2, vectorise: bool = False
) -> None:
    """Run LLVM's standard pipeline on `module`, in place."""
    llvm = binding()
    with LLVM_LOCK:
        options = llvm.create_pipeline_tuning_options(speed_level=level)
        options.loop_vectorization = vectorise
        options.slp_vectorization = False
        options.loop_unrolling = False
        builder = llvm.create_pass_builder(machine, options)
        builder.getModulePassManager().run(module, builder)


def emit_object(module: ModuleRef, machine: TargetMachine) -> bytes:
    """Machine code for `module`, as the bytes of an object file."""
    with LLVM_LOCK:
        return machine.emit_object(module)


def external_symbols(module: ModuleRef) -> list[str]:
    """The names that `module` declares: intrinsics, and what the process must supply."""
    return [v.name for v in (*module.functions, *module.global_variables) if v.is_declaration]


class LoadedCode:
    """Executable code, which stays in memory as long as this object lives."""

    def __init__(self, engine: ExecutionEngine) -> None:
        self._engine = engine

    def address(self, name: str) -> int:
        """The entry point of a function."""
        with LLVM_LOCK:
            address = self._engine.get_function_address(name)
        if not address:
            raise KeyError(f"the compiled code has no function {name!r}")
        return address


def load_module(
    module: ModuleRef | str,
    machine: TargetMachine | None = None,
    symbols: Mapping[str, int] | None = None,
) -> LoadedCode:
    """Generate code for a module (or IR text) and load it. Takes over `module` and `machine`.

    `symbols` gives addresses to declared functions that the C library does not have.
    """
    llvm = binding()
    with LLVM_LOCK:
        parsed = llvm.parse_assembly(module) if isinstance(module, str) else module
        _supply(external_symbols(parsed), symbols or {})
        engine = llvm.create_mcjit_compiler(parsed, machine or target_machine())
        engine.finalize_object()
    return LoadedCode(engine)


def load_object(code: bytes, needs: Iterable[str] = ()) -> LoadedCode:
    """Load an object file that refers to the external symbols `needs`."""
    llvm = binding()
    with LLVM_LOCK:
        _supply(needs, {})
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine(opt=0))
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
    return LoadedCode(engine)


def _supply(names: Iterable[str], given: Mapping[str, int]) -> None:
    """Tell MCJIT each address. It links an unknown symbol to zero, and the first call would crash.

    The C library is asked before LLVM, whose own search on Windows can end in the old `msvcrt`.
    """
    llvm = binding()
    for name in ("fmod", *names):  # the instruction `frem` calls fmod
        is_intrinsic = name.startswith("llvm.")
        symbol = name.split(".")[1] if is_intrinsic else name  # llvm.exp.f64 may call exp
        if address := given.get(symbol) or _in_c_library(symbol):
            llvm.add_symbol(symbol, address)
        elif not is_intrinsic and not llvm.address_of_symbol(symbol):
            raise RuntimeError(f"compiled code needs the symbol {name!r}, which this process lacks")


@functools.cache
def _in_c_library(name: str) -> int | None:
    function = getattr(ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None), name, None)
    return function and ctypes.cast(function, ctypes.c_void_p).value
