"""Schedules."""

from datetime import datetime

from sqlalchemy import Select, delete, select, update

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.model.runs import Schedule
from benchfleet.orchestrator.store import tables as db
from benchfleet.orchestrator.store.database import Transaction

_FIELDS = ("name", "cron", "timezone", "request", "next_at")


def add(transaction: Transaction, schedule: Schedule) -> None:
    if transaction.get(db.Schedule, schedule.name):
        raise BadInput(f'there is already a schedule "{schedule.name}": remove it first')
    transaction.add(db.Schedule(**{name: getattr(schedule, name) for name in _FIELDS}))


def get(transaction: Transaction, name: str) -> Schedule:
    if not (found := _read(transaction, select(db.Schedule).filter_by(name=name))):
        raise BadInput(f'there is no schedule "{name}" (see: benchfleet schedule list)')
    return found[0]


def list_schedules(transaction: Transaction) -> list[Schedule]:
    return _read(transaction, select(db.Schedule))


def due(transaction: Transaction, time: datetime) -> list[Schedule]:
    query = select(db.Schedule).where(db.Schedule.next_at <= time)
    return _read(transaction, query.with_for_update())


def set_next(transaction: Transaction, name: str, time: datetime | None) -> None:
    """Set when a schedule fires next. None pauses it."""
    transaction.execute(update(db.Schedule).filter_by(name=name).values(next_at=time))


def remove(transaction: Transaction, name: str) -> None:
    transaction.execute(delete(db.Schedule).filter_by(name=get(transaction, name).name))


def _read(transaction: Transaction, query: Select[db.Schedule]) -> list[Schedule]:
    rows = transaction.scalars(query.order_by(db.Schedule.name))
    return [Schedule(*(getattr(row, name) for name in _FIELDS)) for row in rows]
