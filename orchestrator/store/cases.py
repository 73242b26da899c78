"""Makes cases, their metrics and their series, and joins those of a case that was renamed."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sqlalchemy import case as when
from sqlalchemy import delete, exists, func, select, update
from sqlalchemy.orm import aliased

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats.entry import UNPROBED, Entry
from benchfleet.agent.metrics import Metric, metric_named
from benchfleet.orchestrator.store import tables as db
from benchfleet.orchestrator.store.database import (
    Transaction,
    batches,
    in_batches,
    insert_missing,
    visible,
)
from benchfleet.orchestrator.store.metrics import Basis, Direction, StoredMetric, joined_direction

MetricKey = tuple[str, str]  # A case, and a metric's name; or "" for its first, by whatever name.
Hardware = tuple[int, int | None, int | None]  # The ids of a node, a cpu and a device.


def key_of(entry: Entry) -> MetricKey:
    return metric_key(entry.case, entry.metric)


def metric_key(case: str, metric: Metric) -> MetricKey:
    return case, "" if metric.is_first else metric.name


def stored_metrics(
    transaction: Transaction, project: db.Project, entries: Sequence[Entry]
) -> dict[MetricKey, StoredMetric]:
    """Return the metrics of these entries' cases, and make any that is new.

    A metric keeps the unit in which it first had a value. Its direction follows `Direction.after`.
    """
    firsts: dict[MetricKey, Entry] = {}
    for entry in sorted(entries, key=lambda entry: entry.value is None):
        firsts.setdefault(key_of(entry), entry)
    cases = _case_ids(transaction, project, {entry.case: entry for entry in firsts.values()})
    names = {number: name for name, number in cases.items()}

    def read() -> dict[MetricKey, StoredMetric]:
        rows = in_batches(transaction, select(db.Metric.__table__), db.Metric.case_id, list(names))
        return {
            metric_key(names[stored.case], stored.metric): stored for stored in map(_stored, rows)
        }

    known, new, stale = read(), [], False
    for key, entry in sorted(firsts.items()):  # In one order, so that two writers cannot deadlock.
        if not (stored := known.get(key)):
            new.append(_terms(entry) | {"case_id": cases[entry.case]})
        elif entry.value is not None and stored.metric != entry.metric:
            valued = (db.Result.series_id == db.Series.id, db.Result.value.is_not(None))
            unused = ~exists().where(db.Series.metric_id == stored.id, *valued)
            blank = update(db.Metric).where(db.Metric.id == stored.id, unused)
            transaction.execute(blank.values(_terms(entry)))
            stale = True
    insert_missing(transaction, db.Metric, new)
    known = read() if new or stale else known
    for entry in sorted((entry for entry in entries if entry.value is not None), key=key_of):
        stored = known[key_of(entry)]
        if (direction := stored.direction_with(entry)) != stored.direction:
            known[key_of(entry)] = set_direction(transaction, stored.id, direction)
    return known


def _stored(row: Any) -> StoredMetric:
    metric = metric_named(row.name, row.unit, row.better)
    return StoredMetric(row.id, row.case_id, metric, Basis(row.better_from))


def _terms(entry: Entry) -> dict[str, Any]:
    terms = {name: getattr(entry.metric, name) for name in ("name", "unit", "better", "is_first")}
    return terms | {"better_from": Direction.of(entry).basis}


def set_direction(transaction: Transaction, metric: int, direction: Direction) -> StoredMetric:
    row = transaction.get_one(db.Metric, metric, populate_existing=True)
    row.better, row.better_from = direction
    transaction.flush()
    return _stored(row)


def _case_ids(
    transaction: Transaction, project: db.Project, entries: Mapping[str, Entry]
) -> dict[str, int]:
    def columns(entry: Entry) -> dict[str, Any]:
        suite = entry.suite or (entry.case.partition("/")[0] if "/" in entry.case else project.name)
        named = {name: entry.params.get(name) for name in ("op", "dtype")}
        key = {"project_id": project.id, "name": entry.case}
        return {**key, "suite": suite, "params": dict(entry.params), **named}

    names = sorted(entries)  # In one order, so that two writers cannot deadlock.
    query = select(db.Case.name, db.Case.id, db.Case.op).filter_by(project_id=project.id)
    rows = list(in_batches(transaction, query, db.Case.name, names))
    if missing := sorted(entries.keys() - {row.name for row in rows}):
        insert_missing(transaction, db.Case, [columns(entries[name]) for name in missing])
        rows = list(in_batches(transaction, query, db.Case.name, names))
    for row in rows:
        if row.op is None and "op" in entries[row.name].params:  # A file without them came first.
            updating = update(db.Case).filter_by(id=row.id)
            transaction.execute(updating.values(columns(entries[row.name])))
    return {row.name: row.id for row in rows}


def series_ids(
    transaction: Transaction,
    metrics: Iterable[StoredMetric],
    hardware: Hardware,
    statistic: str | None,
) -> dict[int, int]:
    """Return each metric's series on that hardware, by the metric's id, making any new one."""
    cases = {stored.id: stored.case for stored in metrics}
    where = dict(zip(("node_id", "cpu_id", "device_id"), hardware, strict=True))
    query = select(db.Series.metric_id, db.Series.statistic, db.Series.id).filter_by(**where)

    def read() -> dict[int, dict[str | None, int]]:
        existing = defaultdict[int, dict[str | None, int]](dict)
        for row in in_batches(transaction, query, db.Series.metric_id, list(cases)):
            existing[row.metric_id][row.statistic] = row.id
        return existing

    existing, found = read(), dict[int, int]()
    if missing := sorted(metric for metric in cases if not fitting(existing[metric], statistic)):
        new = ({"metric_id": metric, "case_id": cases[metric]} for metric in missing)
        insert_missing(
            transaction, db.Series, [row | where | {"statistic": statistic} for row in new]
        )
        existing = read()
    for metric in cases:
        found[metric] = series = fitting(existing[metric], statistic) or 0
        if statistic and statistic not in existing[metric]:
            transaction.execute(update(db.Series).filter_by(id=series).values(statistic=statistic))
    return found


def fitting(series: Mapping[str | None, int], statistic: str | None) -> int | None:
    """Return which of a metric's series on some hardware, given by statistic, takes a result.

    A statistic that is not on record, on either side, is taken to be the same.
    """
    if statistic is None and series:
        return max(series.values())
    return series.get(statistic) or series.get(None)


def series_under(transaction: Transaction, series: db.Series, name: str) -> int:
    """Return the series that is like this one, but of the case with that name. It may be new."""
    case = transaction.get_one(db.Case, series.case_id)
    old = _stored(transaction.get_one(db.Metric, series.metric_id, populate_existing=True))
    entry = Entry(name, metric=old.metric, suite=case.suite, params=case.params)
    project = transaction.get_one(db.Project, case.project_id)
    new = stored_metrics(transaction, project, [entry])[key_of(entry)]
    is_new = not transaction.scalar(select(exists().where(db.Series.metric_id == new.id)))
    sides = (name, new.metric.unit, new.direction), (case.name, old.metric.unit, old.direction)
    set_direction(transaction, new.id, old.direction if is_new else joined_direction(*sides))
    hardware = series.node_id, series.cpu_id, series.device_id
    return series_ids(transaction, [new], hardware, series.statistic)[new.id]


def last_devices(
    transaction: Transaction, metrics: Sequence[int], hardware: Hardware
) -> dict[int, int]:
    """Return the device on which each metric was last measured on a node, if it ever had one."""
    query = select(db.Series.metric_id, db.Series.device_id).where(db.Series.device_id.is_not(None))
    node, cpu, _ = hardware
    query = query.filter_by(node_id=node, cpu_id=cpu).order_by(db.Series.latest_result_id)
    return dict(in_batches(transaction, query, db.Series.metric_id, metrics))


def adopt_device(transaction: Transaction, metrics: Sequence[int], hardware: Hardware) -> None:
    """Give a device to each metric's series on a node, if the metric never had one there."""
    node, cpu, device = hardware
    for batch in batches(sorted({*metrics} - last_devices(transaction, metrics, hardware).keys())):
        updating = update(db.Series).filter_by(node_id=node, cpu_id=cpu)
        transaction.execute(updating.where(db.Series.metric_id.in_(batch)).values(device_id=device))


