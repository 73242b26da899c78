"""Schedules."""

from datetime import datetime

from sqlalchemy import Select, delete, select, update

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.records import ScheduleRecord
from benchfleet.orchestrator.store.database import Transaction
from benchfleet.orchestrator.store.models import Schedule
from benchfleet.orchestrator.store.runs import read_request, stored_form


def add(transaction: Transaction, schedule: ScheduleRecord) -> None:
    if transaction.get(Schedule, schedule.name):
        raise BadInput(f'there is already a schedule "{schedule.name}": remove it first')
    request = stored_form(schedule.request)
    when = {"cron": schedule.cron, "timezone": schedule.timezone, "next_at": schedule.next_at}
    transaction.add(Schedule(name=schedule.name, request=request, **when))


def get(transaction: Transaction, name: str) -> ScheduleRecord:
    if not (found := _read(transaction, select(Schedule).filter_by(name=name))):
        raise BadInput(f'there is no schedule "{name}" (see: benchfleet schedule list)')
    return found[0]


def list_schedules(transaction: Transaction) -> list[ScheduleRecord]:
    return _read(transaction, select(Schedule))


def due(transaction: Transaction, moment: datetime) -> list[ScheduleRecord]:
    return _read(transaction, select(Schedule).where(Schedule.next_at <= moment).with_for_update())


def set_next(transaction: Transaction, name: str, moment: datetime | None) -> None:
    """None pauses it."""
    transaction.execute(update(Schedule).filter_by(name=name).values(next_at=moment))


def remove(transaction: Transaction, name: str) -> None:
    transaction.execute(delete(Schedule).filter_by(name=name))


def _read(transaction: Transaction, query: Select[Schedule]) -> list[ScheduleRecord]:
    found = []
    for row in transaction.scalars(query.order_by(Schedule.name)):
        request, fault = read_request(row.request)
        found.append(ScheduleRecord(row.name, row.cron, row.timezone, request, row.next_at, fault))
    return found
