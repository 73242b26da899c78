"""Reading series, with the names of all that they belong to."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, Row, Select, exists, func, intersect, or_, select, true
from sqlalchemy import case as when
from sqlalchemy.orm import aliased

from benchfleet.agent.measure.messages import Status
from benchfleet.agent.metrics import ALL, FIRST, LOWER, UNKNOWN, metric_named
from benchfleet.agent.metrics.metric import SOURCES
from benchfleet.kernels import catalog
from benchfleet.kernels.case import BadCase
from benchfleet.orchestrator.model.alerts import IMPROVEMENT, OF_MACHINES, REGRESSION
from benchfleet.orchestrator.model.nodes import NodeMode
from benchfleet.orchestrator.model.options import BUILT_IN, is_wanted
from benchfleet.orchestrator.model.results import Series
from benchfleet.orchestrator.store import tables as db
from benchfleet.orchestrator.store.database import Transaction, in_batches, looked_up, visible

_COLUMNS = {  # By the field of a Series.
    "series": db.Series.id,
    "project": db.Project.name,
    "case": db.Case.name,
    "suite": db.Case.suite,
    "params": db.Case.params,
    "node": db.Node.name,
    "cpu": looked_up(db.Cpu.key, db.Series.cpu_id),
    "cpu_name": looked_up(db.Cpu.name, db.Series.cpu_id),
    "arch": looked_up(db.Cpu.arch, db.Series.cpu_id),
    "device": looked_up(db.Device.name, db.Series.device_id),
    "device_key": looked_up(db.Device.key, db.Series.device_id),
    "statistic": db.Series.statistic,
    "metric": db.Metric.name,
    "unit": db.Metric.unit,
    "better": db.Metric.better,
}
_MOST_PREFIXES = 200  # SQLite limits an expression's depth.


@cache
def select_series(**more: Any) -> Select[*tuple[Any, ...]]:
    """Select the columns of a Series, and more under their names. `fields_of` reads the rows."""
    columns: dict[str, Any] = _COLUMNS | more
    labelled = (column.label(name) for name, column in columns.items())
    query = select(*labelled).select_from(db.Series).join(db.Metric)
    query = query.join(db.Case, db.Series.case_id == db.Case.id).join(db.Project)
    return query.join(db.Node, db.Series.node_id == db.Node.id)


def fields_of(rows: Sequence[Row[Any]]) -> Iterator[dict[str, Any]]:
    """Yield the fields of a Series from each row of `select_series`, with the further columns."""
    names = rows[0]._fields if rows else ()
    for row in rows:
        fields = dict(zip(names, row, strict=True))
        fields["metric"] = metric_named(fields["metric"], fields.pop("unit"), fields.pop("better"))
        if fields["project"] == BUILT_IN and "op" not in fields["params"]:  # A file left them out.
            with suppress(BadCase):
                fields["params"] = catalog.parse(fields["case"]).params
        yield fields


def may_match(patterns: Sequence[str], metrics: Sequence[str]) -> ColumnElement[bool]:
    """Narrow a query to metrics, by default the first, and to the patterns' literal beginnings."""
    first = db.Metric.is_first if not metrics or FIRST in metrics else ~true()
    names = [*metrics, *(f"{name}, {source}" for name in metrics for source in SOURCES)]
    chosen = true() if ALL in metrics else first | db.Metric.name.in_(names)
    prefixes = {re.split(r"[*?\[]|\w+=", pattern)[0].rstrip("/") for pattern in patterns}
    if not 0 < len(prefixes) < _MOST_PREFIXES:
        return chosen
    return chosen & or_(*(db.Case.name.startswith(prefix, autoescape=True) for prefix in prefixes))


def find(
    transaction: Transaction,
    patterns: Sequence[str] = (),
    metric: str = ALL,
    *,
    project: str | None = None,
    node: str | None = None,
) -> list[Series]:
    query = select_series().where(may_match(patterns, [metric]), visible(transaction))
    filters = (db.Project.name, project), (db.Node.name, node)
    query = query.where(*(column == value for column, value in filters if value is not None))
    rows = transaction.execute(query.order_by(db.Series.id)).all()
    found = (Series(**fields) for fields in fields_of(rows))
    return [series for series in found if is_wanted(patterns, series.case)]


def get(transaction: Transaction, ids: Sequence[int]) -> list[Series]:
    rows = list(in_batches(transaction, select_series().order_by(db.Series.id), db.Series.id, ids))
    return [Series(**fields) for fields in fields_of(rows)]


def alike(transaction: Transaction, series: int) -> list[Series]:
    """Return all series of a series' case and metric, whatever their hardware and statistic."""
    metric = transaction.get_one(db.Series, series).metric_id
    query = select_series().where(db.Series.metric_id == metric).order_by(db.Series.id)
    return [Series(**fields) for fields in fields_of(transaction.execute(query).all())]


def latest_results(transaction: Transaction, ids: Sequence[int]) -> list[int]:
    rows = in_batches(transaction, select(db.Series.latest_result_id), db.Series.id, ids)
    return sorted(result for (result,) in rows if result)


