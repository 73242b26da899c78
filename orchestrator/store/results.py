"""Reading results."""

import math
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, func, select
from sqlalchemy.orm import aliased

from benchfleet.agent.measure.messages import Status
from benchfleet.agent.setups import LevelUsed
from benchfleet.orchestrator.model.options import Unmatched, is_wanted, unmatched
from benchfleet.orchestrator.model.results import Result
from benchfleet.orchestrator.store import tables as db
from benchfleet.orchestrator.store.cases import MetricKey
from benchfleet.orchestrator.store.database import Transaction, batches, in_batches, visible
from benchfleet.orchestrator.store.series import fields_of, may_match, select_series

_COLUMNS = {  # By the field of a Result.
    "id": db.Result.id,
    "run": db.Result.run_id,
    "revision": db.Revision.name,
    "position": db.Revision.position,
    "measured_at": db.Result.measured_at,
    "status": db.Result.status,
    "reason": db.Result.reason,
    "value": db.Result.value,
    "spread": db.Result.spread,
    "threads": db.Result.threads,
    "warning": db.Result.warning,
    "in_history": db.Result.in_history,
    "environment": db.Result.environment_id,
    "counters": db.Result.counters,
    "round_values": db.Result.round_values,
    "dirty": db.Result.dirty,
    "rounds": db.Result.rounds,
    "interval_ratio": db.Result.interval_ratio,
    "clock_hz": db.Result.clock_hz,
    "estimated_cycles": db.Result.estimated_cycles,
}
_RATES = {column: getattr(db.Result, column) for column in db.RATE_COLUMNS.values()}
_FACTS = select(db.Environment.id, db.Environment.facts)
_ALL_RESULTS = db.Result.series_id == db.Series.id


class SoFar(NamedTuple):
    """A result to which its run may still add rounds."""

    status: Status = Status.OK
    round_values: Sequence[float] = ()


def find(
    transaction: Transaction,
    patterns: Sequence[str] = (),
    metrics: Sequence[str] = (),
    *,
    nodes: Collection[str] | None = None,
    project: str | None = None,
    but_project: str | None = None,
    run: int | None = None,
    revision: str | None = None,
    every: bool = False,
    since: datetime | None = None,
    until: datetime | None = None,
    only_broken: bool = False,
    most: int | None = None,
    after: int | None = None,
) -> list[Result]:
    """Return each series' latest result, or all of a run, a revision or a span, or `every` one.

    The oldest come first. A dirty tree's results are not its revision's.
    With `after`, they are those with a greater id, in order of id, which is how they are paged.
    """
    is_narrowed = every or since or until or run is not None or revision is not None
    query = _select(_ALL_RESULTS if is_narrowed else db.Result.id == db.Series.latest_result_id)
    query = query.where(db.Result.measured_at >= since) if since else query
    query = query.where(db.Result.measured_at <= until) if until else query
    filters = ((db.Result.run_id, run), (db.Project.name, project), (db.Revision.name, revision))
    query = query.where(*(column == value for column, value in filters if value is not None))
    query = query.where(db.Project.name != but_project) if but_project else query
    query = query if revision is None else query.where(~db.Result.dirty)
    query = query if nodes is None else query.where(db.Node.name.in_(nodes))
    if only_broken:
        query = query.where(db.Result.status.in_([status for status in Status if status.broken]))
    query = query.where(may_match(patterns, metrics), visible(transaction))
    query = query.order_by(*([db.Result.measured_at] if after is None else []), db.Result.id)
    wanted = list[Result]()
    while True:
        page = query if after is None else query.where(db.Result.id > after)
        found = _read(transaction, page.limit(most))
        wanted += (result for result in found if is_wanted(patterns, result.case))
        # SQL has only narrowed the patterns, so a page may need more rows to fill it.
        if after is None or most is None or len(found) < most or len(wanted) >= most:
            return wanted[:most]
        after = found[-1].id


def last_in_history(
    transaction: Transaction,
    patterns: Sequence[str],
    metrics: Sequence[str],
    *,
    nodes: Collection[str] | None,
    project: str | None,
    until: datetime | None = None,
    environments: Collection[int] | None = None,
) -> list[Result]:
    """Return the result that each history measured last: up to a time, or in some environments."""
    other = aliased(db.Result)
    last = select(other.id).where(other.series_id == db.Series.id, other.in_history)
    last = last.where(other.measured_at <= until) if until else last
    last = last if environments is None else last.where(other.environment_id.in_(environments))
    last = last.order_by(other.measured_at.desc(), other.id.desc()).limit(1).correlate(db.Series)
    query = _select(db.Result.id == last.scalar_subquery())
    query = query.where(may_match(patterns, metrics), visible(transaction))
    query = query if nodes is None else query.where(db.Node.name.in_(nodes))
    query = query if project is None else query.where(db.Project.name == project)
    found = _read(transaction, query.order_by(db.Result.measured_at, db.Result.id))
    return [result for result in found if is_wanted(patterns, result.case)]


