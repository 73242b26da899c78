"""Profiles, and what was read from them."""

from dataclasses import replace

from sqlalchemy import select

from benchfleet.orchestrator.model.explanations import Explanation
from benchfleet.orchestrator.model.public import from_stored, to_stored
from benchfleet.orchestrator.store import tables as db
from benchfleet.orchestrator.store.database import Transaction


def save(transaction: Transaction, job: int, explanation: Explanation) -> None:
    findings = to_stored(explanation)
    row = db.Explanation(job_id=job, case_name=explanation.case, metric=explanation.metric.name)
    row.stacks, row.findings = findings.pop("stacks"), findings
    transaction.merge(row)


def of_run(transaction: Transaction, run: int) -> list[Explanation]:
    """Return a run's explanations, the largest change first."""
    rows = transaction.scalars(select(db.Explanation).join(db.Job).where(db.Job.run_id == run))
    found = (from_stored(Explanation, row.findings | {"stacks": row.stacks}) for row in rows)
    of_the_run = (replace(explanation, run=run) for explanation in found)
    return sorted(
        of_the_run, key=lambda explanation: (-(explanation.change or 0), explanation.title)
    )
