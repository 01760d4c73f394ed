"""Turning a kernel module into an object file. `Library` runs this in a child process."""

from __future__ import annotations

import importlib
import json
import sys
from typing import Any

from llvmlite import ir
from numba import types

from ppl.native.host import binding, emit_object, external_symbols, optimise, target_machine
from ppl.native.kernel import EXPORTS


def build(module_name: str) -> bytes:
    """A line of JSON, then one object with the module's exports and everything they call."""
    importlib.import_module(module_name)
    llvm = binding()
    machine = target_machine()
    module = llvm.parse_assembly("")
    module.triple, module.data_layout = machine.triple, str(machine.target_data)

    signatures = {}
    for name, (function, signature) in EXPORTS[module_name].items():
        function.compile(signature)
        compiled = function.overloads[signature.args]
        part = llvm.parse_assembly(compiled.library.get_llvm_str())
        part.link_in(llvm.parse_assembly(_c_wrapper(_symbol(name), compiled)))
        _hide_all_but(part, _symbol(name))
        module.link_in(part)
        signatures[name] = [str(kind) for kind in (signature.return_type, *signature.args)]

    optimise(module, machine, vectorise=True)
    for name in signatures:
        module.get_function(_symbol(name)).name = name
    header: dict[str, Any] = {"signatures": signatures, "needs": external_symbols(module)}
    header["sources"] = _sources({"ppl", module_name.partition(".")[0]})
    return json.dumps(header).encode() + b"\n" + emit_object(module, machine)


def _sources(packages: set[str]) -> list[str]:
    """The files of these packages that have run, on which the code may therefore depend."""
    return sorted(
        name.replace(".", "/") + ("/__init__.py" if hasattr(module, "__path__") else ".py")
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] in packages and getattr(module, "__file__", None)
    )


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