def by_id(transaction: Transaction, ids: Sequence[int]) -> list[Result]:
    """Return some results, the oldest first."""
    queries = (_select(_ALL_RESULTS).where(db.Result.id.in_(batch)) for batch in batches(ids))
    found = (result for query in queries for result in _read(transaction, query))
    return sorted(found, key=lambda result: (result.measured_at, result.id))


def _select(link: ColumnElement[bool]) -> Select[*tuple[Any, ...]]:
    """Select the results that `link` joins to their series."""
    query = select_series(**_COLUMNS, **_RATES).join(db.Result, link)
    return query.outerjoin(db.Revision, db.Result.revision_id == db.Revision.id)


def unmatched_patterns(
    transaction: Transaction, patterns: Sequence[str], run: int | None = None
) -> Unmatched:
    """Return the patterns that take in no stored case, or none of a run's."""
    if not patterns:
        return {}
    query = select(db.Case.name).join(db.Project).where(visible(transaction))
    if run is not None:
        of_run = select(db.Series.case_id).join(db.Result, db.Result.series_id == db.Series.id)
        query = query.where(db.Case.id.in_(of_run.where(db.Result.run_id == run)))
    return unmatched(patterns, transaction.scalars(query).all())


def _read(transaction: Transaction, query: Select[*tuple[Any, ...]]) -> list[Result]:
    rows = transaction.connection().execute(query).all()
    environments = [*{row.environment for row in rows} - {None}]
    from_facts = {
        number: {"kernels": facts.get("kernels"), "isa": LevelUsed.from_facts(facts)}
        for number, facts in in_batches(transaction, _FACTS, db.Environment.id, environments)
    }
    return [_result(row | from_facts.get(row["environment"], {})) for row in fields_of(rows)]


def _result(fields: dict[str, Any]) -> Result:
    fields["status"] = Status(fields["status"])
    if not math.isfinite(fields["value"] or 0):  # Version 0.1.0 could store one.
        fields |= {"status": Status.FAILED, "reason": "its value is infinite", "value": None}
    fields["round_values"] = fields["round_values"] or ()
    fields["rounds"] = fields["rounds"] or len(fields["round_values"])
    if (ratio := fields.pop("interval_ratio")) and fields["value"]:
        fields["low"], fields["high"] = fields["value"] / ratio, fields["value"] * ratio
    rates = {unit: fields.pop(column) for unit, column in db.RATE_COLUMNS.items()}
    known = {unit: rate for unit, rate in rates.items() if rate is not None and math.isfinite(rate)}
    return Result(**fields, rates=known)


def count(transaction: Transaction, run: int) -> int:
    return transaction.scalar(select(func.count()).where(db.Result.run_id == run)) or 0


def so_far(transaction: Transaction, run: int, node: str) -> dict[MetricKey, SoFar]:
    """Return what a run has stored of each metric of each case on a node."""
    query = select(
        db.Case.name, db.Metric.name, db.Metric.is_first, db.Result.status, db.Result.round_values
    )
    query = query.select_from(db.Result).filter_by(run_id=run)
    query = query.join(db.Series).join(db.Case).join(db.Node).where(db.Node.name == node)
    query = query.join(db.Metric, db.Series.metric_id == db.Metric.id)
    return {
        (case, "" if is_first else metric): SoFar(Status(status), values or ())
        for case, metric, is_first, status, values in transaction.execute(query)
    }


def samples(transaction: Transaction, result: int) -> list[list[float]]:
    """Return a result's raw samples, by round."""
    return samples_of(transaction, [result])[result]


def samples_of(transaction: Transaction, ids: Sequence[int]) -> dict[int, list[list[float]]]:
    """Return many results' raw samples. Those that were pruned, or never had any, have none."""
    query = select(db.Samples.result_id, db.Samples.values).order_by(db.Samples.round)
    found: dict[int, list[list[float]]] = {result: [] for result in ids}
    for result, values in in_batches(transaction, query, db.Samples.result_id, ids):
        found[result].append(values)
    return found


def attachments(transaction: Transaction, result: int) -> dict[str, bytes]:
    rows = transaction.scalars(select(db.Attachment).filter_by(result_id=result))
    return {row.name: row.content for row in rows}
