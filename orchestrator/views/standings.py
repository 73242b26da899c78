"""Machines against each other, by kind of work."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from enum import StrEnum

from benchfleet.kernels.case import format_bytes
from benchfleet.kernels.gpu.names import CPU
from benchfleet.kernels.vector.target import levels_of
from benchfleet.orchestrator.analysis.speeds import comparable_speeds
from benchfleet.orchestrator.analysis.standings import (
    Speeds,
    Standing,
    group_ratio,
    mean_ratio,
    standing,
)
from benchfleet.orchestrator.records import BUILT_IN, CaseRecord, Latest, NodeRecord
from benchfleet.orchestrator.reports.sheet import Column, Row, Sheet, field
from benchfleet.orchestrator.reports.speed_column import SpeedColumn
from benchfleet.orchestrator.reports.units import natural_order, quantity, times
from benchfleet.orchestrator.views.results import MEMORY, MEMORY_ALL

_CEILINGS = {
    "memory read, one core": (MEMORY, "bytes/s"),
    "memory read, all cores": (MEMORY_ALL, "bytes/s"),
    "f32 peak, one core": ("matmul/peak/f32", "flop/s"),
    "f32 peak, all cores": ("matmul/peak/f32/threads=all", "flop/s"),
}
_MOST_NAMES = 6


class Scope(StrEnum):
    CORE = "per core"
    MACHINE = "per machine"


def work_of(case: CaseRecord) -> str:
    """Its kind of work: a suite, with its project or device where that needs saying."""
    if case.project != BUILT_IN:
        return case.project if case.suite == case.project else f"{case.project}: {case.suite}"
    device = case.params.get("device", CPU)
    return case.suite if device == CPU else f"{case.suite} on {device}"


def _counts(case: CaseRecord, scope: Scope) -> bool:
    params = case.params
    if "core" not in params or params.get("device", CPU) != CPU:
        return True  # It has no thread count of ours.
    usual = params["core"] == "performance" and params.get("memory") == "local"
    threads = 1 if scope == Scope.CORE else "all"
    return usual and "isa" not in params and params.get("threads") == threads


def speeds_by_work(found: Sequence[Latest], scope: Scope) -> dict[str, Mapping[str, Speeds]]:
    """Return speeds by kind of work, with the built-in suites first, then by node and case."""
    cases = {result.case.id: result.case for result in found}
    by_case: dict[int, dict[str, Latest]] = defaultdict(dict)
    for result in found:
        by_case[result.case.id][result.node] = result
    speeds: dict[str, dict[str, dict[object, float]]] = defaultdict(dict)
    for case in sorted(cases.values(), key=lambda case: (case.project != BUILT_IN, work_of(case))):
        if not _counts(case, scope):
            continue
        by_node = speeds[work_of(case)]
        for node in by_case[case.id]:
            by_node.setdefault(node, {})  # A node that gets no speed is then named as left out.
        for node, speed in comparable_speeds(by_case[case.id]).items():
            by_node[node][case.id] = speed
    return dict(speeds)


def standings(found: Sequence[Latest], scope: Scope) -> dict[str, Standing]:
    return {work: standing(speeds) for work, speeds in speeds_by_work(found, scope).items()}


def name_some(nodes: Sequence[str]) -> str:
    """Return the first few names, and the number of the rest."""
    names, rest = ", ".join(nodes[:_MOST_NAMES]), len(nodes) - _MOST_NAMES
    return f"{names} and {rest} more" if rest > 0 else names


def left_out_note(by_work: Mapping[str, Standing]) -> str:
    """Return a sentence that names the nodes which have results but no score, if any do."""
    parts = [
        f"{name_some(stands.unranked)} from {work}"
        for work, stands in by_work.items()
        if stands.unranked
    ]
    return f"Left out, with too few comparable cases: {'; '.join(parts)}." if parts else ""


def _speed_column(title: str) -> Column:
    return SpeedColumn(title, lambda row: times(row["value"]), True)


def ratio_columns(title: str) -> list[Column]:
    def span(row: Row) -> str:
        return "" if row["low"] is None else f"{times(row['low'])} to {times(row['high'])}"

    return [_speed_column(title), Column("95% interval", span, True)]


def against_baseline(found: Sequence[Latest], baseline: str) -> Sheet:
    rows: list[Row] = []
    by_work = {}
    for scope in Scope:
        for work, speeds in speeds_by_work(found, scope).items():
            stands = standing(speeds, baseline)
            unranked = tuple(node for node in stands.unranked if node != baseline)
            by_work[f"{work} {scope}"] = replace(stands, unranked=unranked)
            for node in sorted(stands.scores.keys() - {baseline}):
                ratios = [speeds[node][case] / speeds[baseline][case] for case in stands.cases]
                ratio = vars(mean_ratio(ratios))
                counts = {"cases": len(stands.cases), "left_out": stands.left_out}
                rows.append({"work": work, "scope": scope, "node": node, **ratio, **counts})
    columns = [field("work"), field("scope", ""), field("node"), *ratio_columns("speed")]
    columns += [
        field("cases", right=True),
        Column("left out", lambda it: it["left_out"] or "", True),
    ]
    note = "Geometric means over the cases that are ok on all these machines. Above 1× is faster."
    note = f"{note} {left_out_note(by_work)}".strip()
    return Sheet(rows, columns, [note], title=f"Speed against {baseline}")


def differences(nodes: Sequence[NodeRecord], found: Iterable[Latest]) -> Sheet:
    """What may explain a difference in speed: a column for each node."""
    rates = {(it.node, it.case.name): it.rate for it in found if it.case.project == BUILT_IN}
    shared = frozenset.intersection(*(node.features for node in nodes))

    def facts(node: NodeRecord) -> dict[str, str | None]:
        fastest = _performance_types(node)
        caches = fastest[0]["caches"].items() if fastest else ()
        return {
            "cpu": node.cpu_name,
            "gpus": ", ".join(node.gpus),
            "architecture": node.arch,
            "cores": core_types(node),
            "caches": ", ".join(f"{it.upper()} {format_bytes(size)}" for it, size in caches),
            "features that not all have": " ".join(sorted(node.features - shared)),
            **{
                name: quantity(rates.get((node.name, case)), unit)
                for name, (case, unit) in _CEILINGS.items()
            },
        }

    known = {node.name: facts(node) for node in nodes}
    rows: list[Row] = [
        {"fact": fact, "of": {it: known[it][fact] for it in known}} for fact in known[nodes[0].name]
    ]

    def column(node: str) -> Column:
        return Column(node, lambda row: row["of"][node], wraps=True)

    told = [row for row in rows if any(row["of"].values())]
    return Sheet(told, [field("fact", ""), *map(column, known)], title="What differs")


def _performance_types(node: NodeRecord) -> list[Row]:
    return [core_type for core_type in node.core_types if core_type["role"] == "performance"]


def core_types(node: NodeRecord) -> str:
    """Return the count of each type of core, by role, or by name where roles would repeat."""
    if len(node.core_types) < 2:
        return str(node.cores or "")
    label = "name" if len(_performance_types(node)) > 1 else "role"
    return " + ".join(f"{core_type['count']} {core_type[label]}" for core_type in node.core_types)


def by_feature(nodes: Sequence[NodeRecord], found: Sequence[Latest], feature: str) -> Sheet:
    having, rows = {node.name for node in nodes if feature in node.features}, []
    by_work = {}
    for scope in Scope:
        for work, stands in standings(found, scope).items():
            by_work[f"{work} {scope}"] = stands
            groups = [
                [it for node, it in stands.scores.items() if (node in having) == has]
                for has in (True, False)
            ]
            if all(groups):
                ratio = vars(group_ratio(*groups))
                sizes = {
                    "with": len(groups[0]),
                    "without": len(groups[1]),
                    "cases": len(stands.cases),
                }
                rows.append({"work": work, "scope": scope, **ratio, **sizes})
    columns = [field("work"), field("scope", ""), *ratio_columns("speed")]
    columns += [field(it, f"nodes {it}", right=True) for it in ("with", "without")]
    note = (
        f"Above 1× is faster. These machines differ in more than {feature}: to see its own "
        f"worth, compare instruction sets on one. {left_out_note(by_work)}"
    ).strip()
    title = f"Nodes with {feature} against those without"
    return Sheet(rows, [*columns, field("cases", right=True)], [note], title=title)


def by_level(node: NodeRecord, found: Iterable[Latest]) -> Sheet:
    """Each instruction-set level against the lowest one measured."""
    levels = [it.name for it in levels_of(node.arch, node.features)]
    results: dict[str, dict[str, Latest]] = defaultdict(dict)
    for result in sorted(found, key=lambda result: "isa" in result.case.params):
        if levels and result.case.project == BUILT_IN and "core" in result.case.params:
            level = result.case.params.get("isa", levels[-1])
            # Each level is a case of its own, so the rates need not be in one unit.
            results[result.case.name.replace(f"/isa={level}", "")][level] = result._replace(
                rate=None
            )
    speeds = {case: comparable_speeds(by_isa) for case, by_isa in results.items()}
    rows = []
    for case in sorted(speeds, key=natural_order):
        if len(own := [it for it in levels if it in speeds[case]]) > 1:
            ratios = ((it, speeds[case][it] / speeds[case][own[0]]) for it in own)
            rows += [
                {"case": case, "level": it, "against": own[0], "value": value}
                for it, value in ratios
            ]
    columns = [field("case"), field("level"), _speed_column("speed")]
    return Sheet(rows, [*columns, field("against")], title=f"Instruction sets on {node.name}")
