"""The one reader of histories: the results that feed a series, in order."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cache
from itertools import groupby, takewhile
from operator import attrgetter
from typing import Any

from sqlalchemy import ColumnElement, Select, and_, any_, case, func, select
from sqlalchemy.orm import aliased

from benchfleet.agent.formats.entry import LEAST
from benchfleet.agent.metrics import metric_named
from benchfleet.orchestrator.model.ordering import in_order
from benchfleet.orchestrator.model.results import History, Point, Result
from benchfleet.orchestrator.model.runs import IMPORT
from benchfleet.orchestrator.model.trends import Outage
from benchfleet.orchestrator.store import tables as db
from benchfleet.orchestrator.store.database import Transaction, in_batches

_POINTS_AT_A_TIME = 100_000  # About 50 MB.
_AT_ONCE = timedelta(hours=1)
_BY_TIME = (db.Result.measured_at, db.Result.id)
_RESULT, _REVISION = aliased(db.Result), aliased(db.Revision)  # For subqueries.
_NEWEST_FIRST = (_RESULT.measured_at.desc(), _RESULT.id.desc())
_Query = Select[*tuple[Any, ...]]


@cache
def _points() -> _Query:
    of_run = case((db.Run.kind == IMPORT, db.Result.measured_at), else_=db.Run.created_at)
    query: _Query = select(db.Result.series_id, db.Result.id, db.Result.run_id, db.Result.value)
    query = query.add_columns(db.Result.spread, db.Result.warning, db.Result.environment_id)
    query = query.add_columns(db.Revision.name, db.Revision.position, db.Result.measured_at)
    query = query.add_columns(func.coalesce(db.Revision.first_measured_at, of_run))
    query = query.add_columns(db.Result.estimated_cycles)
    query = query.join(db.Run, db.Result.run_id == db.Run.id)
    return query.outerjoin(db.Revision, db.Result.revision_id == db.Revision.id)


def read(
    transaction: Transaction,
    series: Sequence[int],
    last: int | None = None,
    until: datetime | None = None,
) -> dict[int, History]:
    """Return each series' history: whole, or its `last` so many points, as it was `until` then."""
    if last:
        return _histories(transaction, series, _ends(transaction, series, last, until))
    query = _points().where(*_counting(db.Result)).order_by(db.Result.series_id, *_BY_TIME)
    points = map(Point._make, in_batches(transaction, query, db.Result.series_id, series))
    groups = groupby(points, lambda point: point.series)
    return _histories(transaction, series, {number: in_order(group) for number, group in groups})


def recent(
    transaction: Transaction, series: Sequence[int], count: int, until: datetime | None = None
) -> dict[int, History]:
    """Return the points that each series measured last. A long history takes no longer."""
    ids = _results_of_series(until).limit(count)
    return _histories(transaction, series, _sorted(_last_measured(transaction, ids, series), count))


def _histories(
    transaction: Transaction, series: Sequence[int], points: Mapping[int, list[Point]]
) -> dict[int, History]:
    floors, found = _floors(transaction, series), defaultdict[int, History](History)
    for number, of_series in points.items():
        if of_series:
            found[number] = History(of_series, floors.get(number, 0))
    return found


def read_with_earlier_minima(transaction: Transaction, series: Sequence[int]) -> dict[int, History]:
    """Return whole histories. One of least times also gets those that imported files recorded.

    Such a result lies in the series of its own statistic, such as asv's median.
    """
    found, imported = read(transaction, series), aliased(db.Series)
    same_place = [
        getattr(imported, name).is_not_distinct_from(getattr(db.Series, name))
        for name in ("cpu_id", "device_id")
    ]
    same_place += [imported.metric_id == db.Series.metric_id, imported.node_id == db.Series.node_id]
    query = _points().add_columns(db.Series.id, db.Result.least)
    query = query.join(imported, db.Result.series_id == imported.id)
    query = query.join(db.Series, and_(*same_place, imported.id != db.Series.id))
    query = query.where(db.Series.statistic == LEAST, db.Result.in_history, db.Result.least > 0)
    more = defaultdict(list)
    for *columns, number, least in in_batches(transaction, query, db.Series.id, series):
        more[number].append(Point._make(columns)._replace(series=number, value=least, cycles=None))
    for number, points in more.items():
        found[number] = History(in_order([*points, *found[number].points]))
    return found


def _floors(transaction: Transaction, series: Sequence[int]) -> dict[int, float]:
    query = select(db.Series.id, db.Metric.name, db.Metric.unit, db.Metric.better)
    query = query.join(db.Metric, db.Series.metric_id == db.Metric.id).where(~db.Metric.is_first)
    rows = in_batches(transaction, query, db.Series.id, series)
    return {number: metric_named(*terms).floor for number, *terms in rows}


def _results_of_series(until: datetime | None = None) -> Select[Any]:
    in_time = [_RESULT.measured_at <= until] if until else []
    of_series = _RESULT.series_id == db.Series.id
    return select(_RESULT.id).where(of_series, *_counting(_RESULT), *in_time)


def _last_measured(
    transaction: Transaction, ids: Select[Any], series: Sequence[int]
) -> dict[int, list[Point]]:
    found = defaultdict(list)
    rows = _of_each(transaction, _points(), ids.order_by(*_NEWEST_FIRST), series)
    for point in map(Point._make, rows):
        found[point.series].append(point)
    return found


def _sorted(points: Mapping[int, list[Point]], count: int) -> dict[int, list[Point]]:
    by_id = attrgetter("result")
    return {number: in_order(sorted(end, key=by_id))[-count:] for number, end in points.items()}


