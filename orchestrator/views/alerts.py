"""Changes and alerts."""

from collections.abc import Iterable, Sequence

from benchfleet.agent.names import short_revision
from benchfleet.orchestrator.history.evidence import cause_of
from benchfleet.orchestrator.reports.sheet import Column, Row, Sheet, field
from benchfleet.orchestrator.reports.units import moment, percent
from benchfleet.orchestrator.store.alerts import CPU, IMPROVEMENT, AlertRecord, ChangeRecord, End
from benchfleet.orchestrator.store.database import Transaction


def needs_attention(alert: AlertRecord) -> bool:
    return alert.kind != IMPROVEMENT and alert.state == "open"


def worst_first(found: Iterable[AlertRecord]) -> list[AlertRecord]:
    def rank(alert: AlertRecord) -> tuple[bool, bool, float]:
        size = abs(alert.changes[0].size or 0) if alert.changes else 0
        return not needs_attention(alert), alert.kind == IMPROVEMENT, -size

    return sorted(found, key=rank)


def _name(end: End) -> str:
    return short_revision(end.revision) if end.revision else f"run {end.run} ({moment(end.time)})"


def change_sheet(changes: Sequence[ChangeRecord]) -> Sheet:
    rows = [
        {
            "case": None if it.kind == CPU else it.case,
            "node": it.node,
            "revision": it.first.revision,
            "run": it.first.run,
            "time": it.first.time,
            "change": it.size,
            "kind": it.kind,
            "drift": it.drift,
            "undone": it.undone,
            "project": it.project,
            "cpu_name": it.cpu_name,
            "alert": it.alert,
        }
        for it in changes
    ]

    def note(row: Row) -> str:
        later = "since fixed" if row["kind"] != IMPROVEMENT else "since undone"
        remarks = (("a slow drift", row["drift"]), (later, row["undone"]))
        return (
            f"now {row['cpu_name']}"
            if row["kind"] == CPU
            else ", ".join(it for it, so in remarks if so)
        )

    columns = [
        field("case"),
        field("node"),
        Column("from", lambda row: short_revision(row["revision"]) or moment(row["time"])),
        Column("change", lambda row: percent(row["change"], "{:+.1%}"), right=True),
        field("kind"),
        field("alert", right=True),
        Column("note", note, wraps=True),
    ]
    return Sheet(rows, columns)


def alert_row(transaction: Transaction, alert: AlertRecord) -> Row:
    cause = cause_of(transaction, alert)
    return {**outline(alert), "cause": cause.kind, "evidence": cause.evidence}


def outline(alert: AlertRecord) -> Row:
    """All but its cause, which takes some reading."""
    changes = alert.changes
    row = {
        "id": alert.id,
        "state": alert.state,
        "kind": alert.kind,
        "summary": "no longer found",
        "range": "",
        "notes": alert.notes,
    }
    if not changes:
        return row
    worst, cases, nodes = changes[0], {it.case for it in changes}, {it.node for it in changes}
    # What all its changes agree on; if they have since moved apart, the worst one's range.
    opening, closing = max(changes, key=lambda it: it.since), min(changes, key=lambda it: it.until)
    before, after = (
        (opening.before, closing.after)
        if opening.since < closing.until
        else (worst.before, worst.after)
    )
    summary = f"{worst.case} {worst.size or 0:+.1%}{' (a drift)' * worst.drift} on {worst.node}"
    if len(changes) > 1:
        several = [
            f"{len(it)} {of}" for it, of in ((cases, "cases"), (nodes, "nodes")) if len(it) > 1
        ]
        summary += f", the worst of {' on '.join(several) or len(changes)}"
    return row | {
        "summary": f"{worst.node} has another cpu" if alert.kind == CPU else summary,
        "range": f"{_name(before)}..{_name(after)}",
        "project": worst.project,
        "time": worst.first.time,
        "change": worst.size,
        "good": before.revision,
        "bad": after.revision,
        "cases": [] if alert.kind == CPU else sorted(cases),
        "nodes": sorted(nodes),
    }


def some(names: Sequence[str], most: int = 6) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)


def alert_sheet(rows: Sequence[Row]) -> Sheet:
    def why(row: Row) -> str:
        return "; ".join(
            [
                f"{row['cause']}: {row['evidence']}",
                *(f"note: {it['text']}" for it in row["notes"][-1:]),
            ]
        )

    columns = [
        field("id", right=True),
        field("state"),
        field("kind"),
        field("summary", "what"),
        field("range"),
    ]
    return Sheet(rows, [*columns, Column("points to", why, wraps=True)])
