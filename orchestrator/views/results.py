"""Results, each beside its machine's limit."""

from collections.abc import Sequence

from benchfleet.agent.names import short_revision
from benchfleet.kernels.case import format_bytes
from benchfleet.orchestrator.analysis.caches import cache_levels, read_curve
from benchfleet.orchestrator.analysis.roofline import CEILING_PATTERNS, Rooflines
from benchfleet.orchestrator.fleet import selector
from benchfleet.orchestrator.records import BUILT_IN, ResultRecord
from benchfleet.orchestrator.reports.sheet import Column, Row, Sheet, field
from benchfleet.orchestrator.reports.units import (
    main_rate,
    moment,
    natural_order,
    percent,
    quantity,
)
from benchfleet.orchestrator.store import nodes, results, runs
from benchfleet.orchestrator.store.database import Transaction

_HEADLINES = {
    "unary/sigmoid/f32/3840": "f32 sigmoid in L1",
    "quantize/quantize/f32-u8/4194304": "quantize 4 Mi to u8",
    "matmul/gemm/f32/1024x1024x1024": "f32 gemm, one core",
    "matmul/gemm/f32/1024x1024x1024/threads=all": "f32 gemm, all cores",
}
MEMORY, MEMORY_ALL = "bandwidth/read/256MiB", "bandwidth/read/64MiB/threads=all"
_INTERNAL = ("id", "series", "environment_id")
MAIN_FIELDS = (
    "case",
    "suite",
    "node",
    "cpu",
    "revision",
    "run",
    "status",
    "reason",
    "value",
    "unit",
)


def look_up(
    transaction: Transaction, patterns: Sequence[str], on: str, run: int | None, *, every: bool
) -> list[ResultRecord]:
    names = (
        [node.name for node in selector.choose(on, nodes.list_nodes(transaction))] if on else None
    )
    if run is not None:
        runs.get(transaction, run)
    return results.find(transaction, patterns, nodes=names, run=run, every=every)


def result_rows(transaction: Transaction, found: Sequence[ResultRecord]) -> list[Row]:
    names = {one.node for one in found if one.project == BUILT_IN}
    roofs = Rooflines(results.find(transaction, CEILING_PATTERNS, nodes=names, project=BUILT_IN))
    features: dict[str | None, list[str]] = {
        key: sorted(it) for key, it in nodes.cpu_features(transaction).items()
    }
    rows: list[Row] = []
    for one in sorted(found, key=lambda one: (one.project, natural_order(one.case), one.node)):
        limit = roofs.limit(one)
        row = dict.fromkeys(MAIN_FIELDS) | vars(one) | {"limit": limit and vars(limit)}
        row["features"] = features.get(one.cpu, [])
        rows.append({name: it for name, it in row.items() if name not in _INTERNAL})
    return rows


def result_sheet(rows: Sequence[Row]) -> Sheet:
    def varies(*names: str) -> bool:
        return len({tuple(row[name] for name in names) for row in rows}) > 1

    # Two results of one case on one node need telling apart.
    repeated = len({(row["project"], row["case"], row["node"]) for row in rows}) < len(rows)
    history = [
        field("run", right=True),
        Column("when (UTC)", lambda it: moment(it["measured_at"])),
    ]
    columns = [
        *([field("project")] if varies("project") else []),
        field("case"),
        *([field("node")] if varies("node") else []),
        field("device"),
        *(history if repeated else []),
        Column("revision", lambda row: short_revision(row["revision"])),
        Column("value", lambda row: quantity(row["value"], row["unit"]) or row["status"], True),
        Column("rate", lambda row: main_rate(row["rates"]), right=True),
        Column("spread", lambda row: percent(row["spread"], "±{:.1%}"), right=True),
        Column("of limit", lambda row: percent(row["limit"] and row["limit"]["share"]), right=True),
        Column("note", _note, wraps=True),
    ]
    one_machine = rows and not varies("node", "cpu")
    title = ": ".join(filter(None, (rows[0]["node"], rows[0]["cpu_name"]))) if one_machine else None
    return Sheet(rows, columns, title=title)


def _note(row: Row) -> str:
    reason = (row["reason"] or "").partition("\n")[0]  # The rest is a broken case's output.
    return "; ".join(filter(None, (reason, row["doubt"] and f"doubtful: {row['doubt']}")))


def headline_sheet(rows: Sequence[Row]) -> Sheet:
    """A few figures for each node, each beside its limit."""
    ok = {
        (row["node"], row["case"]): row
        for row in rows
        if row["rates"] and row["project"] == BUILT_IN
    }
    lines = []
    for node in sorted({node for node, _ in ok}):
        if (one := ok.get((node, MEMORY))) and (every := ok.get((node, MEMORY_ALL))):
            rate, most = one["rates"]["bytes/s"], every["rates"]["bytes/s"]
            limit = {"rate": most, "unit": "bytes/s", "source": "all cores", "share": rate / most}
            lines.append({**one, "figure": "memory read, one core", "limit": limit})
        found = ((figure, ok.get((node, case))) for case, figure in _HEADLINES.items())
        lines += [{**row, "figure": figure} for figure, row in found if row and row["limit"]]
    columns = [
        *([field("node")] if len({line["node"] for line in lines}) > 1 else []),
        field("figure", "headline"),
        Column("rate", lambda row: main_rate(row["rates"]), right=True),
        Column("limit", _limit_in_main_unit, right=True),
        Column("share", lambda row: percent(row["limit"]["share"]), right=True),
        Column("limit set by", lambda row: row["limit"]["source"]),
    ]
    return Sheet(lines, columns)


def _limit_in_main_unit(row: Row) -> str:
    return main_rate({unit: rate / row["limit"]["share"] for unit, rate in row["rates"].items()})


def cache_notes(found: Sequence[ResultRecord]) -> list[str]:
    """The cache levels of each node and core type whose whole read curve is among the results."""
    notes = []
    for node, core in sorted(
        {
            (it.node, it.params["core"])
            for it in found
            if it.project == BUILT_IN and "core" in it.params
        }
    ):
        curve = read_curve((one for one in found if one.node == node), core)
        levels = [
            (f"{it.name} to {format_bytes(it.size)}" if it.size else it.name)
            + f" at {quantity(it.bandwidth, 'bytes/s')}"
            for it in cache_levels(curve)
        ]
        if levels:
            cores = "" if core == "performance" else f" ({core} cores)"
            notes.append(f"Read curve of {node}{cores}: {', '.join(levels)}")
    return notes
