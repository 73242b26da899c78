"""One case or one node over time, with what a reader wants to see of each point."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import select

from benchfleet.orchestrator.records import Kind
from benchfleet.orchestrator.store.database import Transaction, batches
from benchfleet.orchestrator.store.models import (
    Case,
    Environment,
    Job,
    Node,
    Project,
    Result,
    Revision,
    Run,
    Series,
)
from benchfleet.orchestrator.store.results import joined


class Mark(NamedTuple):
    result: int
    run: int
    time: datetime
    value: float
    spread: float | None
    doubt: str | None
    environment: int | None
    revision: str | None
    position: int | None


def marks(
    transaction: Transaction, series: int, most: int, until: datetime | None = None
) -> list[Mark]:
    """The last so many results that feed a series, oldest first."""
    own = (Result.id, Result.run_id, Result.measured_at, Result.value, Result.spread, Result.doubt)
    query = (
        select(*own, Result.environment_id, Revision.name, Revision.position)
        .outerjoin(Revision)
        .where(Result.series_id == series, Result.in_history, Result.value < math.inf)
    )
    query = query.where(Result.measured_at <= until) if until else query

    def last(*order: Any) -> list[Mark]:
        rows = transaction.connection().execute(query.order_by(*order).limit(most))
        return [Mark._make(row) for row in rows][::-1]

    found = last(Result.measured_at.desc())
    if len(found) == most and not until and all(mark.position for mark in found):
        # Old commits may have been measured last.
        return last(Revision.position.desc().nulls_last(), Result.measured_at.desc())
    return found


def time_after(transaction: Transaction, series: int, time: datetime, count: int) -> datetime:
    """When the series had so many more results, or its last."""
    later = select(Result.measured_at).where(
        Result.series_id == series, Result.in_history, Result.measured_at > time
    )
    return max(transaction.scalars(later.order_by(Result.measured_at).limit(count)), default=time)


def series_of(transaction: Transaction, case: int) -> list[int]:
    return list(transaction.scalars(select(Series.id).filter_by(case_id=case)))


def environments(transaction: Transaction, node: str) -> list[tuple[datetime, Mapping[str, str]]]:
    """Each that the node's jobs met, from when, oldest first."""
    query = select(Job.served_at, Job.environment_id).join(Node).where(Node.name == node)
    rows = transaction.execute(
        query.where(Job.environment_id.is_not(None)).order_by(Job.served_at)
    ).all()
    firsts = [row for at, row in enumerate(rows) if not at or row[1] != rows[at - 1][1]]
    return [(time, transaction.get_one(Environment, number).facts) for time, number in firsts]


def run_times(transaction: Transaction, runs: Sequence[int]) -> dict[int, datetime]:
    queries = (select(Run.id, Run.created_at).where(Run.id.in_(it)) for it in batches(runs))
    return {row[0]: row[1] for query in queries for row in transaction.execute(query)}


def measured_runs(transaction: Transaction, most: int) -> list[int]:
    """Those that have results, newest first."""
    stored = select(Result.id).where(Result.run_id == Run.id).limit(1).scalar_subquery()
    query = select(Run.id).where(Run.kind.in_((Kind.MEASURE, Kind.IMPORT)), stored.is_not(None))
    return list(transaction.scalars(query.order_by(Run.id.desc()).limit(most)))


def measured_revisions(transaction: Transaction, most: int) -> list[str]:
    """Those that have results, newest first."""
    stored = select(Result.id).where(Result.revision_id == Revision.id).limit(1).scalar_subquery()
    order = (Revision.position.desc().nulls_last(), Revision.first_measured_at.desc())
    query = select(Revision.name).where(stored.is_not(None)).order_by(*order).limit(most)
    return list(dict.fromkeys(transaction.scalars(query)))


def cases_measured(
    transaction: Transaction, *, run: int | None, revision: str | None
) -> dict[str, list[int]]:
    """By node, in that run or at that revision."""
    at_revision = Result.revision_id.in_(select(Revision.id).filter_by(name=revision))
    measured = select(Result.series_id).where(at_revision if run is None else Result.run_id == run)
    found = defaultdict(list)
    for row in transaction.execute(joined(Node.name, Case.id).where(Series.id.in_(measured))):
        found[row.name].append(row.id)
    return dict(found)


def web_address(transaction: Transaction, project: str) -> str | None:
    return transaction.scalar(select(Project.web_address).filter_by(name=project))
