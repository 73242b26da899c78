"""Adds all that one database holds to another, except what that one has already."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Table, delete, exists, func, insert, select, text

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats.units import conversion
from benchfleet.orchestrator.store.database import Transaction, insert_missing
from benchfleet.orchestrator.store.models import Alert, Base, Change, Series
from benchfleet.orchestrator.store.series import refresh_latest

Row = dict[str, Any]

_TABLES = [it for it in Base.metadata.sorted_tables if it.name != "leases"]  # Parents first.
# Two rows are the same thing if they agree in all the columns of one of these.
_IDENTITIES = {
    **dict.fromkeys(("projects", "nodes"), (("name",),)),
    **dict.fromkeys(("cpus", "devices", "environments"), (("key",),)),
    **dict.fromkeys(("revisions", "cases"), (("project_id", "name"),)),
    "series": (("case_id", "node_id", "cpu_id", "device_id"),),
    "runs": (("project_id", "kind", "created_at"), ("file_hash",)),
}
_ROWS_AT_A_TIME = 2000


@dataclass
class Merged:
    added: Counter[str] = field(default_factory=Counter)  # Rows, by table.
    known_runs: int = 0
    joined_series: list[int] = field(default_factory=list)  # Those that both had.


class _Ids:
    """What the source's ids become. A new row's is moved past the target's last."""

    def __init__(self, target: Transaction) -> None:
        numbered = (it for it in _TABLES if "id" in it.c)
        self.offsets = {it.name: target.scalar(select(func.max(it.c.id))) or 0 for it in numbered}
        self.known: dict[str, dict[int, int]] = defaultdict(dict)
        self.dropped: dict[str, set[int]] = defaultdict(set)  # A known run, and what hangs on it.

    def translate(self, table: Table, row: Row) -> Row | None:
        for key in table.foreign_keys:
            parent, old = key.column.table.name, row[key.parent.name]
            if old in self.dropped[parent]:
                self.dropped[table.name].add(row.get("id", 0))
                return None
            if old is not None:
                row[key.parent.name] = self.known[parent].get(old, old + self.offsets[parent])
        return row


def merge(source: Transaction, target: Transaction) -> Merged:
    """Into an empty database, every row keeps its id."""
    on_postgresql = target.get_bind().dialect.name == "postgresql"
    if on_postgresql:
        target.execute(text(f"LOCK {', '.join(it.name for it in _TABLES)} IN EXCLUSIVE MODE"))
    ids, merged = _Ids(target), Merged()
    for table in _TABLES:
        merged.added[table.name] = _copy(table, source, target, ids)
        if on_postgresql and "id" in table.c:
            sequence = func.pg_get_serial_sequence(table.name, "id")
            target.execute(select(func.setval(sequence, func.max(table.c.id))))
    merged.known_runs, merged.joined_series = (
        len(ids.known["runs"]),
        [*ids.known["series"].values()],
    )
    if merged.known_runs:  # Their alerts were here already.
        empty = ~exists().where(Change.alert_id == Alert.id)
        target.execute(delete(Alert).where(Alert.id > ids.offsets["alerts"], empty))
    new = target.scalars(select(Series.id).where(Series.id > ids.offsets["series"]))
    refresh_latest(target, [*new, *merged.joined_series])
    if on_postgresql:
        target.execute(text("ANALYZE"))
    return merged


def _copy(table: Table, source: Transaction, target: Transaction, ids: _Ids) -> int:
    present, count = {}, 0
    if table.name in _IDENTITIES:
        rows = map(dict, target.execute(select(table)).mappings())
        present = {identity: row for row in rows for identity in _identities(table, row)}
    step = 1 if table.name == "snapshots" else _ROWS_AT_A_TIME  # Each may be hundreds of MiB.
    query = select(table).order_by(*table.primary_key).execution_options(yield_per=step)
    for batch in source.execute(query).mappings().partitions():
        new = []
        for row in filter(None, (ids.translate(table, dict(it)) for it in batch)):
            if same := next(filter(None, map(present.get, _identities(table, row))), None):
                _take_as_known(table, row, same, ids)
            else:
                new.append(
                    row | {"id": row["id"] + ids.offsets[table.name]} if "id" in row else row
                )
        if "id" not in table.c:
            insert_missing(target, table, new)
        elif new:
            target.execute(insert(table), new)
        count += len(new)
    return count


def _identities(table: Table, row: Row) -> list[tuple[Any, ...]]:
    found = (tuple(row[name] for name in names) for names in _IDENTITIES.get(table.name, ()))
    return [it for it in found if it != (None,)]


def _take_as_known(table: Table, row: Row, same: Row, ids: _Ids) -> None:
    if table.name == "cases" and (
        conversion(row["unit"], same["unit"]) != 1 or row["better"] != same["better"]
    ):
        raise BadInput(
            f'"{row["name"]}" is in {row["unit"]} in the file, and in {same["unit"]} here: '
            "rename one of them with `benchfleet rename`"
        )
    ids.known[table.name][row["id"]] = same["id"]
    if table.name == "runs":
        ids.dropped["runs"].add(row["id"])
