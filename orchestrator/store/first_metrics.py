"""Chooses the first metric of a case whose file names several measures, and none as the main one.

The measure that a case had first stays its first metric, and is known again by its unit. Any other
keeps its own name. So adding or removing a measure moves no history.
"""

from collections.abc import Sequence

from sqlalchemy import select

from benchfleet.agent.formats.entry import Entry
from benchfleet.agent.formats.units import as_first
from benchfleet.orchestrator.store import tables as db
from benchfleet.orchestrator.store.database import Transaction, in_batches


def choose(transaction: Transaction, project: int, entries: Sequence[Entry]) -> None:
    """Change the metric of each entry that is its case's first."""
    if not (candidates := [entry for entry in entries if entry.may_be_first]):
        return
    query = select(db.Case.name, db.Metric.name, db.Metric.unit, db.Metric.is_first)
    query = query.join(db.Metric, db.Metric.case_id == db.Case.id)
    query = query.where(db.Case.project_id == project)
    cases = sorted({entry.case for entry in candidates})
    stored = list(in_batches(transaction, query, db.Case.name, cases))
    named = {(case, metric) for case, metric, _, _ in stored}
    first_units = {entry.case: entry.metric.unit for entry in entries if entry.metric.is_first}
    first_units |= {case: unit for case, _, unit, is_first in stored if is_first}
    for entry in candidates:
        if (entry.case, entry.metric.name) in named:
            continue
        if first_units.setdefault(entry.case, entry.metric.unit) == entry.metric.unit:
            entry.metric = as_first(entry.metric)
