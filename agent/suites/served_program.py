"""One process of a program that runs its benchmarks on request.

go_server.go and criterion_server.rs are its side. The program goes through its benchmarks in its
own order. It sends events, a line of JSON each, and waits after each for one request:

- `at`: it has come to a benchmark. The request is `enter` or `pass`.
- `ran`: it has timed some calls, at first one. The request is `run CALLS CPU`, or `pass` to go on.
  A last word `quickly` lets Go leave out a needless garbage collection before the calls.
- `left`, only in Go, where benchmarks nest: one has ended, with an `outcome`. The request: `pass`.

The worker adds `ended`, once the program has exited.
"""

import random
import signal
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.process import Refused, Worker
from benchfleet.agent.names import storable
from benchfleet.agent.workers.served import leads_to

Event = dict[str, Any]

_LOG_LENGTH = 300


class Sharing(NamedTuple):
    can_share: bool  # It has kept to what a lane allows.
    may_collide: bool  # With the other side, over a port or a file.


class ServedProgram:
    def __init__(
        self,
        worker: Worker,
        timeout: float,
        command: Sequence[str],
        cpus: Sequence[int],
        *,
        in_go: bool,
    ) -> None:
        self._worker, self._timeout = worker, timeout
        how = {"cpus": cpus, "padding": random.randrange(4096), "in_go": in_go}
        self.event: Event = worker.ask("start", timeout, command=command, **how)

    @property
    def has_ended(self) -> bool:
        return self._worker.closed or self.event["event"] == "ended"

    @property
    def is_in_case(self) -> bool:
        return not self.has_ended and self.event["event"] == "ran"

    def tell(self, request: str, towards: Sequence[str] | None = None) -> Event:
        self.event = self._worker.ask("tell", self._timeout, line=request, towards=towards)
        return self.event

    def tell_in_listing(self, request: str, functions: Sequence[str]) -> None:
        """As `tell`, where all under these functions is entered, and all else is passed."""
        ahead = {"through": functions} if self._worker.repeats_turns else {}
        self.event = self._worker.ask("tell", self._timeout, line=request, **ahead)

    def walk(self, towards: Sequence[str]) -> Iterator[Event]:
        """Go on, and yield each event, but for the benchmarks that lead to none of `towards`."""
        while True:
            is_at = self.event["event"] == "at"
            is_wanted = is_at and leads_to(self.event["name"], list(towards))
            if is_wanted or not is_at:
                yield self.event
            if self.has_ended:
                return
            self.tell("enter" if is_wanted else "pass", towards)

    def find(self, name: str) -> Event | None:
        """Go on to a case, and return its first call; or None if the program ends without it."""
        for event in self.walk([name]):
            if event["event"] == "ran" and event["name"] == name:
                return event
            if error := failure_in(event) or skip_in(event):
                raise error
        return None

    def run(self, calls: int, cpu: int | None, *, quickly: bool) -> Event:
        """Time some calls of the case that it is in. They start on that CPU, if one is given."""
        event = self.tell(f"run {calls} {-1 if cpu is None else cpu}{' quickly' * quickly}")
        if event["event"] != "ran":
            raise failure_in(event) or skip_in(event) or exited_early()
        return event

    def leave(self, due: Sequence[str]) -> None:
        """Go on to the next of some cases, or to the end. What follows a case may check it."""
        if self.is_in_case:
            self.tell("pass", due)
        for event in self.walk(due):
            if error := failure_in(event):
                raise error
            if event["event"] == "at":
                return

    def sharing(self) -> Sharing:
        """Return what it was seen to do since the last such question."""
        reply = self._worker.ask("sharing", self._timeout)
        return Sharing(reply["can_share"], reply["may_collide"])


def failure_in(event: Event) -> Refused | None:
    if event.get("outcome") == Status.FAILED:
        return Refused(Status.FAILED, _with(event["name"], event["log"]))
    if not (code := event.get("code")):
        return None
    cause = f"it exited with status {code}" if code > 0 else f"it died: {signal.strsignal(-code)}"
    return Refused(Status.FAILED, _with(cause, event["printed"]))


def skip_in(event: Event) -> Refused | None:
    if event.get("outcome") != Status.SKIPPED:
        return None
    return Refused(Status.SKIPPED, _with("it skips itself", event["log"]))


def exited_early() -> Refused:
    return Refused(Status.FAILED, "its program exited before it had run all its benchmarks")


def _with(cause: str, log: str) -> str:
    return storable(": ".join(filter(None, [cause, " ".join(log.split())[-_LOG_LENGTH:]])))
