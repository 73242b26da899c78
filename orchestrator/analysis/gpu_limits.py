"""Each GPU's roofline: its memory's bandwidth, and its fastest product in each type."""

from collections.abc import Sequence
from contextlib import suppress

from benchfleet.kernels import catalog
from benchfleet.kernels.bandwidth.cases import GPU_MEMORY_COPY
from benchfleet.kernels.case import BadCase
from benchfleet.orchestrator.analysis.grouping import grouped
from benchfleet.orchestrator.model.options import BUILT_IN
from benchfleet.orchestrator.model.results import Result
from benchfleet.orchestrator.model.speeds import GpuRoofline

PATTERNS = tuple(f"{name}/device=all" for name in ("bandwidth/copy", "matmul/gemm", "matmul/torch"))
_TYPES = ("f32", "tf32", "f16", "bf16", "fp8", "s8")


def rooflines(results: Sequence[Result]) -> list[GpuRoofline]:
    """Return the roofline of each of a node's GPUs, from the card that is now in that place."""
    on_one = [
        result
        for result in results
        if result.project == BUILT_IN and result.rates and result.device
        if (place := result.params.get("device", "")).startswith("gpu") and "+" not in place
    ]
    found = []
    for place, in_place in sorted(grouped(on_one, lambda result: result.params["device"]).items()):
        card = max(in_place, key=lambda result: result.measured_at).device_key
        found.append(
            _roofline(str(place), [result for result in in_place if result.device_key == card])
        )
    return [roofs for roofs in found if roofs.bandwidth or roofs.products]


def _rate(result: Result) -> float:
    return max(result.rates.values())


def _roofline(place: str, results: Sequence[Result]) -> GpuRoofline:
    copies = (result for result in results if result.params["op"] == "copy")
    # The largest copy is the one that a cache helps least.
    memory = max(
        (result for result in copies if result.params["bytes"] >= GPU_MEMORY_COPY),
        key=lambda result: (result.params["bytes"], _rate(result)),
        default=None,
    )
    products = [result for result in results if result.params["op"] in ("gemm", "torch")]
    by_type, kernels = grouped(products, lambda result: result.params["dtype"]), []
    for result in products:
        with suppress(BadCase):
            cost = catalog.cost(catalog.parse(result.case), 1)
            kernels.append((result, max(cost.work.values()) / cost.footprint))
    best = {dtype: max(by_type[dtype], key=_rate) for dtype in _TYPES if dtype in by_type}
    return GpuRoofline(place, str(results[0].device), memory, best, kernels)