def adopt_cpu(transaction: Transaction, node: int, cpu: int) -> None:
    """Give a node's cpu to the histories that came from asv before it was probed."""
    stand_ins = select(db.Cpu.id).where(db.Cpu.key.startswith(UNPROBED))
    other = aliased(db.Series)
    taken = exists().where(
        other.metric_id == db.Series.metric_id, other.node_id == node, other.cpu_id == cpu
    )
    waiting = (
        update(db.Series).filter_by(node_id=node).where(db.Series.cpu_id.in_(stand_ins), ~taken)
    )
    transaction.execute(waiting.values(cpu_id=cpu).execution_options(synchronize_session=False))


def refresh_latest(transaction: Transaction, series: Sequence[int]) -> None:
    """Point each series at its latest result, so that listing them reads no history.

    That is the last by `in_order`: the newest commit's, unless a result with no commit time was
    measured after it.
    """
    by_time = (db.Result.measured_at.desc(), db.Result.id.desc())
    results = select(db.Result.id).where(db.Result.series_id == db.Series.id)
    results = results.limit(1).correlate(db.Series)
    history = results.where(db.Result.in_history).outerjoin(db.Revision)
    is_placed = db.Revision.position.is_not(None)
    by_commit = history.where(is_placed).order_by(db.Revision.position.desc(), *by_time)
    unplaced = history.where(~is_placed).order_by(*by_time)
    candidate = aliased(db.Result)
    later = select(candidate.id).order_by(candidate.measured_at.desc(), candidate.id.desc())
    later = later.where(candidate.id.in_([by_commit.scalar_subquery(), unplaced.scalar_subquery()]))
    # This spares a series without commit times the search through all its results.
    ends_placed = history.with_only_columns(is_placed).order_by(*by_time).scalar_subquery()
    newest = func.coalesce(
        when((ends_placed, later.limit(1).correlate(db.Series).scalar_subquery())),
        history.order_by(*by_time).scalar_subquery(),
        # One from a side branch or a dirty tree stands in only while the history is empty.
        results.order_by(*by_time).scalar_subquery(),
    )
    for batch in batches(series):
        chosen = update(db.Series).where(db.Series.id.in_(batch)).values(latest_result_id=newest)
        transaction.execute(chosen.execution_options(synchronize_session=False))


