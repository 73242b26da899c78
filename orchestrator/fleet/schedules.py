"""Runs that queue themselves, by cron."""

import logging
from datetime import UTC, datetime
from difflib import get_close_matches
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.fleet.request import Loader
from benchfleet.orchestrator.model.options import BUILT_IN
from benchfleet.orchestrator.model.runs import MEASURE, Submission
from benchfleet.orchestrator.store import runs, schedules
from benchfleet.orchestrator.store.database import Database, now

_log = logging.getLogger(__name__)
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
}


def next_slot(cron: str, timezone: str, after: datetime) -> datetime:
    """Return the next time. As in cron, a skipped hour fires late, and a repeated one once."""
    expression = _NICKNAMES.get(cron.strip(), cron)
    if len(expression.split()) != 5:
        raise BadInput(
            f'"{cron}" needs five fields (minute hour day month weekday), like "30 2 * * *"'
        )
    try:
        local_slots = CronSim(expression, after.astimezone(_zone(timezone)))
        slots = (slot.astimezone(UTC) for slot in local_slots)
        return next(slot for slot in slots if slot > after)
    except CronSimError as error:
        raise BadInput(f'in "{cron}": {str(error).lower()}') from None
    except StopIteration:
        raise BadInput(f'"{cron}" never comes') from None


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        close = get_close_matches(name, available_timezones(), n=1, cutoff=0.5) or ["Europe/Paris"]
        raise BadInput(f'unknown time zone "{name}": use a name like {close[0]}') from None


def fire_due(database: Database, load: Loader, moment: datetime | None = None) -> None:
    """Queue one run for each schedule that is due, however many slots it missed."""
    with database.writing() as transaction:
        moment = moment or now(transaction)
        due = schedules.due(transaction, moment)
        unfinished = {run.schedule for run in runs.list_open(transaction)} if due else set()
        for schedule in due:
            asked, following = Submission(MEASURE, BUILT_IN, {}), None
            try:
                asked = load(schedule.request).submission()
                following = next_slot(schedule.cron, schedule.timezone, moment)
            except BadInput as error:  # Leave a failed run, where people will see it.
                reason = f"the schedule is paused, since {error}: remove it, and add it again"
                _log.warning("%s: %s", schedule.name, reason)
                run = runs.submit(transaction, asked, schedule=schedule.name)
                runs.fail(transaction, run, reason)
            else:
                if schedule.name in unfinished:
                    _log.info("schedule %s skips a slot: its last run has not ended", schedule.name)
                else:
                    runs.submit(transaction, asked, schedule=schedule.name)
            schedules.set_next(transaction, schedule.name, following)
