"""Profiles, and what was read from them."""

from dataclasses import replace

from pydantic import TypeAdapter
from sqlalchemy import select

from benchfleet.orchestrator.model.explanations import Explanation
from benchfleet.orchestrator.store import tables as db
from benchfleet.orchestrator.store.database import Transaction

_EXPLANATION = TypeAdapter(Explanation)


def save(transaction: Transaction, job: int, explanation: Explanation) -> None:
    findings = _EXPLANATION.dump_python(explanation, mode="json")
    row = db.Explanation(job_id=job, case_name=explanation.case, metric=explanation.metric.name)
    row.stacks, row.findings = findings.pop("stacks"), findings
    transaction.merge(row)


def of_run(transaction: Transaction, run: int) -> list[Explanation]:
    """Return a run's explanations, the largest change first."""
    rows = transaction.scalars(select(db.Explanation).join(db.Job).where(db.Job.run_id == run))
    found = (_EXPLANATION.validate_python(row.findings | {"stacks": row.stacks}) for row in rows)
    own = (replace(explanation, run=run) for explanation in found)
    return sorted(own, key=lambda explanation: (-(explanation.change or 0), explanation.title))