def rename(transaction: Transaction, old: str, new: str, project: str | None) -> list[int]:
    """Move a renamed case's results to its new name, and return the series that got them."""
    named = select(db.Case).join(db.Project).where(db.Case.name == old)
    named = named.where(db.Project.name == project) if project else named
    named = named.where(visible(transaction))
    sources = transaction.scalars(named).all()
    if len(sources) != 1 or old == new:
        fault = "is in several projects: give --project" if sources[1:] else "is its own new name"
        raise BadInput(f'the case "{old}" {fault}' if sources else f'there is no case "{old}"')
    source, cases = sources[0], select(db.Case.id).filter_by(project_id=sources[0].project_id)
    target = transaction.scalar(cases.filter_by(name=new)) or source.id
    # The new name stops being a former one, whichever case had it before.
    former = delete(db.FormerName).where(db.FormerName.case_id.in_(cases))
    transaction.execute(former.filter_by(name=new))
    transaction.execute(update(db.FormerName).filter_by(case_id=source.id).values(case_id=target))
    insert_missing(transaction, db.FormerName, [{"case_id": target, "name": old}])
    if target == source.id:  # Results under the new name are yet to come.
        source.name = new
        return []
    joined = []
    for series in transaction.scalars(select(db.Series).filter_by(case_id=source.id)).all():
        joined.append(series_under(transaction, series, new))
        for table in (db.Result, db.Change):
            moving = update(table).filter_by(series_id=series.id)
            transaction.execute(moving.values(series_id=joined[-1]))
    for owned in (db.Series, db.Metric):
        transaction.execute(delete(owned).filter_by(case_id=source.id))
    transaction.execute(delete(db.Case).filter_by(id=source.id))
    refresh_latest(transaction, joined)
    return joined
