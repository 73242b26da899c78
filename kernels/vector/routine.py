"""Routines: traced functions that Numba-compiled code can call."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from inspect import signature

import llvmlite.binding as llvm
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from benchfleet.kernels.vector.control import Int
from benchfleet.kernels.vector.target import Target
from benchfleet.kernels.vector.trace import I64, Ir, builder, tracing

Body = Callable[..., Int | None]

_TRIPLES, _ABIS = {"arm": "armv7-unknown-linux-gnueabihf"}, {"riscv64": "lp64d"}
_declared: ContextVar["set[Routine] | None"] = ContextVar("declared", default=None)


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
        if (called := _declared.get()) is not None:
            called.add(self)
            llvm.add_symbol(self.__name__, 1)  # Numba links it for this host, where it never runs.
            return emit.call(
                get_or_insert_function(emit.module, self._type(), self.__name__), arguments
            )
        function = self.define(emit.module, Target.of_process())
        function.linkage = "internal"
        return emit.call(function, arguments)

    def _type(self) -> Ir:
        return ir.FunctionType(I64, [I64] * len(signature(self._body).parameters))

    def define(self, module: Ir, target: Target) -> Ir:
        if self.__name__ in module.globals:
            return module.globals[self.__name__]
        function = ir.Function(module, self._type(), self.__name__)
        # Not inlined, so that it is the same code wherever it is called. Without "no-builtins",
        # which llvmlite's own list lacks, LLVM would replace a copy loop by a call to memcpy.
        set.update(function.attributes, ["noinline", "nounwind", '"no-builtins"'])
        with tracing(function, target.halved() if self._narrow else target):
            result = self._body(*map(Int, function.args))
            builder().ret(I64(0) if result is None else result.ir)
        return function

    def assembly(self, target: Target, triple: str | None = None, cpu: str | None = None) -> str:
        """This routine's assembly for any target, from any host."""
        machine, source = machine_for(target, triple, cpu), ir.Module()
        source.triple, source.data_layout = machine.triple, str(machine.target_data)
        self.define(source, target)
        return str(machine.emit_assembly(optimised(llvm.parse_assembly(str(source)), machine)))


def machine_for(target: Target, triple: str | None = None, cpu: str | None = None) -> Ir:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    arch = target.level.arch
    return llvm.Target.from_triple(
        triple or _TRIPLES.get(arch, f"{arch}-unknown-linux-gnu")
    ).create_target_machine(
        cpu or target.level.llvm_cpu,
        target.llvm_features,
        opt=3,
        codemodel="small",
        abiname=_ABIS.get(arch, ""),
        reloc="pic" if arch == "riscv64" else "default",
    )


def optimised(module: Ir, machine: Ir) -> Ir:
    module.verify()
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(3))
    passes.getModulePassManager().run(module, passes)
    return module


@contextmanager
def only_declared() -> Iterator[set[Routine]]:
    """Have Numba leave out the code of routines, and yield the set of those that are called."""
    token = _declared.set(called := set[Routine]())
    try:
        yield called
    finally:
        _declared.reset(token)


def _signature(template: Ir, arguments: Ir, keywords: Ir) -> Ir:
    return types.int64(*[types.int64] * len(arguments))


def routine(body: Body) -> Routine:
    """Declare a routine that has no variants."""
    return Routine(f"benchfleet_{body.__name__}", body)
