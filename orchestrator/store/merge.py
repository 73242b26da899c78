"""Adds all that one database holds to another, except what that one has already."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from sqlalchemy import Table, delete, exists, func, insert, select, text, update

from benchfleet.agent.names import storable
from benchfleet.orchestrator.store import namesakes
from benchfleet.orchestrator.store import tables as db
from benchfleet.orchestrator.store.cases import fitting, refresh_latest, rename, set_direction
from benchfleet.orchestrator.store.database import Transaction, insert_missing, lock_histories
from benchfleet.orchestrator.store.metrics import Basis, Direction, joined_direction
from benchfleet.orchestrator.store.runs import OPEN
from benchfleet.orchestrator.store.series import with_misdirected

Row = dict[str, Any]
Identity = tuple[Any, ...]

# Parents come first.
_TABLES = [table for table in db.Base.metadata.sorted_tables if table.name != "leases"]
_NUMBERED = [table for table in _TABLES if "id" in table.c]
# Two rows are the same thing if they agree in all the columns of one of these.
# Nodes and series take more to tell: see `_Copier._same_as`.
_IDENTITIES = {
    "projects": (("name",),),
    **dict.fromkeys(("cpus", "devices", "environments"), (("key",),)),
    **dict.fromkeys(("revisions", "cases"), (("project_id", "name"),)),
    "metrics": (("case_id", "name"),),
    "runs": (("project_id", "kind", "created_at"), ("file_hash",)),
    "results": (("series_id", "measured_at", "revision_id", "value"),),
    "changes": (("result_id", "kind"),),
}
# One lab's nodes and schedules must not take part in another's work.
_AS_A_GUEST: dict[str, Row] = {
    "nodes": {"in_fleet": False, "online": False},
    "schedules": {"next_at": None},
}
# Nor may its machines or tokens serve the other. The last two speak of runs by their old numbers.
_NOT_AS_A_GUEST = ("enrolments", "tokens", "actions", "investigations")
_ROWS_AT_A_TIME = 2000
_PLACE = itemgetter("metric_id", "node_id", "cpu_id", "device_id")  # Of a series.


@dataclass
class Merged:
    added: Counter[str]  # Rows, by table.
    known_runs: int
    joined_series: list[int]  # Those that both had.
    remarks: list[str]  # On nodes that have one name in both.
    was_upgraded: bool = False  # Whether an older release wrote the source.


def merge(source: Transaction, target: Transaction, same_nodes: Collection[str] = ()) -> Merged:
    """Add the source to the target. Into an empty one, every row goes as it is, with its id.

    Each of `same_nodes` is one machine in both, whether or not anything shows that.
    """
    on_postgresql = target.get_bind().dialect.name == "postgresql"
    lock_histories(target)
    if on_postgresql:
        target.execute(text(f"LOCK {', '.join(table.name for table in _TABLES)} IN EXCLUSIVE MODE"))
    renamed = _follow_renames(source, target)
    nodes = namesakes.match(source, target, same_nodes)
    copier = _Copier(source, target, nodes)
    added = Counter({table.name: copier.copy(table) for table in _TABLES})
    if copier.joining:  # An alert whose changes were all here already.
        empty = ~exists().where(db.Change.alert_id == db.Alert.id)
        target.execute(delete(db.Alert).where(db.Alert.id > copier.offsets["alerts"], empty))
    new = target.scalars(select(db.Series.id).where(db.Series.id > copier.offsets["series"])).all()
    joined = sorted({*copier.known["series"].values(), *renamed})
    refresh_latest(target, [*new, *joined])
    if on_postgresql:
        for table in _NUMBERED:
            sequence = func.pg_get_serial_sequence(table.name, "id")
            target.execute(select(func.setval(sequence, func.max(table.c.id))))
        target.execute(text("ANALYZE"))
    redirected = with_misdirected(target, [*new, *joined]) if copier.redirected else []
    return Merged(added, len(copier.known["runs"]), sorted({*joined, *redirected}), nodes.remarks)


def _follow_renames(source: Transaction, target: Transaction) -> list[int]:
    """Rename the target's cases as the source did its own, and return the series that were joined.

    Otherwise the two names would each get a part of one history.
    """
    former = select(db.Project.name, db.FormerName.name, db.Case.name).select_from(db.FormerName)
    former = former.join(db.Case).join(db.Project)
    cases = select(db.Project.name, db.Case.name).join(db.Case)
    renamed_here = {(project, old) for project, old, _ in target.execute(former)}
    present, joined = set(map(tuple, target.execute(cases))), []
    for project, old, new in source.execute(former).all():
        if old != new and (project, old) in present and (project, new) not in renamed_here:
            joined += rename(target, old, new, project)
            target.flush()
    return joined


class _Copier:
    """Copies rows. A new one's id moves past the target's last; a known one takes the target's."""

    def __init__(
        self, source: Transaction, target: Transaction, nodes: namesakes.NodeMatch
    ) -> None:
        self._source, self._target, self._nodes = source, target, nodes
        self.redirected = False  # A metric had another direction on each side.
        self._series: dict[Identity, dict[str | None, int]] = defaultdict(dict)  # By statistic.
        for series in target.execute(select(db.Series.__table__)).mappings():
            self._series[_PLACE(series)][series["statistic"]] = series["id"]
        last_ids = {table.name: select(func.max(table.c.id)) for table in _NUMBERED}
        self.offsets = {name: target.scalar(query) or 0 for name, query in last_ids.items()}
        # A database in which only a token has been created still counts as empty.
        self.joining = any(last for name, last in self.offsets.items() if name != "actions")
        self.known: dict[str, dict[int, int]] = defaultdict(dict)
        self._left_out: dict[str, set[int]] = defaultdict(set)

    def copy(self, table: Table) -> int:
        if table.name in _NOT_AS_A_GUEST and self.joining:
            return 0
        step = 1 if table.name == "snapshots" else _ROWS_AT_A_TIME  # Each may be hundreds of MiB.
        query = select(table).order_by(*table.primary_key).execution_options(yield_per=step)
        present, count = None, 0
        for batch in self._source.execute(query).partitions():
            named = (dict(zip(table.c.keys(), row, strict=True)) for row in batch)
            rows = [row for row in named if self._translate(table, row)]
            if present is None or table.name == "results":
                present = self._present(table, rows)
            new = [row for row in rows if self._is_new(table, row, present)]
            if "id" not in table.c:
                insert_missing(self._target, table, new)
            elif new:
                moved = [row | {"id": row["id"] + self.offsets[table.name]} for row in new]
                self._target.execute(insert(table), moved)
            count += len(new)
        return count

    def _translate(self, table: Table, row: Row) -> bool:
        """Give a row the target's ids, and return False if it hangs on one that is left out."""
        for key in table.foreign_keys:
            parent, old = key.column.table.name, row[key.parent.name]
            if old in self._left_out[parent]:
                return self._leave_out(table, row)
            if old is not None:
                row[key.parent.name] = self.known[parent].get(old, old + self.offsets[parent])
        if table.name in ("cases", "metrics", "cpus"):  # Version 0.1.0 let a NUL into SQLite.
            row |= {name: storable(cell) for name, cell in row.items() if isinstance(cell, str)}
        if table.name == "nodes":
            row["name"] = self._nodes.new_names.get(row["id"], row["name"])
        row |= _AS_A_GUEST.get(table.name, {}) if self.joining else {}
        return True

    def _is_new(self, table: Table, row: Row, present: dict[Identity, Row]) -> bool:
        if same := self._same_as(table, row, present):
            self.known[table.name][row["id"]] = same
            return False
        if table.name == "former_names":  # The target may have renamed that case back.
            return self._target.get_one(db.Case, row["case_id"]).name != str(row["name"])
        # A run is added once, and whole: one that has not ended comes with a later export.
        unfinished = self.joining and table.name == "runs" and row["state"] in OPEN
        if unfinished or ("run_id" in row and row["run_id"] <= self.offsets["runs"]):
            return self._leave_out(table, row)
        return True

    def _same_as(self, table: Table, row: Row, present: dict[Identity, Row]) -> int | None:
        """Return the id of the target's row for the same thing, and add to what that knows."""
        if table.name == "nodes":
            return self._nodes.same.get(row["id"])
        if table.name == "series":
            return self._same_series(self._series[_PLACE(row)], row["statistic"])
        same = next(filter(None, map(present.get, _identities(table, row))), None)
        if same and table.name == "metrics":
            self._join_metrics(same, row)
        return same["id"] if same else None

    def _same_series(self, existing: dict[str | None, int], statistic: str | None) -> int | None:
        series = fitting(existing, statistic)
        if series and statistic and statistic not in existing:
            existing[statistic] = existing.pop(None)
            self._target.execute(update(db.Series).filter_by(id=series).values(statistic=statistic))
        return series

    def _join_metrics(self, ours: Row, theirs: Row) -> None:
        case = self._target.get_one(db.Case, ours["case_id"]).name
        old, new = (Direction(row["better"], Basis(row["better_from"])) for row in (ours, theirs))
        joined = joined_direction((case, ours["unit"], old), (case, theirs["unit"], new))
        if old.basis != Basis.SETTING and joined != old:  # A guest overrules no setting.
            set_direction(self._target, ours["id"], joined)
        self.redirected |= old.better != new.better

    def _leave_out(self, table: Table, row: Row) -> bool:
        if "id" in row:
            self._left_out[table.name].add(row["id"])
        return False

    def _present(self, table: Table, rows: list[Row]) -> dict[Identity, Row]:
        """Return the target's rows by identity; of its results, those that may be among `rows`."""
        if not (self.joining and table.name in _IDENTITIES):
            return {}
        query: Any = select(table).where(table.c.id <= self.offsets[table.name])
        if table.name == "results":
            if not (times := [row["measured_at"] for row in rows]):
                return {}
            among = table.c.series_id.in_({row["series_id"] for row in rows})
            query = query.where(among, table.c.measured_at.between(min(times), max(times)))
        stored_rows = [dict(row) for row in self._target.execute(query).mappings()]
        if table.name == "cases":
            by_id = {row["id"]: row for row in stored_rows}
            former = self._target.execute(select(db.FormerName.case_id, db.FormerName.name))
            stored_rows[:0] = [by_id[case] | {"name": name} for case, name in former]
        return {identity: row for row in stored_rows for identity in _identities(table, row)}


def _identities(table: Table, row: Row) -> list[Identity]:
    row = row | {"name": ""} if row.get("is_first") else row  # A first metric, by whatever name.
    found = (tuple(row[name] for name in names) for names in _IDENTITIES.get(table.name, ()))
    return [identity for identity in found if identity != (None,)]
