"""Routines: traced functions that Numba-compiled code can call."""

from collections.abc import Callable
from inspect import signature

import llvmlite.binding as llvm
from llvmlite import ir
from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from benchfleet.kernels.vector.control import Int
from benchfleet.kernels.vector.target import Target
from benchfleet.kernels.vector.trace import I64, Ir, builder, tracing

Body = Callable[..., Int | None]


class Routine:
    """A machine-code function of 64-bit integers. It is traced only when a caller is compiled."""

    def __init__(self, name: str, body: Body, *, narrow: bool = False) -> None:
        """`name` is unique to what `body` traces for one target: it keys the compile cache.

        A `narrow` routine has vectors of half the target's width.
        """
        self.__name__, self._body, self._narrow = name, body, narrow
        typing = type(name, (AbstractTemplate,), {"key": self, "generic": _signature})
        infer_global(self, types.Function(typing))
        lower_builtin(self, types.VarArg(types.Integer))(self._lower)

    def __call__(self, *arguments: int) -> int:
        raise TypeError(f"{self.__name__} can be called only from compiled code")

    def _lower(self, context: Ir, emit: Ir, call: Ir, arguments: list[Ir]) -> Ir:
        function = self._define(emit.module, Target.of_process())
        function.linkage = "internal"
        return emit.call(function, arguments)

    def _define(self, module: Ir, target: Target) -> Ir:
        if self.__name__ in module.globals:
            return module.globals[self.__name__]
        arity = len(signature(self._body).parameters)
        function = ir.Function(module, ir.FunctionType(I64, [I64] * arity), self.__name__)
        # Not inlined, so that it is the same code wherever it is called. Without "no-builtins",
        # which llvmlite's own list lacks, LLVM would replace a copy loop by a call to memcpy.
        set.update(function.attributes, ["noinline", "nounwind", '"no-builtins"'])
        with tracing(function, target.halved() if self._narrow else target):
            result = self._body(*map(Int, function.args))
            builder().ret(I64(0) if result is None else result.ir)
        return function

    def assembly(self, target: Target, triple: str | None = None, cpu: str | None = None) -> str:
        """This routine's assembly for any target, from any host."""
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        source = ir.Module()
        source.triple = triple or f"{target.level.arch}-unknown-linux-gnu"
        machine = llvm.Target.from_triple(source.triple).create_target_machine(
            cpu or target.level.llvm_cpu, target.llvm_features, opt=3, codemodel="small"
        )
        source.data_layout = str(machine.target_data)
        self._define(source, target)
        module = llvm.parse_assembly(str(source))
        module.verify()
        passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(3))
        passes.getModulePassManager().run(module, passes)
        return str(machine.emit_assembly(module))


def _signature(template: Ir, arguments: Ir, keywords: Ir) -> Ir:
    return types.int64(*[types.int64] * len(arguments))


def routine(body: Body) -> Routine:
    """Declare a routine that has no variants."""
    return Routine(f"benchfleet_{body.__name__}", body)
