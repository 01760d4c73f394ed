"""The two ends of portable bitcode: the machine that it is optimised for, and the one it runs on.

All of ppl's platforms are little-endian with 64-bit pointers, and kernels pass only numbers and
pointers, so one bitcode serves them all. Optimising at build time halves the user's wait.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from ppl.native.host import LLVM_LOCK, binding, emit_object, host_target, target_machine

if TYPE_CHECKING:
    from llvmlite.binding import ModuleRef, TargetMachine

PAUSE = "ppl.pause"  # a function that kernels call in a busy wait, and each processor defines


def plain_machine() -> TargetMachine:
    """A machine with no system, so that the optimiser brings in only standard C functions.

    On x86 it has vectors of four doubles, which other processors split in two.
    """
    architecture = host_target()[0].partition("-")[0]
    cpu = "x86-64-v3" if architecture == "x86_64" else ""
    return target_machine(2, f"{architecture}-unknown-unknown", cpu)


def retarget(module: ModuleRef, machine: TargetMachine) -> None:
    """Give `module` the triple and data layout of `machine`."""
    module.triple, module.data_layout = machine.triple, str(machine.target_data)


def machine_code(bitcode: bytes, machine: TargetMachine | None = None) -> bytes:
    """An object file for `machine`, by default this one."""
    llvm = binding()
    with LLVM_LOCK:
        machine = machine or target_machine()
        module = llvm.parse_bitcode(bitcode)
        retarget(module, machine)
        if any(function.name == PAUSE for function in module.functions):
            module.link_in(llvm.parse_assembly(_pause(machine.triple)))
            module.get_function(PAUSE).linkage = "internal"
        return emit_object(module, machine)


def _pause(triple: str) -> str:
    if not triple.startswith("x86"):
        return f"define void @{PAUSE}() nounwind {{ ret void }}"
    return (
        "declare void @llvm.x86.sse2.pause()\n"
        f"define void @{PAUSE}() nounwind {{ call void @llvm.x86.sse2.pause()\n ret void }}"
    )
