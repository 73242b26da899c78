"""Reading series in order."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Any, NamedTuple

from sqlalchemy import bindparam, case, func, intersect, select

from benchfleet.agent.measure.messages import Status
from benchfleet.orchestrator.records import Kind
from benchfleet.orchestrator.store.database import Transaction, batches
from benchfleet.orchestrator.store.models import (
    Case,
    Cpu,
    Device,
    Node,
    Project,
    Result,
    Revision,
    Run,
    Series,
)
from benchfleet.orchestrator.store.results import joined, may_match, wanted

_POINTS_AT_A_TIME = 100_000


@dataclass(frozen=True, slots=True)
class SeriesRecord:
    id: int
    project_id: int
    project: str
    case: str
    better: str
    unit: str
    node: str
    cpu: str | None
    cpu_name: str | None
    device: str | None


class Point(NamedTuple):
    series: int
    result: int
    run: int
    value: float
    doubt: str | None
    environment: int | None
    position: int | None
    measured_at: datetime
    when: datetime  # The same for one revision, or one run, on every node.


@dataclass(frozen=True)
class History:
    """The results that feed a series and have a positive value."""

    points: list[Point]
    axis: str  # "position" where every point has its place in commit order; else "time".

    def place(self, index: int) -> float:
        point = self.points[index]
        return float(point.position or 0) if self.axis == "position" else point.when.timestamp()


def list_series(
    transaction: Transaction, patterns: Sequence[str] = (), ids: Sequence[int] | None = None
) -> list[SeriesRecord]:
    columns = (
        Series.id,
        Project.id,
        Project.name,
        Case.name,
        Case.better,
        Case.unit,
        Node.name,
        Cpu.key,
        Cpu.name,
        Device.name,
    )
    query: Any = joined(*columns).where(may_match(patterns)).order_by(Series.id)
    queries = [query] if ids is None else [query.where(Series.id.in_(it)) for it in batches(ids)]
    found = (SeriesRecord(*row) for one in queries for row in transaction.execute(one))
    return [one for one in found if wanted(patterns, one.case)]


def series_of_run(transaction: Transaction, run: int) -> list[int]:
    return list(transaction.scalars(select(Result.series_id).filter_by(run_id=run).distinct()))


def in_portions(transaction: Transaction, series: Sequence[int]) -> list[list[int]]:
    """Groups of series whose histories fit in memory together."""
    portions, points = list[list[int]](), _POINTS_AT_A_TIME
    for batch in batches(series):
        sizes = select(Result.series_id, func.count()).where(Result.series_id.in_(batch))
        for one, count in transaction.execute(
            sizes.group_by(Result.series_id).order_by(Result.series_id)
        ):
            if points >= _POINTS_AT_A_TIME:
                portions.append([])
                points = 0
            portions[-1].append(one)
            points += count
    return portions


def read(
    transaction: Transaction,
    series: Sequence[int],
    last: int | None = None,
    until: datetime | None = None,
) -> dict[int, History]:
    """Whole, or the `last` so many measured `until` then. Without results, a history is empty."""
    found: dict[int, History] = defaultdict(lambda: History([], "time"))
    for one, group in groupby(
        _points(transaction, series, last, until), lambda point: point.series
    ):
        points = list(group)
        trusted = [point for point in points if not point.doubt]
        if 2 * len(trusted) > len(points):  # On a node that is always noisy, that is normal.
            points = trusted
        if all(point.position is not None for point in points):
            found[one] = History(sorted(points, key=lambda point: point.position or 0), "position")
        else:
            found[one] = History(points, "time")
    return found


def _points(
    transaction: Transaction, series: Sequence[int], last: int | None, until: datetime | None
) -> Iterator[Point]:
    of_run = case((Run.kind == Kind.IMPORT, Result.measured_at), else_=Run.created_at)
    columns = (
        Result.series_id,
        Result.id,
        Result.run_id,
        Result.value,
        Result.doubt,
        Result.environment_id,
    )
    query = (
        select(
            *columns,
            Revision.position,
            Result.measured_at,
            func.coalesce(Revision.first_measured_at, of_run),
        )
        .join(Run, Result.run_id == Run.id)
        .outerjoin(Revision, Result.revision_id == Revision.id)
        .where(Result.in_history, Result.status == Status.OK, Result.value > 0)
        .where(Result.value < math.inf)
    )
    query = query.where(Result.measured_at <= until) if until else query
    if last:  # One at a time, so that the index gives each one's end without reading the rest.
        query = query.where(Result.series_id == bindparam("series"))
        query = query.order_by(Result.measured_at.desc(), Result.id.desc()).limit(last)
        for one in series:
            rows = transaction.connection().execute(query, {"series": one}).all()
            yield from map(Point._make, reversed(rows))
        return
    query = query.order_by(Result.series_id, Result.measured_at, Result.id)
    for batch in batches(series):
        yield from map(
            Point._make, transaction.connection().execute(query.where(Result.series_id.in_(batch)))
        )


@dataclass(frozen=True)
class Arrival:
    """A node's first result, in one project, on one cpu."""

    project_id: int
    series: int
    result: int
    measured_at: datetime


def cpu_arrivals(transaction: Transaction) -> list[list[Arrival]]:
    """In order of time, for each node and project that has had more than one cpu."""
    kinds = (
        select(Case.project_id, Series.node_id, Series.cpu_id)
        .join(Case)
        .where(Series.cpu_id.is_not(None))
    )
    cpus = defaultdict(list)
    for project, node, cpu in transaction.execute(kinds.distinct()):
        cpus[project, node].append(cpu)

    def first(project: int, node: int, cpu: int | None) -> Arrival | None:
        query = (
            select(Series.id, Result.id, Result.measured_at)
            .join(Result, Result.series_id == Series.id)
            .join(Case)
        )
        query = query.where(
            Case.project_id == project, Series.node_id == node, Series.cpu_id == cpu
        )
        row = transaction.execute(query.order_by(Result.measured_at, Result.id).limit(1)).first()
        return Arrival(project, *row) if row else None

    return [
        sorted(
            filter(None, (first(*where, cpu) for cpu in own)),
            key=lambda it: (it.measured_at, it.result),
        )
        for where, own in cpus.items()
        if len(own) > 1
    ]


def series_of_case(transaction: Transaction, series: int) -> list[int]:
    """That series, and those of its case on other nodes, cpus and devices."""
    own_case = select(Series.case_id).filter_by(id=series).scalar_subquery()
    return list(transaction.scalars(select(Series.id).where(Series.case_id == own_case)))


def share_a_case(transaction: Transaction, first: int, second: int) -> bool:
    """Whether any case was measured on the node and cpu of both these series."""
    where = (transaction.get_one(Series, one) for one in (first, second))
    cases = (select(Series.case_id).filter_by(node_id=it.node_id, cpu_id=it.cpu_id) for it in where)
    return transaction.execute(intersect(*cases).limit(1)).first() is not None
