"""Sets a result against the limit that binds it: its node's bandwidth, or one of its peaks."""

from collections import defaultdict
from collections.abc import Iterable

from benchfleet.kernels import catalog
from benchfleet.kernels.case import BadCase, Case, format_bytes
from benchfleet.kernels.matmul.cases import LIBRARIES, NO_MATRIX_UNIT
from benchfleet.kernels.suite import BLOCK, BLOCK_BYTES, DIVISIONS, MULTIPLIES, OPERATIONS, Cost
from benchfleet.orchestrator.analysis.caches import memory_read
from benchfleet.orchestrator.model.nodes import CacheSizes
from benchfleet.orchestrator.model.options import BUILT_IN
from benchfleet.orchestrator.model.results import Limit, Result

_SWEEPS = ("read", "write", "copy", "triad")
CEILING_PATTERNS = (*(f"bandwidth/{op}" for op in _SWEEPS), "matmul/peak")
_SPAN = 8  # A bandwidth stands for footprints from its own size to this many times it.
_EVIDENTLY_BOUND = 2 / 3  # A kernel this near its bandwidth is bound by it, whatever it computes.
# A share beyond these shows that the limit is not one: a library has a unit that the peak did
# not measure, or the ceiling is from older kernels or a disturbed run.
_MOST_FOR_A_LIBRARY, _MOST_SHARE = 1.1, 1.5
_SCALING = 3  # Vector operations that convert, scale and add one block's sum.
_PEAK_NAMES = {"add": "vector instruction", "divide": "division"}

_Setup = tuple[str, str | None, str, int | None]  # Node, cpu, core type and threads.


class Rooflines:
    def __init__(self, ceilings: Iterable[Result], caches: CacheSizes) -> None:
        """Learn the limits from the latest results that match CEILING_PATTERNS."""
        self._bandwidth: dict[_Setup, dict[int, Result]] = defaultdict(dict)
        self._reading: dict[_Setup, dict[int, Result]] = defaultdict(dict)
        self._caches = caches
        self._peaks: dict[tuple[_Setup, str | None], dict[str, Result]] = defaultdict(dict)
        self._all_cores: dict[tuple[str, str | None, str], int] = {}
        for result in ceilings:
            local = result.params.get("memory") == "local"
            if not (result.rates and result.project == BUILT_IN and local) or result.device:
                continue
            setup = _setup(result)
            if result.params["threads"] == "all" and result.threads:
                # A run under `taskset` may have replaced only some of the ceilings.
                self._all_cores[setup[:3]] = max(result.threads, self._all_cores.get(setup[:3], 0))
            if result.suite != "bandwidth":
                self._peaks[setup, _level(result)][result.params["dtype"]] = result
                continue
            size, curve = result.params["bytes"], self._bandwidth[setup]
            curve[size] = max(result, curve.get(size, result), key=_rate)  # At any level.
            if result.params["op"] == "read" and "isa" not in result.params:
                self._reading[setup][size] = result

    def limit(self, result: Result) -> Limit | None:
        """Return a result's limit; None for a ceiling, or if the one that binds is not known."""
        if result.project != BUILT_IN or not result.value or not result.threads:
            return None
        try:
            case = catalog.parse(result.case)
        except BadCase:
            return None
        if case.suite == "bandwidth" or case.op == "peak":
            return None
        where = _setup(result)[:3]
        cores = result.threads  # More threads than cores have the limits of all cores.
        if case.settings.threads != "all":
            cores = min(cores, self._all_cores.get(where, cores))
        setup = (*where, cores)
        cost, peaks = catalog.cost(case, result.threads), self._peaks[setup, _level(result)]
        by_bandwidth = self._bandwidth_seconds(setup, cost, result.clock_hz)
        arithmetic = _arithmetic(case, cost, result)
        all_peaks_known = arithmetic and arithmetic.keys() <= peaks.keys()
        least_seconds = by_bandwidth | {
            f"{_PEAK_NAMES.get(name, name)} peak": amount / _rate(peaks[name], result.clock_hz)
            for name, amount in arithmetic.items()
            if name in peaks
        }
        if not least_seconds:
            return None
        source, seconds = max(least_seconds.items(), key=lambda pair: pair[1])
        share = seconds / result.value
        unit = "bytes/s" if "bytes/s" in cost.work else next(iter(cost.work))
        if share < _EVIDENTLY_BOUND and not (all_peaks_known and by_bandwidth):
            return None  # A limit that is not measured may be the one that binds.
        if share > (_MOST_FOR_A_LIBRARY if case.op in LIBRARIES else _MOST_SHARE):
            return None
        return Limit(cost.work[unit] / seconds, unit, source, share)

    def _bandwidth_seconds(
        self, setup: _Setup, cost: Cost, clock: float | None
    ) -> dict[str, float]:
        """Return the least time that a call's bytes take, under the name of that limit."""
        if cost.uncached:
            memory = memory_read(self._reading[setup], self._caches.get(setup[1:3], {}))
            return {"memory read": cost.footprint / max(memory.rates.values())} if memory else {}
        curve, share = self._bandwidth[setup], cost.footprint / (setup[-1] or 1)
        if not (sizes := [size for size in curve if share / _SPAN <= size <= share]):
            return {}
        is_in_l1 = max(sizes) <= self._caches.get(setup[1:3], {}).get("l1d", 0)
        rate = _rate(curve[max(sizes)], clock if is_in_l1 else None)
        return {f"bandwidth at {format_bytes(max(sizes))}": cost.footprint / rate}


