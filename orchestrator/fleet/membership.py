"""Which nodes are in the cluster, and ready for work."""

import logging
import time

from benchfleet.agent import VERSION, tasks
from benchfleet.orchestrator.fleet.cluster import Cluster, Lost, Ticket
from benchfleet.orchestrator.store import nodes
from benchfleet.orchestrator.store.database import Database

_log = logging.getLogger(__name__)
_LOOK_EVERY, _RETRY_AFTER = 0.5, 10  # Seconds: listing members asks the head, and probing is slow.


class Membership:
    """Tracks the members. One is online once it has introduced itself to the database."""

    def __init__(self, database: Database, cluster: Cluster, *, fleet: bool) -> None:
        self._database, self._cluster, self._fleet = database, cluster, fleet
        self.online: dict[str, str] = {}  # Name → member.
        self.failure: str | None = None  # Why the last introduction failed.
        self._asked: dict[Ticket, tuple[str, str]] = {}
        self._ask_after: dict[str, float] = {}
        self._looked = -_LOOK_EVERY

    def update(self, *, now: bool = False) -> None:
        """Notice who has come and gone."""
        moment = time.monotonic()
        if not now and moment < self._looked + _LOOK_EVERY:
            return
        members = self._cluster.members()
        if gone := [name for name, member in self.online.items() if member not in members]:
            if self._fleet:
                with self._database.writing() as transaction:
                    nodes.mark_offline(transaction, gone)
            for name in gone:
                _log.info("%s is offline", name)
                del self.online[name]
        asked = {name for name, _ in self._asked.values()}
        for member, name in members.items():
            due = self._ask_after.get(member, moment) <= moment
            if due and name not in self.online and name not in asked:
                self._asked[self._cluster.start(member, tasks.introduce)] = name, member
                asked.add(name)
        self._looked = moment

    def expects(self, ticket: Ticket) -> bool:
        return ticket in self._asked

    def admit(self, ticket: Ticket, answer: object) -> None:
        name, member = self._asked[ticket]
        if isinstance(answer, tasks.Introduction) and answer.version != VERSION:
            answer = Lost(f"it has benchfleet {answer.version}, not {VERSION}")
        if isinstance(answer, tasks.Introduction):
            with self._database.writing() as transaction:
                nodes.register(transaction, name, answer.machine)
                if self._fleet:
                    nodes.join_fleet(transaction, name, answer.labels, answer.allow_projects)
            _log.info("%s is online: %s", name, answer.machine.cpu.name)
            self.online[name] = member
        elif isinstance(answer, Lost):
            self.failure = f"{name} cannot take work: {answer.cause}"
            _log.info("%s", self.failure)
            self._ask_after[member] = time.monotonic() + _RETRY_AFTER
        del self._asked[ticket]
