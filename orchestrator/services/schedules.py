"""Adding, pausing and removing scheduled runs."""

from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

from benchfleet.agent.errors import BadInput
from benchfleet.agent.names import check_name
from benchfleet.orchestrator.fleet import queue
from benchfleet.orchestrator.fleet.schedules import next_slot
from benchfleet.orchestrator.model.options import RunOptions
from benchfleet.orchestrator.model.runs import Schedule
from benchfleet.orchestrator.services import Service
from benchfleet.orchestrator.services.run_requests import request_for
from benchfleet.orchestrator.services.runs import described
from benchfleet.orchestrator.store import runs, schedules
from benchfleet.orchestrator.store.database import now


class Schedules(Service):
    def every(self) -> list[Schedule]:
        """Return the schedules, each with its last run."""
        found = []
        with self._database.reading() as transaction:
            for schedule in schedules.list_schedules(transaction):
                last = next(iter(runs.of_schedule(transaction, schedule.name, 1)), None)
                found.append(replace(described(schedule), last_run=last))
        return found

    def first_times(self, cron: str, timezone: str, count: int) -> list[datetime]:
        """Return when a schedule that is added now would fire, in its own time zone."""
        with self._database.reading() as transaction:
            times = [now(transaction)]
        for _ in range(count):
            times.append(next_slot(cron, timezone, times[-1]))
        return [time.astimezone(ZoneInfo(timezone)) for time in times[1:]]

    def add(
        self, name: str, cron: str, timezone: str, options: RunOptions
    ) -> tuple[Schedule, str | None]:
        """Add a schedule, and return it with the reason if as things stand it would do nothing."""
        check_name(name, "a schedule's name")
        request = request_for(options)
        with self._database.writing() as transaction:
            first = next_slot(cron, timezone, now(transaction))
            new = Schedule(name, cron, timezone, request.submission().request, first)
            schedules.add(transaction, new)
            try:
                queue.targets(transaction, request)
            except BadInput as error:  # Its nodes may join before it fires.
                return described(new), str(error)
        return described(new), None

    def set_paused(self, name: str, *, paused: bool) -> str:
        """Pause or resume a schedule, and return which of the two was done."""
        with self._database.writing() as transaction:
            found = schedules.get(transaction, name)
            following = found.next_at or next_slot(found.cron, found.timezone, now(transaction))
            schedules.set_next(transaction, name, None if paused else following)
        return "paused" if paused else "resumed"

    def remove(self, name: str) -> None:
        with self._database.writing() as transaction:
            schedules.remove(transaction, name)
