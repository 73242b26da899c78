"""Adding, pausing and removing scheduled runs."""

from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

from benchfleet.agent.errors import BadInput
from benchfleet.agent.names import check_name
from benchfleet.orchestrator import jobs
from benchfleet.orchestrator.fleet import queue
from benchfleet.orchestrator.fleet.schedules import next_slot
from benchfleet.orchestrator.model.orders import NewRun, NewSchedule
from benchfleet.orchestrator.model.runs import Run, Schedule
from benchfleet.orchestrator.services import Service
from benchfleet.orchestrator.services.run_requests import run_request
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

    def add(self, new: NewSchedule) -> Schedule:
        """Add a schedule, and return it with an obstacle if it would now measure nothing."""
        check_name(new.name, "a schedule's name")
        if new.run.source:
            raise BadInput("a schedule takes a repository, not a snapshot")
        if new.check and new.run != NewRun():
            raise BadInput("a schedule takes a run or a check, not both")
        if new.check and new.check.accept:
            raise BadInput("a scheduled check cannot --accept, or it would never have a past")
        request = jobs.Check.of(new.check) if new.check else run_request(new.run)
        request.check()
        with self._database.writing() as transaction:
            first = next_slot(new.cron, new.timezone, now(transaction))
            added = Schedule(new.name, new.cron, new.timezone, request.submission().request, first)
            schedules.add(transaction, added)
            try:
                queue.targets(transaction, request)
            except BadInput as error:  # Its nodes may join before it fires.
                added = replace(added, obstacle=str(error))
        return described(added)

    def run_now(self, name: str) -> Run:
        """Queue a schedule's run, as if it were due. Its times stay, and so does a pause."""
        with self._database.writing() as transaction:
            request = jobs.load(schedules.get(transaction, name).request)
            if unfinished := [run for run in runs.list_open(transaction) if run.schedule == name]:
                number = unfinished[0].id
                raise BadInput(
                    f"its run {number} has not ended (see: benchfleet runs follow {number})"
                )
            return described(runs.get(transaction, queue.submit(transaction, request, name)))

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
