"""The kinds of work, and the cases on which machines are ranked in each."""

from collections import defaultdict
from collections.abc import Iterable

from benchfleet.kernels import catalog
from benchfleet.kernels.gpu.names import CPU, TRITON
from benchfleet.orchestrator.model.options import BUILT_IN
from benchfleet.orchestrator.model.results import Result, Series
from benchfleet.orchestrator.model.speeds import Scope
from benchfleet.orchestrator.model.wording import joined, name_some

Code = tuple[str | None, bool]  # A revision, and whether the tree differed from it.

_PRODUCTS = ("gemm/f32/1024x1024x1024", "blas/f32/1024x1024x1024")
_QUANTIZING = ("quantize/f32-u8/4194304", "dequantize/u8-f32/4194304", "requantize/s32-u8/4194304")
_MAPS = ("sigmoid", "tanh", "clamp")
# By suite: the cases on one core, and those on all. Each is real work, unlike a peak, and is in
# the quick profile. The reads go from L1 to memory.
_ON_CPU = {
    "bandwidth": (
        [f"read/{size}" for size in ("16KiB", "256KiB", "8MiB", "256MiB")],
        [f"read/{size}" for size in ("16KiB", "256KiB", "2MiB", "64MiB")],
    ),
    "matmul": (_PRODUCTS, (*_PRODUCTS, "decode/q4/14336x1x4096")),
    "quantize": (_QUANTIZING, _QUANTIZING),
    "unary": ([f"{op}/f32/3840" for op in _MAPS], [f"{op}/f32/32640" for op in _MAPS]),
}


def code_of(result: Result) -> Code:
    """Return what two results must have in common to be of the same code."""
    return result.revision, result.dirty


def unlike_kernels(results: Iterable[Result]) -> str:
    """Return a warning if built-in results come from several versions of the kernels."""
    nodes = defaultdict(set)
    for result in results:
        if result.kernels and result.value and is_built_in(result):
            nodes[result.kernels].add(result.node)
    where = "; ".join(f"{name_some(sorted(nodes[name]))} with {name}" for name in sorted(nodes))
    warning = f"Different versions of benchfleet's kernels may explain a difference: {where}."
    return warning if len(nodes) > 1 else ""


def is_built_in(series: Series) -> bool:
    return series.project == BUILT_IN and series.suite in catalog.SUITES


def work_of(series: Series) -> str:
    """Return a case's kind of work: its suite, with its project or device where that matters."""
    if series.project != BUILT_IN:
        return joined(series.project, series.suite != series.project and series.suite, by=": ")
    device = series.params.get("device", CPU)
    backend = f" with {series.params['backend']}" if "backend" in series.params else ""
    return series.suite if device == CPU else f"{series.suite} on {device}{backend}"


def in_scope(series: Series, scope: Scope) -> bool:
    """Return whether a case has that scope's thread count, and no other setting."""
    params = series.params
    if "core" not in params or params.get("device", CPU) != CPU:
        return True  # It has no thread count of ours.
    usual = params["core"] == "performance" and params.get("memory") == "local"
    threads = 1 if scope == Scope.CORE else "all"
    return usual and "isa" not in params and params.get("threads") == threads


def built_in_cases(series: Series, scope: Scope) -> list[str]:
    """Return the cases that rank a built-in case's kind of work: none if no quick run has it."""
    device, suite = series.params.get("device", CPU), catalog.SUITES[series.suite]
    if device == CPU:
        one_core, all_cores = _ON_CPU.get(suite.name, ((), ()))
        if scope == Scope.CORE:
            return [f"{suite.name}/{name}" for name in one_core]
        return [f"{suite.name}/{name}/threads=all" for name in all_cores]
    if "+" in device:
        return []
    if series.params.get("backend") == TRITON:
        return [f"{name}/device={device}/backend={TRITON}" for name in suite.quick_native]
    return [f"{name}/device={device}" for name in suite.quick_on_gpu]