def _rate(ceiling: Result, clock: float | None = None) -> float:
    """Return a ceiling's rate. One that the core bounds is taken to a result's own `clock`."""
    return max(ceiling.rates.values()) * (
        clock / ceiling.clock_hz if clock and ceiling.clock_hz else 1
    )


def _arithmetic(case: Case, cost: Cost, result: Result) -> dict[str, float]:
    """Return a call's work for each peak that limits it, in that peak's unit, if known."""
    if operations := cost.operations or cost.work.get("flop/s") or cost.work.get("op/s"):
        if case.dtype in BLOCK_BYTES:
            speedup = narrow_speedup(result) if case.dtype == "q4" else 1
            return {"s8": operations / speedup, "add": _SCALING * operations / (2 * BLOCK)}
        return {"f32" if case.dtype == "f16" else str(case.dtype): operations}
    counters, elements = result.counters or {}, cost.work["elements/s"]
    # The f32 peak counts a multiply-add as two operations.
    kinds = (("f32", MULTIPLIES, 2), ("divide", DIVISIONS, 1), ("add", OPERATIONS, 1))
    return {
        peak: counters[name] * each * elements for peak, name, each in kinds if name in counters
    }


def narrow_speedup(result: Result) -> int:
    """Return how many times the s8 peak a product can reach if its sums may fit 16 bits.

    Without VNNI, x86 has a byte multiply that is twice as fast, and saturates on general s8.
    """
    vnni = {None: {"avx512vnni", "avxvnni"}, "avx512": {"avx512vnni"}, "avx2": {"avxvnni"}}
    has_vnni = vnni.get(result.params.get("isa"), set()) & result.features
    exact_form = result.params.get("isa") in ("scalar", "amx") or has_vnni
    return 2 if result.arch == "x86_64" and not exact_form else 1


def _level(result: Result) -> str | None:
    """Return a result's instruction-set level; None for the best. 0.1.0 never used AMX."""
    return result.params.get("isa") or ("avx512" if leaves_amx_unused(result) else None)


def leaves_amx_unused(result: Result) -> bool:
    return f"{NO_MATRIX_UNIT} (AMX)" in (result.reason or "")


def _setup(result: Result) -> _Setup:
    return result.node, result.cpu, result.params.get("core", "performance"), result.threads