def _ends(
    transaction: Transaction, series: Sequence[int], count: int, until: datetime | None
) -> dict[int, list[Point]]:
    """Return the last points of each series, in commit order."""
    ids = _results_of_series(until).limit(count)
    ends = _last_measured(transaction, ids, series)
    read = {point.result for end in ends.values() for point in end}

    def unread(chosen: Select[Any], numbers: Sequence[int]) -> list[Point]:
        rows = _of_each(transaction, select(db.Result.id), chosen.order_by(*_NEWEST_FIRST), numbers)
        return list(points_by_id(transaction, sorted({row.id for row in rows} - read)).values())

    # Old commits may have been measured last. The order then ends with the newest commits, and
    # with the newest results that have no commit time.
    unsure = [
        number
        for number, end in ends.items()
        if len(end) == count and any(point.position is not None for point in end)
    ]
    ids = ids.outerjoin(_REVISION, _RESULT.revision_id == _REVISION.id)
    by_commit = ids.where(_REVISION.position.is_not(None)).order_by(_REVISION.position.desc())
    positions = [point.position for number in unsure for point in ends[number]]
    known = [position for position in positions if position is not None]
    if known and known == positions:  # Then no older commit can be among the last.
        by_commit = by_commit.where(_REVISION.position >= min(known))
    placed = unread(by_commit, unsure)
    out_of_order = sorted({point.series for point in placed})
    for point in placed + unread(ids.where(_REVISION.position.is_(None)), out_of_order):
        ends[point.series].append(point)
    return _sorted(ends, count)


def _of_each(
    transaction: Transaction, query: _Query, ids: Select[Any], series: Sequence[int]
) -> Iterator[Any]:
    """Yield a query's rows for the results that `ids` chooses in each series, by its index."""
    ids = ids.correlate(db.Series)
    is_chosen: ColumnElement[bool] = db.Result.id.in_(ids)
    if transaction.get_bind().dialect.name == "postgresql":  # It would try IN on every result.
        is_chosen = db.Result.id == any_(func.array(ids.scalar_subquery()))
    return in_batches(transaction, query.join(db.Series, is_chosen), db.Series.id, series)


def _counting(results: Any) -> list[ColumnElement[bool]]:
    """Return the conditions under which a result is a point of its history."""
    return [results.in_history, results.value < math.inf]


def outage(transaction: Transaction, latest: Result) -> Outage:
    """Return how long the series of a latest result without a value has had none."""
    query = _points().where(db.Result.series_id == latest.series, db.Result.in_history)
    points = in_order(map(Point._make, transaction.execute(query.order_by(*_BY_TIME))))
    *_, first = lacking = list(takewhile(_lacks_value, reversed(points))) or points[-1:]
    return Outage(latest, len(lacking), first.revision, first.measured_at)


def _lacks_value(point: Point) -> bool:
    return point.value is None or not math.isfinite(point.value)


def points_by_id(transaction: Transaction, results: Sequence[int]) -> dict[int, Point]:
    points = map(Point._make, in_batches(transaction, _points(), db.Result.id, results))
    return {point.result: point for point in points}


def time_after(transaction: Transaction, series: int, time: datetime, count: int) -> datetime:
    """Return when a series had so many more results than at that time, or else had its last."""
    later = select(db.Result.measured_at).filter_by(series_id=series, in_history=True)
    later = later.where(db.Result.measured_at > time).order_by(db.Result.measured_at)
    return max(transaction.scalars(later.limit(count)), default=time)


def in_portions(transaction: Transaction, series: Sequence[int]) -> list[list[int]]:
    """Return groups of series whose histories fit in memory together."""
    portions, points = list[list[int]](), _POINTS_AT_A_TIME
    sizes = select(db.Result.series_id, func.count()).group_by(db.Result.series_id)
    for number, count in sorted(in_batches(transaction, sizes, db.Result.series_id, series)):
        if points >= _POINTS_AT_A_TIME:
            portions.append([])
            points = 0
        portions[-1].append(number)
        points += count
    return portions


def first_on_each_cpu(transaction: Transaction) -> list[list[Point]]:
    """Return, for each node and project that has had several cpus, its first result on each."""
    columns = (db.Case.project_id, db.Series.node_id, db.Series.cpu_id)
    kinds = select(*columns).join(db.Case).where(db.Series.cpu_id.is_not(None)).distinct()
    cpus = defaultdict(list)
    for project, node, cpu in transaction.execute(kinds):
        cpus[project, node].append(cpu)

    def first(project: int, node: int, cpu: int | None) -> list[Point]:
        query = _points().join(db.Series, db.Result.series_id == db.Series.id).join(db.Case)
        query = query.where(db.Series.node_id == node, db.Series.cpu_id == cpu)
        query = query.where(db.Case.project_id == project).order_by(*_BY_TIME).limit(1)
        return list(map(Point._make, transaction.execute(query)))

    several = ((key, its_cpus) for key, its_cpus in cpus.items() if len(its_cpus) > 1)
    firsts = (
        [point for cpu in its_cpus for point in first(*key, cpu)] for key, its_cpus in several
    )
    return [_in_succession(points) for points in firsts]


def _in_succession(firsts: list[Point]) -> list[Point]:
    """Order cpus' first results, without one that came beside the last: a file may join two."""
    kept = list[Point]()
    for point in sorted(firsts, key=lambda point: (point.measured_at, point.result)):
        last = kept[-1] if kept else None
        is_alike = last and (last.run, last.revision) == (point.run, point.revision)
        if not (last and is_alike and point.measured_at - last.measured_at < _AT_ONCE):
            kept.append(point)
    return kept
