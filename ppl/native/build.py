"""Turning a kernel module into bitcode. `ppl.native.bitcode` runs this in a child process."""

from __future__ import annotations

import hashlib
import importlib
import json
import sys
from pathlib import Path
from typing import Any

import llvmlite
import numba
from llvmlite import ir
from numba import types
from numba.core import codegen

from ppl.native.host import binding, external_symbols, optimise
from ppl.native.kernel import EXPORTS
from ppl.native.portable import PAUSE, plain_machine, retarget


def build(module_name: str) -> bytes:
    """A line of JSON, then bitcode with the module's exports and everything they call."""
    _skip_machine_code()
    importlib.import_module(module_name)
    llvm = binding()
    module = llvm.parse_assembly("")

    signatures = {}
    for name, (function, signature) in EXPORTS[module_name].items():
        function.compile(signature)
        compiled = function.overloads[signature.args]
        part = llvm.parse_assembly(compiled.library.get_llvm_str())
        part.link_in(llvm.parse_assembly(_c_wrapper(_symbol(name), compiled)))
        _hide_all_but(part, _symbol(name))
        module.link_in(part)
        signatures[name] = [str(kind) for kind in (signature.return_type, *signature.args)]

    machine = plain_machine()
    retarget(module, machine)
    optimise(module, machine, vectorise=True)
    for name in signatures:
        module.get_function(_symbol(name)).name = name
    description = {
        "signatures": signatures,
        "needs": [name for name in external_symbols(module) if name != PAUSE],
        "sources": _sources({"ppl", module_name.partition(".")[0]}),
        "numba": numba.__version__,
        "llvmlite": llvmlite.__version__,
        "llvm": llvm.llvm_version_info[0],
    }
    return json.dumps(description).encode() + b"\n" + module.as_bitcode()


def _skip_machine_code() -> None:
    """numba would make each function runnable here, which is a quarter of its work."""
    codegen.JITCodeLibrary._finalize_specific = lambda self: None
    codegen.JITCodeLibrary.get_pointer_to_function = lambda self, _: self._ensure_finalized() or 0
    codegen.JITCPUCodegen.set_env = lambda *_: None


def _sources(packages: set[str]) -> dict[str, str]:
    """The files of these packages that have run, and so may shape the code, with digests."""
    return {
        name.replace(".", "/") + ("/__init__.py" if hasattr(module, "__path__") else ".py"): (
            hashlib.sha256(Path(file).read_bytes()).hexdigest()
        )
        for name, module in sorted(sys.modules.items())
        if name.partition(".")[0] in packages and (file := getattr(module, "__file__", None))
    }


def _symbol(name: str) -> str:
    """A working name that LLVM cannot mistake for a function of the C library."""
    return f"export.{name}"


def _c_wrapper(name: str, compiled: Any) -> str:
    """IR for a plain C function around numba's, which returns its result through a pointer."""
    context, signature = compiled.target_context, compiled.signature
    module = context.create_module(name)
    inner_type = context.call_conv.get_function_type(signature.return_type, signature.args)
    inner = ir.Function(module, inner_type, compiled.fndesc.llvm_func_name)

    is_void = signature.return_type == types.none
    result_type = ir.VoidType() if is_void else context.get_value_type(signature.return_type)
    argument_types = [context.get_value_type(kind) for kind in signature.args]
    outer = ir.Function(module, ir.FunctionType(result_type, argument_types), name)
    builder = ir.IRBuilder(outer.append_basic_block())
    _, result = context.call_conv.call_function(
        builder, inner, signature.return_type, signature.args, outer.args
    )
    if is_void:
        builder.ret_void()
    else:
        builder.ret(result)
    return str(module)


def _hide_all_but(module: Any, kept: str) -> None:
    """Internal linkage lets the optimiser inline freely and drop what faces Python."""
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != kept:
            value.linkage = "internal"