def of_run(transaction: Transaction, run: int) -> list[int]:
    """Return the series in which a run may have made a change, or have given it a direction."""
    query = select(db.Result.series_id).filter_by(run_id=run).distinct()
    return with_misdirected(transaction, transaction.scalars(query).all())


def every_id(transaction: Transaction) -> list[int]:
    return list(transaction.scalars(select(db.Series.id)))


def with_zeros_or_mixed_order(transaction: Transaction) -> list[int]:
    """Return the series that have a value of zero, or commit times for only some results."""
    placed, zeros = func.count(db.Revision.position), func.count(when((db.Result.value == 0, 1)))
    query = select(db.Result.series_id).outerjoin(db.Revision).where(db.Result.in_history)
    query = query.group_by(db.Result.series_id)
    return list(
        transaction.scalars(query.having(or_(zeros > 0, placed.between(1, func.count() - 1))))
    )


def with_misdirected(transaction: Transaction, ids: Sequence[int]) -> list[int]:
    """Add those series of the same metrics whose changes were filed under another direction."""
    sibling = aliased(db.Series)
    is_worse = (db.Change.size > 0) == (db.Metric.better == LOWER)  # Metric.harm, in SQL.
    misfiled = db.Change.kind != when((is_worse, REGRESSION), else_=IMPROVEMENT)
    query = select(db.Change.series_id).distinct()
    query = query.join(sibling, db.Change.series_id == sibling.id)
    query = query.join(db.Metric, sibling.metric_id == db.Metric.id)
    query = query.join(db.Series, db.Series.metric_id == db.Metric.id)
    query = query.where(db.Metric.better != UNKNOWN, ~db.Change.withdrawn)
    query = query.where(db.Change.kind.not_in(OF_MACHINES))
    rows = in_batches(transaction, query.where(misfiled), db.Series.id, ids)
    return sorted({*ids, *(series for (series,) in rows)})


def _has_history() -> ColumnElement[bool]:
    """Choose the series with results from clean commits of the main branch."""
    return exists().where(db.Result.id == db.Series.latest_result_id, db.Result.in_history)


def case_names(transaction: Transaction, *, with_history: bool = False) -> dict[str, list[str]]:
    """Return each project's cases; or only those `with_history`."""
    query, found = select(db.Project.name, db.Case.name).join(db.Case), defaultdict(list)
    if with_history:
        query = query.where(exists().where(db.Series.case_id == db.Case.id, _has_history()))
    for project, case in transaction.execute(query):
        found[project].append(case)
    return dict(found)


def further_metrics(transaction: Transaction, project: str | None) -> list[str]:
    """Return the names of the metrics that a project, or any, has beside its cases' first."""
    query = select(db.Metric.name).join(db.Case).join(db.Project).where(~db.Metric.is_first)
    query = query if project is None else query.where(db.Project.name == project)
    return sorted(transaction.scalars(query.where(visible(transaction)).distinct()))


def nodes_with_history(transaction: Transaction, project: str) -> dict[str, bool]:
    """Return whether each node's latest results of a project have a broken one.

    Nodes that are not retired come first, and among them those with most of its series.
    """
    is_broken = db.Result.status.in_([status for status in Status if status.broken])
    is_retired = db.Node.mode == NodeMode.RETIRED
    query = select(db.Node.name, func.max(when((is_broken & ~is_retired, 1), else_=0)))
    query = query.select_from(db.Node).join(db.Series).join(db.Case).join(db.Project)
    query = query.join(db.Result, db.Result.id == db.Series.latest_result_id)
    query = query.where(db.Project.name == project, db.Result.in_history, visible(transaction))
    query = query.group_by(db.Node.id).order_by(is_retired, func.count().desc(), db.Node.name)
    return {name: bool(broken) for name, broken in transaction.execute(query)}


def counts_by_node(transaction: Transaction) -> dict[str, dict[str, int]]:
    """Return how many series with a result each node has, by project."""
    query = select(db.Node.name, db.Project.name, func.count())
    query = query.select_from(db.Node).join(db.Series).join(db.Case).join(db.Project)
    query = query.where(db.Series.latest_result_id.is_not(None), visible(transaction))
    found: dict[str, dict[str, int]] = {}
    for node, project, count in transaction.execute(query.group_by(db.Node.id, db.Project.id)):
        found.setdefault(node, {})[project] = count
    return found


def new_names(transaction: Transaction, project: str) -> dict[str, str]:
    """Return the present name for each former name of a project's cases."""
    query = select(db.FormerName.name, db.Case.name).select_from(db.FormerName).join(db.Case)
    rows = transaction.execute(query.join(db.Project).where(db.Project.name == project))
    return dict(rows.all())


def share_a_case(transaction: Transaction, first: int, second: int) -> bool:
    """Return whether any case was measured on the node and cpu of both these series."""
    both = (transaction.get_one(db.Series, series) for series in (first, second))
    cases = select(db.Series.case_id)
    each = (cases.filter_by(node_id=series.node_id, cpu_id=series.cpu_id) for series in both)
    return transaction.execute(intersect(*each).limit(1)).first() is not None
