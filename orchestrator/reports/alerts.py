"""Tables of changes and alerts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from benchfleet.agent.names import short_revision
from benchfleet.orchestrator.model import links
from benchfleet.orchestrator.model.alerts import CPU, IMPROVEMENT, Alert, AlertWithChanges, Change
from benchfleet.orchestrator.model.investigations import INVESTIGATOR
from benchfleet.orchestrator.model.results import case_title
from benchfleet.orchestrator.model.wording import joined, moment
from benchfleet.orchestrator.reports.table import Column, Table, field


def culprit_column(forges: links.Forges) -> Column[Alert]:
    def revision(alert: Alert) -> str | None:
        found = alert.investigation.culprits if alert.investigation else ()
        return found[0].revision if found else None

    return Column(
        "culprit",
        lambda alert: short_revision(revision(alert)),
        link=lambda alert: forges.commit(alert.project, revision(alert)),
    )


def change_table(changes: Sequence[Change]) -> Table[Change]:
    columns: list[Column[Change]] = [
        Column(
            "case",
            lambda change: change.changed_case and case_title(change.changed_case, change.metric),
        ),
        *([field("project")] if len({change.project for change in changes}) > 1 else []),
        field("node"),
        Column(
            "from",
            lambda change: short_revision(change.revision) or moment(change.time),
        ),
        Column("change", lambda change: change.size_in_words, right=True),
        *(field("kind"), field("alert", right=True), Column("note", _note, wraps=True)),
    ]
    return Table(changes, columns, Change)


def _note(change: Change) -> str:
    if change.kind == CPU:
        return f"now {change.cpu_name}"
    later = "since undone" if change.kind == IMPROVEMENT else "since fixed"
    return joined(
        change.in_cycles and "in cycles",
        change.drift and "a slow drift",
        change.undone and later,
        by=", ",
    )


def unsettled(alert: Alert) -> str | None:
    """Return how an investigation stands, unless it has become the alert's cause."""
    if not (found := alert.investigation) or found.points_to:
        return None
    return f"Investigation {found.outcome}: {found.summary}"


def _cause(alert: Alert) -> str:
    return joined(alert.cause_kind, alert.evidence, by=": ")


def note_line(note: Mapping[str, str], when: str) -> str:
    author = f" by {note['author']}" if "author" in note else ""
    return f"Note of {when}{author}: {note['text']}"


def alert_table(alerts: Sequence[Alert]) -> Table[Alert]:
    def why(alert: Alert) -> str:
        notes = (note for note in alert.notes[-1:] if note.get("author") != INVESTIGATOR)
        return joined(_cause(alert), unsettled(alert), *(f"note: {note['text']}" for note in notes))

    which = (
        field("id", right=True),
        field("state"),
        field("kind_in_words", "kind"),
        field("project"),
    )
    columns = [
        *which,
        field("summary", "what"),
        field("range"),
        Column("points to", why, wraps=True),
    ]
    return Table(alerts, columns, Alert)


def alert_details(alert: AlertWithChanges) -> Table[Change]:
    notes = [f"Range: {alert.range}", f"Points to {_cause(alert)}"]
    notes += filter(None, [unsettled(alert)])
    if alert.investigation and (runs := alert.investigation.run_ids):
        notes.append(f"Investigated by the runs {', '.join(map(str, runs))}")
    notes += (note_line(note, note["time"]) for note in alert.notes)
    title = f"Alert {alert.id}, {alert.state}: {joined(alert.project, alert.summary, by=': ')}"
    return replace(change_table(alert.changes), notes=notes, title=title, document=alert)
