"""Reading results."""

import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from sqlalchemy import func, select

from benchfleet.agent.measure.messages import Status
from benchfleet.orchestrator.model.options import Unmatched, is_wanted, unmatched
from benchfleet.orchestrator.model.results import Result
from benchfleet.orchestrator.store import tables as db
from benchfleet.orchestrator.store.cases import MetricKey
from benchfleet.orchestrator.store.database import Transaction, visible
from benchfleet.orchestrator.store.series import may_match, select_series, split

_COLUMNS = (  # In the order of Result's own fields.
    *(db.Result.id, db.Result.run_id, db.Revision.name, db.Revision.position),
    db.Result.measured_at,
    *(db.Result.status, db.Result.reason, db.Result.value, db.Result.spread, db.Result.threads),
    *(db.Result.warning, db.Result.in_history, db.Result.environment_id, db.Result.counters),
    db.Result.round_values,
)
_LAST_COLUMNS = (
    *(db.Series.statistic, db.Result.dirty, db.Result.rounds, db.Result.margin),
    db.Environment.facts["kernels"].as_string(),
)
_RATES = [getattr(db.Result, name) for name in db.RATE_COLUMNS.values()]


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
    run: int | None = None,
    revision: str | None = None,
    every: bool = False,
    only_broken: bool = False,
    most: int | None = None,
    after: int | None = None,
) -> list[Result]:
    """Return each series' latest result; or a run's, a revision's or `every` one. Oldest first.

    A dirty tree's results are not its revision's.
    With `after`, they are those with a greater id, in order of id, which is how they are paged.
    """
    link = db.Result.id == db.Series.latest_result_id
    if every or run is not None or revision is not None:
        link = db.Result.series_id == db.Series.id
    query = select_series(*_COLUMNS, *_RATES, *_LAST_COLUMNS).join(db.Result, link)
    query = query.outerjoin(db.Revision, db.Result.revision_id == db.Revision.id)
    query = query.outerjoin(db.Environment, db.Result.environment_id == db.Environment.id)
    filters = ((db.Result.run_id, run), (db.Project.name, project), (db.Revision.name, revision))
    query = query.where(*(column == value for column, value in filters if value is not None))
    query = query if revision is None else query.where(~db.Result.dirty)
    query = query if nodes is None else query.where(db.Node.name.in_(nodes))
    if only_broken:
        query = query.where(db.Result.status.in_([status for status in Status if status.broken]))
    query = query.where(may_match(patterns, metrics), visible(transaction))
    query = query.order_by(*([db.Result.measured_at] if after is None else []), db.Result.id)
    wanted = list[Result]()
    while True:
        own = query if after is None else query.where(db.Result.id > after)
        found = list(map(_result, transaction.connection().execute(own.limit(most))))
        wanted += (result for result in found if is_wanted(patterns, result.case))
        # SQL has only narrowed the patterns, so a page may need more rows to fill it.
        if after is None or most is None or len(found) < most or len(wanted) >= most:
            return wanted[:most]
        after = found[-1].id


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


def _result(row: Sequence[Any]) -> Result:
    series, (*columns, statistic, dirty, rounds, margin, kernels) = split(row)
    status, reason, value, *details, round_values = columns[5 : len(_COLUMNS)]
    if not math.isfinite(value or 0):  # Version 0.1.0 could store one.
        status, reason, value = Status.FAILED, "its value is infinite", None
    pairs = zip(db.RATE_COLUMNS, columns[len(_COLUMNS) :], strict=True)
    fields: list[Any] = [*series, *columns[:5], Status(status), reason, value, *details]
    named: dict[str, Any] = {
        "rounds": rounds or len(round_values or ()),
        "rates": {unit: rate for unit, rate in pairs if rate is not None and math.isfinite(rate)},
        "round_values": round_values or (),
        "statistic": statistic,
        "dirty": dirty,
        "imported_margin": margin,
        "kernels": kernels,
    }
    return Result(*fields, **named)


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
    query = select(db.Samples.values).filter_by(result_id=result).order_by(db.Samples.round)
    return list(transaction.scalars(query))


def attachments(transaction: Transaction, result: int) -> dict[str, bytes]:
    rows = transaction.scalars(select(db.Attachment).filter_by(result_id=result))
    return {row.name: row.content for row in rows}
