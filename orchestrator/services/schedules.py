"""Adding, pausing and removing scheduled runs."""

from benchfleet.agent.errors import BadInput
from benchfleet.agent.names import check_name
from benchfleet.orchestrator.fleet import queue
from benchfleet.orchestrator.fleet.schedules import next_slot
from benchfleet.orchestrator.model.options import RunOptions
from benchfleet.orchestrator.model.runs import Schedule
from benchfleet.orchestrator.services import Service
from benchfleet.orchestrator.services.runs import described, request_for
from benchfleet.orchestrator.store import schedules
from benchfleet.orchestrator.store.database import now


class Schedules(Service):
    def every(self) -> list[Schedule]:
        with self._database.reading() as transaction:
            return list(map(described, schedules.list_schedules(transaction)))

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
