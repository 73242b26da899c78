"""Compiles a Numba function, with the routines that it calls, for another machine.

Numba compiles only for its own, but code that works on integers alone has the same IR everywhere.
"""

from collections.abc import Callable

import llvmlite.binding as llvm
import numba
from llvmlite import ir

from benchfleet.kernels.vector import routine
from benchfleet.kernels.vector.target import Target
from benchfleet.kernels.vector.threads import nanoseconds


def object_code(
    function: Callable[..., object], arguments: tuple[object, ...], symbol: str, target: Target
) -> bytes:
    """Return an ELF object that defines `symbol`. The target's program provides the clock."""
    with routine.only_declared() as called:
        compiled = numba.njit(function, no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False)
        compiled.compile(tuple(map(numba.typeof, arguments)))
    (result,) = compiled.overloads.values()
    machine, source = routine.machine_for(target), ir.Module()
    for callee in called - {nanoseconds}:
        callee.define(source, target)
    parts = [llvm.parse_assembly(text) for text in (result.library.get_llvm_str(), str(source))]
    for part in parts:
        part.triple, part.data_layout = machine.triple, str(machine.target_data)
    (module := parts[0]).link_in(parts[1])
    module.get_function(result.fndesc.llvm_func_name).name = symbol
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != symbol and not value.name.startswith("llvm."):
            value.linkage = "internal"
    return bytes(machine.emit_object(routine.optimised(module, machine)))
