"""Tables of a check: each node's verdict, and each part's."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from benchfleet.agent.parts.messages import Kind
from benchfleet.orchestrator.model.checks import TESTS, CheckVerdict, Finding, JudgedBy, NodeCheck
from benchfleet.orchestrator.model.wording import counted, joined, quantity
from benchfleet.orchestrator.reports.table import Column, Table, field
from benchfleet.orchestrator.reports.trends import WORSE

NodeRow = tuple[str, NodeCheck]
TITLES = {Kind.CORE: "each core", Kind.CORES: "core links", Kind.LINK: "links"}
_FEW_ALIKE = 8  # More parts in a row with one verdict are shown as one.
_TINTS = {CheckVerdict.FAULTY: f"{WORSE}70", CheckVerdict.UNKNOWN: "#8883"}


def finding_table(findings: Sequence[Finding], *, with_nodes: bool = False) -> Table[Finding]:
    def figure(value: float | None, row: Finding) -> str:
        return "" if row.basis == JudgedBy.REFERENCE else quantity(value, row.unit or "")

    def note(row: Finding) -> str | None:
        return row.reason if row.basis in (None, JudgedBy.REFERENCE) else None

    columns: list[Column[Finding]] = [
        *[field("node")] * with_nodes,
        field("part"),
        field("verdict", tint=lambda row: _TINTS.get(row.verdict)),
        Column(
            "test",
            lambda row: (
                ((row.value is not None or row.basis) and TESTS[row.kind, row.test].title) or ""
            ),
        ),
        Column("value", lambda row: figure(row.value, row), right=True),
        Column("expected", lambda row: figure(row.expected, row), right=True),
        Column("limit", lambda row: figure(row.limit, row), right=True),
        field("basis"),
        Column("note", note, wraps=True),
    ]
    return Table(findings, columns, Finding)


def folded(findings: Sequence[Finding]) -> list[Finding]:
    """Return findings in which the first stands for each long row of like parts."""
    found = []
    for _, group in groupby(findings, lambda row: (row.node, row.kind, row.verdict, row.reason)):
        first, *others = group
        if len(others) < _FEW_ALIKE:
            found += [first, *others]
        else:
            found.append(replace(first, part=f"{first.part} and {len(others)} more"))
    return found


def node_table(rows: Sequence[NodeRow]) -> Table[NodeRow]:
    """Return nodes × kinds of part."""

    def column(kind: Kind) -> Column[NodeRow]:
        def text(row: NodeRow) -> str:
            if not (standing := row[1].kinds.get(kind)):
                return ""
            if standing.faulty_parts and standing.parts > 1:
                more = standing.faulty_parts - 1
                return joined(standing.faulty[0], more and f"and {more} more", by=" ")
            return standing.verdict

        def tint(row: NodeRow) -> str | None:
            return _TINTS.get(standing.verdict) if (standing := row[1].kinds.get(kind)) else None

        return Column(TITLES.get(kind, kind), text, tint=tint)

    columns: list[Column[NodeRow]] = [
        Column("node", lambda row: row[0]),
        Column("verdict", lambda row: row[1].verdict, tint=lambda row: _TINTS.get(row[1].verdict)),
        *map(column, Kind),
        Column("note", lambda row: joined(row[1].action, _hindrance(row[1])), wraps=True),
    ]
    return Table(rows, columns)


def worst_first(summaries: Mapping[str, NodeCheck]) -> list[NodeRow]:
    return sorted(
        summaries.items(), key=lambda row: (list(CheckVerdict).index(row[1].verdict), row[0])
    )


def _hindrance(summary: NodeCheck) -> str | None:
    standings = summary.kinds.values()
    return next((one.reason for one in standings if one.is_hindered and not one.faulty), None)


def verdict_line(summaries: Mapping[str, NodeCheck]) -> str:
    if len(summaries) != 1:
        counts = Counter(summary.verdict for _, summary in worst_first(summaries))
        tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
        return f"Verdict on {counted(len(summaries), 'node')}: {tally}"
    ((node, summary),) = summaries.items()
    unknown = [
        TITLES.get(Kind(kind), kind)
        for kind, one in summary.kinds.items()
        if one.verdict == CheckVerdict.UNKNOWN
    ]
    but = summary.verdict == CheckVerdict.OK and unknown and f"not judged: {', '.join(unknown)}"
    return joined(f"Verdict on {node}: {summary.verdict}", *summary.faults, but, summary.action)
