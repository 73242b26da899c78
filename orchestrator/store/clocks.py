"""The history of each node's clock, from the results of all its projects."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Text, case, cast, func, select

from benchfleet.orchestrator.model.results import Point
from benchfleet.orchestrator.model.runs import IMPORT
from benchfleet.orchestrator.store import history
from benchfleet.orchestrator.store import tables as db
from benchfleet.orchestrator.store.database import Transaction, in_batches

_TO_THE_HOUR = len("2027-01-31 23")


class ClockKey(NamedTuple):
    node: str
    cpu: str | None
    is_threaded: bool  # A chip is slower while several cores work.


def read(transaction: Transaction, nodes: Collection[str]) -> dict[ClockKey, list[Point]]:
    """Return a point for each run, in order of time: its first result, with the mean clock.

    A file may hold many runs, which its revisions and hours tell apart.
    """
    hour = func.substr(cast(db.Result.measured_at, Text), 1, _TO_THE_HOUR)
    rows = select(
        db.Node.name.label("node"),
        db.Cpu.key.label("cpu"),
        (func.coalesce(db.Result.threads, 1) > 1).label("is_threaded"),
        case((db.Run.kind == IMPORT, hour), else_="").label("hour"),
        *(db.Result.id, db.Result.run_id, db.Result.revision_id, db.Result.clock_hz),
    )
    rows = rows.select_from(db.Result).join(db.Series).join(db.Node).join(db.Run)
    rows = rows.outerjoin(db.Cpu, db.Series.cpu_id == db.Cpu.id)
    # A value that is the very same in every process is none that a clock has a part in.
    each = rows.where(db.Result.clock_hz > 0, db.Result.spread.is_distinct_from(0)).subquery().c
    key = each.node, each.cpu, each.is_threaded
    query = select(*key, func.min(each.id), func.avg(each.clock_hz))
    query = query.group_by(*key, each.run_id, each.revision_id, each.hour)
    runs = list(in_batches(transaction, query, each.node, list(nodes)))
    firsts, found = history.points_by_id(transaction, [run[3] for run in runs]), defaultdict(list)
    for node, cpu, is_threaded, first, hertz in runs:
        point = of_the_machine(firsts[first])._replace(value=hertz, spread=None, cycles=None)
        found[ClockKey(node, cpu, bool(is_threaded))].append(point)
    return {
        key: sorted(points, key=lambda point: (point.measured_at, point.result))
        for key, points in found.items()
    }


def of_the_machine(point: Point) -> Point:
    """Return a point without its revision, which is some project's."""
    return point._replace(revision=None, position=None, when=point.measured_at)


def threaded(transaction: Transaction, series: Collection[int]) -> set[int]:
    """Return those of some series whose cases have several threads."""
    query = select(db.Series.id).join(db.Result, db.Result.id == db.Series.latest_result_id)
    rows = in_batches(transaction, query.where(db.Result.threads > 1), db.Series.id, list(series))
    return {number for (number,) in rows}
