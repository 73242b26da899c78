"""Sets a result against its machine's limit: that node's own bandwidth and arithmetic peak."""

from collections import defaultdict
from collections.abc import Iterable

from benchfleet.kernels import catalog
from benchfleet.kernels.case import BadCase, format_bytes
from benchfleet.orchestrator.model.options import BUILT_IN
from benchfleet.orchestrator.model.results import Limit, Result

_SWEEPS = ("read", "write", "copy", "triad")
CEILING_PATTERNS = (*(f"bandwidth/{op}" for op in _SWEEPS), "matmul/peak")
_SPAN = 8  # A bandwidth stands for footprints from its own size to this many times it.

_Setup = tuple[str, str | None, str, int | None]  # Node, cpu, core type and threads.


class Rooflines:
    def __init__(self, ceilings: Iterable[Result]) -> None:
        """Learn the limits from the latest results that match CEILING_PATTERNS."""
        self._bandwidth: dict[_Setup, dict[int, float]] = defaultdict(dict)
        self._peak: dict[tuple[_Setup, str], float] = {}
        self._all_cores: dict[tuple[str, str | None, str], int] = {}
        for result in ceilings:
            local = result.params.get("memory") == "local"
            if not (result.rates and result.project == BUILT_IN and local) or result.device:
                continue
            setup, rate = _setup(result), max(result.rates.values())
            if result.params["threads"] == "all" and result.threads:
                self._all_cores[setup[:3]] = result.threads
            if result.suite == "bandwidth":  # The fastest sweep of any kind, at any level.
                size = result.params["bytes"]
                self._bandwidth[setup][size] = max(rate, self._bandwidth[setup].get(size, 0))
            else:
                key = setup, result.params["dtype"]
                self._peak[key] = max(rate, self._peak.get(key, 0))

    def limit(self, result: Result) -> Limit | None:
        """Return a result's limit; None for a ceiling, or if the node's are not measured."""
        if result.project != BUILT_IN or not result.value or not result.threads:
            return None
        try:
            case = catalog.parse(result.case)
        except BadCase:
            return None
        if case.suite == "bandwidth" or case.op == "peak":
            return None
        where = _setup(result)[:3]
        threads = min(result.threads, self._all_cores.get(where, result.threads))
        cost = catalog.cost(case, result.threads)
        unit = "bytes/s" if "bytes/s" in cost.work else next(iter(cost.work))
        least_seconds = {}
        curve, share = self._bandwidth[*where, threads], cost.footprint / threads
        if sizes := [size for size in curve if share / _SPAN <= size <= share]:
            source = f"bandwidth at {format_bytes(max(sizes))}"
            least_seconds[source] = cost.footprint / curve[max(sizes)]
        if case.suite == "matmul":
            dtype = "f32" if case.dtype == "f16" else str(case.dtype)  # f16 is summed in f32.
            if ((*where, threads), dtype) not in self._peak:
                return None
            least_seconds[f"{dtype} peak"] = cost.work[unit] / self._peak[(*where, threads), dtype]
        if not least_seconds:
            return None
        source, seconds = max(least_seconds.items(), key=lambda pair: pair[1])
        return Limit(cost.work[unit] / seconds, unit, source, seconds / result.value)


def _setup(result: Result) -> _Setup:
    return result.node, result.cpu, result.params.get("core", "performance"), result.threads
