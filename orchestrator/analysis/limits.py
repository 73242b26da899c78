"""Picks out what one machine's built-in results show: its headlines, roofs and thread scaling."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from benchfleet.kernels import catalog
from benchfleet.kernels.case import BadCase
from benchfleet.kernels.gpu.names import CPU
from benchfleet.orchestrator.analysis.caches import memory_read, memory_reads
from benchfleet.orchestrator.model.nodes import CacheSizes, Node
from benchfleet.orchestrator.model.options import BUILT_IN
from benchfleet.orchestrator.model.results import Headline, Result
from benchfleet.orchestrator.model.speeds import Ceilings, Roofline
from benchfleet.orchestrator.model.wording import counted

_HEADLINES = {
    "unary/sigmoid/f32/3840": "f32 sigmoid in L1",
    "matmul/gemm/f32/1024x1024x1024": "f32 gemm, one core",
    "matmul/gemm/f32/1024x1024x1024/threads=all": "f32 gemm, all cores",
    "matmul/gemm/s8/1024x1024x1024/threads=all": "int8 gemm, all cores",
    "matmul/decode/q4/14336x1x4096/threads=all": "4-bit weights, all cores",
}
_PEAKS = {
    "f32 peak, one core": "matmul/peak/f32",
    "f32 peak, all cores": "matmul/peak/f32/threads=all",
}
_SCALED = ("read", "triad", "sigmoid", "quantize", "gemm", "peak")  # As many as fit in one chart.


def usual(results: Sequence[Result]) -> list[Result]:
    """Return the built-in results on the CPU that have no setting but a thread count."""
    plain = {"core": "performance", "memory": "local"}.items()
    return [
        result
        for result in results
        if result.project == BUILT_IN and result.rates and "isa" not in result.params
        if plain <= result.params.items() and result.params.get("device", CPU) == CPU
    ]


def on_other_cores(nodes: Iterable[Node], results: Sequence[Result]) -> list[Result]:
    """Return the results for all cores that ran on another number than their node now has."""
    usable = {node.name: node.usable_cores.get("performance") for node in nodes}
    return [
        result
        for result in usual(results)
        if result.params.get("threads") == "all" and result.threads
        if usable.get(result.node) not in (None, result.threads)
    ]


def core_notes(nodes: Sequence[Node], results: Sequence[Result]) -> list[str]:
    """Return a warning for each node whose usable cores changed after it measured all of them."""
    cases = defaultdict(list)
    for result in on_other_cores(nodes, results):
        cases[result.node, result.threads or 0].append(result.case)
    return [
        f"{node} ran {counted(len(names), 'case')} for all cores on {counted(cores, 'core')}, "
        "which is not the number that it uses now. Measure it again: benchfleet run --built-in"
        for (node, cores), names in sorted(cases.items())
    ]


def headlines(results: Sequence[Result], caches: CacheSizes) -> list[Headline]:
    """Return a few named figures for each node, each with its limit if that is known."""
    by_node, found = defaultdict[str, dict[str, Result]](dict), list[Headline]()
    for result in usual(results):
        by_node[result.node][result.case] = result
    for node, known in sorted(by_node.items()):
        sizes = caches.get((next(iter(known.values())).cpu, "performance"), {})
        named = memory_reads(list(known.values()), sizes)
        named |= {name: known.get(case) for case, name in _HEADLINES.items()}
        found += [
            Headline(
                name,
                node,
                result.rates,
                result.limit,
                result.warning,
                result.clock_hz,
                result.threads,
            )
            for name, result in named.items()
            if result
        ]
    return found


def ceilings(results: Sequence[Result], caches: Mapping[str, int]) -> Ceilings:
    """Return the limits that most explain a node's speed, from its results."""
    known = {result.case: result for result in usual(results)}
    peaks = {name: known.get(case) for name, case in _PEAKS.items()}
    return memory_reads(results, caches) | peaks


def roofline(results: Sequence[Result], caches: Mapping[str, int]) -> Roofline | None:
    """Return the f32 roofs, and the f32 products under them, from results of one thread count."""
    floats = [
        result
        for result in results
        if result.params.get("dtype") == "f32" and "flop/s" in result.rates
    ]
    peak = next(
        (result.rates["flop/s"] for result in floats if result.params["op"] == "peak"), None
    )
    sweeps = (
        result for result in results if result.params["op"] == "read" and "bytes/s" in result.rates
    )
    reads = {result.params["bytes"]: result for result in sweeps}
    if not (peak and reads):
        return None
    slopes, kernels = {"cache": max(result.rates["bytes/s"] for result in reads.values())}, []
    if memory := memory_read(reads, caches):
        slopes["memory"] = memory.rates["bytes/s"]
    for result in floats:
        with suppress(BadCase):
            cost = catalog.cost(catalog.parse(result.case), result.threads or 1)
            kernels += [(result, cost.work["flop/s"] / cost.footprint)] if cost.footprint else []
    return Roofline(peak, slopes, kernels)


def speedups(results: Sequence[Result]) -> dict[str, dict[int, float]]:
    """Return the speed-up by thread count, for each operator's largest case that has several."""
    single = {result.case: result for result in usual(results) if result.threads == 1}
    found: dict[str, dict[int, float]] = defaultdict(dict)
    for result in usual(results):
        if result.threads and (base := single.get(result.case.partition("/threads=")[0])):
            unit, rate = next(iter(base.rates.items()))
            if rate and unit in result.rates:
                found[base.case][result.threads] = result.rates[unit] / rate
    by_size = sorted(single.values(), key=lambda result: result.value or 0)
    largest = {
        result.params["op"]: result.case for result in by_size if len(found[result.case]) > 1
    }
    chosen = [case for op, case in largest.items() if op in _SCALED]
    return {case: found[case] for case in chosen or list(largest.values())[: len(_SCALED)]}
