"""Machines against each other, by kind of work."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum

from benchfleet.kernels.case import format_bytes
from benchfleet.kernels.gpu.names import CPU
from benchfleet.kernels.vector.target import levels_of
from benchfleet.orchestrator.analysis.standings import (
    Speeds,
    Standing,
    group_ratio,
    mean_ratio,
    standing,
)
from benchfleet.orchestrator.records import BUILT_IN, CaseRecord, Latest, NodeRecord
from benchfleet.orchestrator.reports.sheet import Column, Row, Sheet, field
from benchfleet.orchestrator.reports.units import natural_order, quantity, times
from benchfleet.orchestrator.views.results import MEMORY, MEMORY_ALL

_CEILINGS = {
    "memory read, one core": (MEMORY, "bytes/s"),
    "memory read, all cores": (MEMORY_ALL, "bytes/s"),
    "f32 peak, one core": ("matmul/peak/f32", "flop/s"),
    "f32 peak, all cores": ("matmul/peak/f32/threads=all", "flop/s"),
}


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
    usual = params["core"] == "performance" and params["memory"] == "local" and "isa" not in params
    return usual and params["threads"] == (1 if scope == Scope.CORE else "all")


def speeds_by_work(found: Sequence[Latest], scope: Scope) -> dict[str, Mapping[str, Speeds]]:
    """By kind of work, the built-in suites first; then by node."""
    cases = {one.case.id: one.case for one in found}
    ordered = sorted(cases.values(), key=lambda it: (it.project != BUILT_IN, work_of(it)))
    works = {case.id: work_of(case) for case in ordered if _counts(case, scope)}
    speeds: dict[str, dict[str, dict[object, float]]] = {
        it: defaultdict(dict) for it in works.values()
    }
    for one in found:
        if work := works.get(one.case.id):
            speeds[work][one.node][one.case.id] = one.speed
    return dict(speeds)


def standings(found: Sequence[Latest], scope: Scope) -> dict[str, Standing]:
    return {work: standing(speeds) for work, speeds in speeds_by_work(found, scope).items()}


def ratio_columns(title: str) -> list[Column]:
    def span(row: Row) -> str:
        return "" if row["low"] is None else f"{times(row['low'])} to {times(row['high'])}"

    return [
        Column(title, lambda row: times(row["value"]), True),
        Column("95% interval", span, True),
    ]


def against_baseline(found: Sequence[Latest], baseline: str) -> Sheet:
    rows: list[Row] = []
    for scope in Scope:
        for work, speeds in speeds_by_work(found, scope).items():
            stands = standing(speeds)
            for node in (
                sorted(stands.scores.keys() - {baseline}) if baseline in stands.scores else ()
            ):
                ratio = mean_ratio([speeds[node][it] / speeds[baseline][it] for it in stands.cases])
                counts = {"cases": len(stands.cases), "left_out": stands.left_out}
                rows.append({"work": work, "scope": scope, "node": node, **vars(ratio), **counts})
    columns = [field("work"), field("scope", ""), field("node"), *ratio_columns("speed")]
    columns += [
        field("cases", right=True),
        Column("left out", lambda it: it["left_out"] or "", True),
    ]
    note = "Geometric means over the cases that are ok on all these machines. Above 1× is faster."
    return Sheet(rows, columns, [note], title=f"Speed against {baseline}")


def differences(nodes: Sequence[NodeRecord], found: Iterable[Latest]) -> Sheet:
    """What may explain a difference in speed: a column for each node."""
    rates = {(it.node, it.case.name): it.rate for it in found if it.case.project == BUILT_IN}
    shared = frozenset.intersection(*(node.features for node in nodes))

    def facts(node: NodeRecord) -> dict[str, str | None]:
        caches = node.core_types[0]["caches"].items() if node.core_types else ()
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


def core_types(node: NodeRecord) -> str:
    if len(node.core_types) < 2:
        return str(node.cores or "")
    return " + ".join(f"{one['count']} {one['role']}" for one in node.core_types)


def by_feature(nodes: Sequence[NodeRecord], found: Sequence[Latest], feature: str) -> Sheet:
    having, rows = {node.name for node in nodes if feature in node.features}, []
    for scope in Scope:
        for work, stands in standings(found, scope).items():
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
        "worth, compare instruction sets on one."
    )
    title = f"Nodes with {feature} against those without"
    return Sheet(rows, [*columns, field("cases", right=True)], [note], title=title)


def by_level(node: NodeRecord, found: Iterable[Latest]) -> Sheet:
    """Each instruction-set level against the lowest one measured."""
    levels = [it.name for it in levels_of(node.arch, node.features)]
    speeds: dict[str, dict[str, float]] = defaultdict(dict)
    for one in sorted(found, key=lambda it: "isa" in it.case.params):
        if levels and "core" in one.case.params:
            level = one.case.params.get("isa", levels[-1])
            speeds[one.case.name.replace(f"/isa={level}", "")][level] = one.speed
    rows = []
    for case in sorted(speeds, key=natural_order):
        if len(own := [it for it in levels if it in speeds[case]]) > 1:
            ratios = ((it, speeds[case][it] / speeds[case][own[0]]) for it in own)
            rows += [
                {"case": case, "level": it, "against": own[0], "value": value}
                for it, value in ratios
            ]
    columns = [
        field("case"),
        field("level"),
        Column("speed", lambda row: times(row["value"]), True),
    ]
    return Sheet(rows, [*columns, field("against")], title=f"Instruction sets on {node.name}")
