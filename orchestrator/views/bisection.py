"""What an alert gives a bisection to do, and what a bisection found."""

from dataclasses import dataclass

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.gate.bisection import Finding
from benchfleet.orchestrator.projects.git import Repository
from benchfleet.orchestrator.reports.sheet import Column, Sheet, field
from benchfleet.orchestrator.store import alerts
from benchfleet.orchestrator.store.alerts import CPU, AlertRecord
from benchfleet.orchestrator.store.database import Transaction


@dataclass(frozen=True)
class Question:
    case: str
    good: str
    bad: str
    node: str


def question_of(alert: AlertRecord) -> Question | None:
    """None unless its worst change lies between two revisions."""
    if not alert.changes or alert.kind == CPU:
        return None
    worst = alert.changes[0]
    good, bad = worst.before.revision, worst.after.revision
    return Question(worst.case, good, bad, worst.node) if good and bad and good != bad else None


def alert_to_bisect(transaction: Transaction, alert: int) -> Question:
    if not (found := question_of(alerts.get(transaction, alert))):
        raise BadInput(
            f"alert {alert} does not lie between two revisions (see: benchfleet alerts show "
            f"{alert})"
        )
    return found


def finding_sheet(repository: Repository, finding: Finding) -> Sheet:
    rows = [
        {
            "revision": commit,
            "subject": repository.git("log", "-1", "--format=%s", commit, "--"),
            "note": finding.skipped.get(commit),
        }
        for commit in finding.candidates
    ]
    step, single = finding.step, len(rows) == 1
    span = f"{finding.before[:12]}..{finding.candidates[-1][:12]}"
    title = (
        f"{step.case} {step.verdict} by {step.change:+.1%} ({step.low:+.1%} to {step.high:+.1%}) "
        f"on {step.node}, " + ("in this commit:" if single else f"somewhere in {span}:")
    )
    document = {
        "revision": finding.candidates[0] if single else None,
        **{name: getattr(step, name) for name in ("change", "low", "high", "case", "node", "cpu")},
        "reason": step.reason,
        "range": f"{finding.before}..{finding.candidates[-1]}",
        "candidates": finding.candidates,
        "skipped": finding.skipped,
        "whole_change": finding.whole.change,
    }
    columns = [Column("revision", lambda row: row["revision"][:12]), field("subject")]
    ends = finding.whole
    notes = [f"From end to end it is {ends.change:+.1%} ({ends.low:+.1%} to {ends.high:+.1%})."]
    notes += [f"Note: {step.reason}."] if step.reason else []
    return Sheet(rows, [*columns, field("note", wraps=True)], notes, document, title)
