"""Derives a machine's figures for a buyer: bandwidth, peaks, and bounds for a language model."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from benchfleet.agent.machine.energy import WATTS
from benchfleet.agent.machine.features import matrix_unit
from benchfleet.agent.names import short_revision
from benchfleet.kernels.matmul.cases import bytes_per_weight
from benchfleet.orchestrator.analysis import gpu_limits
from benchfleet.orchestrator.analysis.caches import memory_case, memory_read, read_curve
from benchfleet.orchestrator.analysis.ranked_cases import unlike_kernels
from benchfleet.orchestrator.analysis.roofline import leaves_amx_unused, narrow_speedup
from benchfleet.orchestrator.model.capabilities import POWER, PRICE, Basis, Figure, amount
from benchfleet.orchestrator.model.nodes import Node
from benchfleet.orchestrator.model.results import Result
from benchfleet.orchestrator.model.wording import name_some, quantity

PATTERNS = ("bandwidth/read", "matmul/peak", "matmul/decode")  # The cases that it draws on.
_MEMORY_ALL = "memory bandwidth, all cores"
_DECODE = "matmul/decode/q4/14336x1x4096/threads=all"
_PEAK_TYPES = ("f64", "f32", "bf16", "s8")
_WEIGHTS = {"q4": "4-bit", "q8": "8-bit", "bf16": "bf16"}
_GENERATING, _PROMPT = "generating, {} weights", "reading a prompt, {} weights"
# The figures that are also given per dollar and per watt.
_FOR_VALUE = ("f32 peak", _GENERATING.format("4-bit"), _PROMPT.format("8-bit"))


class Capabilities:
    """One node's figures, and what a reader should know of them."""

    def __init__(self, node: Node, results: Sequence[Result], model_weights: float) -> None:
        self._node, self._model_weights = node, model_weights
        self._results = {result.case: result for result in results if result.rates}
        self._missing: list[str] = []
        self.notes: list[str] = []
        if broken := [result.case for result in results if result.status.broken]:
            self.notes.append(f"these cases are broken, and give no figure: {name_some(broken)}")
        self._figures = {figure.name: figure for figure in self._measured()}
        self._figures |= {figure.name: figure for figure in self._bounds()}
        self.figures = [*self._figures.values(), *self._for_value(), *self._of_gpus(results)]
        if self._missing:
            command = f"benchfleet run {' '.join(self._missing)}"
            where = f" --on node={node.name}" if node.in_fleet else ""
            self.notes.append(f"some figures have no result. Run: {command}{where}")
        if self.figures and not node.caches:
            self.notes.append(
                "its caches' sizes are not known, so a memory figure may be a cache's"
            )
        if self.figures and not node.memory_bytes:
            self.notes.append("its memory's size is not known, so the weights may not fit")
        if len({kind.role for kind in node.core_types}) > 1:
            self.notes.append("all figures are of its performance cores alone")

    def _figure(self, name: str, result: Result) -> Figure:
        unit, rate = next(iter(result.rates.items()))
        # The result's interval is of its time, so the ends change places.
        low, high = (end and rate * (result.value or 0) / end for end in (result.high, result.low))
        details = low, high, result.case, result.warning
        return Figure(self._node.name, name, rate, unit, Basis.MEASURED, *details)

    def _measured(self) -> Iterator[Figure]:
        caches, cores = self._node.caches, self._node.usable_cores.get("performance", 1)
        for name, threads in (("memory bandwidth, one core", 1), (_MEMORY_ALL, "all")):
            curve = read_curve(self._results.values(), threads=threads)
            if result := memory_read(curve, caches):
                yield self._figure(name, result)
            else:
                self._missing.append(memory_case(caches, None if threads == 1 else cores))
        for dtype in _PEAK_TYPES:
            case = f"matmul/peak/{dtype}/threads=all"
            if case in self._results:
                yield self._figure(f"{dtype} peak", self._results[case])
            else:
                self._missing.append(case)
        if _DECODE in self._results:
            yield self._figure("4-bit weights multiplied", self._results[_DECODE])
        else:
            self._missing.append(_DECODE)

    def _of_gpus(self, results: Sequence[Result]) -> Iterator[Figure]:
        measured = gpu_limits.rooflines(results)
        for roofs in measured:
            if roofs.bandwidth:
                yield self._figure(f"{roofs.place}: memory bandwidth", roofs.bandwidth)
            for dtype, result in roofs.products.items():
                yield self._figure(f"{roofs.place}: fastest {dtype} product", result)
            self.notes += [roofs.caution] if roofs.caution else []
        if len(measured) < len(self._node.gpus):
            self.notes.append("a GPU has no results. Run: benchfleet run device=all")
        if self._node.gpus:
            self.notes.append("the bounds, and the figures per dollar and watt, are its CPU's")

    def _bounds(self) -> Iterator[Figure]:
        """Each new token reads every weight once. Each of a prompt's multiplies by every weight."""
        sizes = {dtype: self._model_weights * bytes_per_weight(dtype) for dtype in _WEIGHTS}
        memory = self._node.memory_bytes or float("inf")
        fitting = [dtype for dtype in _WEIGHTS if sizes[dtype] <= memory]
        if too_large := [_WEIGHTS[dtype] for dtype in _WEIGHTS if dtype not in fitting]:
            room = quantity(memory, "B")
            self.notes.append(
                f"{' and '.join(too_large)} weights do not fit in its {room} of memory"
            )
        # The kernel for weights is a sweep of memory too, and may be the faster one.
        sweeps = filter(None, map(self._figures.get, (_MEMORY_ALL, "4-bit weights multiplied")))
        if _MEMORY_ALL in self._figures:
            bandwidth = max(sweeps, key=lambda figure: figure.value)
            for dtype in fitting:
                yield _bound(bandwidth, _GENERATING.format(_WEIGHTS[dtype]), 1 / sizes[dtype])
        unit = matrix_unit(self._node.cpu_name or "", self._node.features)
        for dtype, peak_type in (("q8", "s8"), ("bf16", "bf16")):
            if dtype not in fitting or not (peak := self._figures.get(f"{peak_type} peak")):
                continue
            result = self._results[str(peak.case)]
            if unit and (unit != "AMX" or leaves_amx_unused(result)):
                self.notes.append(
                    f"its peaks leave out its matrix unit ({unit}), so they bound no prompt"
                )
                continue
            speedup = narrow_speedup(result) if dtype == "q8" else 1
            yield _bound(peak, _PROMPT.format(_WEIGHTS[dtype]), speedup / (2 * self._model_weights))

    def _for_value(self) -> Iterator[Figure]:
        chosen = [self._figures[name] for name in _FOR_VALUE if name in self._figures]
        forms = {PRICE: ("$", "per dollar"), POWER: ("W", "per rated watt")}
        for label, (unit, per) in forms.items():
            if (text := self._node.labels.get(label)) is None:
                continue
            if not (value := amount(label, text)):
                self.notes.append(f'its label {label}="{text}" is not a number above 0, in {unit}')
                continue
            yield Figure(self._node.name, label, value, unit, Basis.LABEL)
            yield from (
                _scaled(figure, f"{figure.name}, {per}", 1 / value, f"{figure.unit}/{unit}")
                for figure in chosen
            )
        for figure in chosen:
            counters: Mapping[str, float] = self._results[str(figure.case)].counters or {}
            if watts := counters.get(WATTS):
                name = f"{figure.name}, per measured watt of the CPU"
                yield _scaled(figure, name, 1 / watts, f"{figure.unit}/W")


def code_notes(results: Sequence[Result]) -> list[str]:
    """Return warnings if figures that stand side by side come from different code."""
    by_case, nodes = defaultdict(list), defaultdict(set)
    for result in results:
        by_case[result.case].append(result)
    for alike in by_case.values():
        for result in alike if len({result.revision for result in alike}) > 1 else ():
            nodes[short_revision(result.revision) or "no revision"].add(result.node)
    where = "; ".join(f"{name_some(sorted(names))} at {name}" for name, names in nodes.items())
    if where:
        return [f"Some figures are of different code, and cannot be compared: {where}."]
    return list(filter(None, [unlike_kernels(results)]))


def _bound(figure: Figure, name: str, factor: float) -> Figure:
    return replace(_scaled(figure, name, factor, "tokens/s"), basis=Basis.BOUND)


def _scaled(figure: Figure, name: str, factor: float, unit: str) -> Figure:
    low, high = (end and end * factor for end in (figure.low, figure.high))
    return replace(figure, name=name, value=figure.value * factor, unit=unit, low=low, high=high)
