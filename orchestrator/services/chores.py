"""What `serve` does beside its rounds. Whatever may be slow runs in a thread: no round waits."""

import logging
import math
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from benchfleet.agent.errors import BenchfleetError
from benchfleet.orchestrator import jobs
from benchfleet.orchestrator.fleet import queue, schedules
from benchfleet.orchestrator.fleet.enrolling.slurm_agents import SlurmAgents
from benchfleet.orchestrator.model.enrolments import Head
from benchfleet.orchestrator.services import Lab, webhook
from benchfleet.orchestrator.store import runs

_log = logging.getLogger(__name__)
_EVERY = 2  # Seconds; each time takes the write lock, so not at every step.
_ALERTS_EVERY, _WEBHOOK_RETRY = 10, 60  # Seconds, unless a run has ended.
_HELD_UP = 10  # Seconds without a look at the leases, after which they prove nothing.


class Chores:
    def __init__(self, lab: Lab, daily_investigating: float, head: Head | None = None) -> None:
        self._lab, self._daily_investigating = lab, daily_investigating
        self._due = self._alerts_due = self._webhook_due = 0.0
        # Fetching and investigating share the clones, and so a thread.
        self._with_git, self._detector = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._slurm, self._with_slurm = (
            head and SlurmAgents(lab._database, head),
            ThreadPoolExecutor(1),
        )
        self._pending: dict[str, Future[None]] = {}
        self._looked_at, self._abandon_from = -math.inf, math.inf

    def do_those_due(self) -> None:
        moment, database = time.monotonic(), self._lab._database
        if moment >= self._due:
            schedules.fire_due(database, jobs.load)
            self._end_abandoned()
            self._start(self._with_git, "fetch sources", self._lab.serving.fetch_waiting)
            if self._slurm:
                self._start(self._with_slurm, "ask Slurm", self._slurm.tend)
            self._due = time.monotonic() + _EVERY
        if moment >= self._alerts_due and self._start(self._with_git, "investigate", self._advance):
            self._alerts_due = moment + _ALERTS_EVERY
            if moment >= self._webhook_due:
                self._start(self._detector, "tell the webhook", self._announce)

    def _end_abandoned(self) -> None:
        """End the runs whose command was killed.

        Whatever kept us from the database may have kept a live command from renewing its lease.
        So after such a gap, every command gets the time to do that.
        """
        with self._lab._database.writing() as transaction:
            moment = time.monotonic()
            if moment > self._looked_at + _HELD_UP:
                self._abandon_from = moment + queue.ATTENDED_LEASE
            if moment >= self._abandon_from:
                runs.end_abandoned(transaction)
            self._looked_at = moment

    def after_run(self, run: int) -> None:
        def detect() -> None:  # If this fails, the series' next run looks again.
            self._lab.detection.after_run(run)
            self._alerts_due = 0

        drain = partial(self._lab.checks.after_run, run)
        self._with_slurm.submit(_logging_errors, "drain nodes in Slurm", drain)
        self._detector.submit(_logging_errors, "look for changes", detect)

    def _advance(self) -> None:
        self._lab.investigations.advance(self._daily_investigating)

    def _announce(self) -> None:
        if not webhook.announce(self._lab._database, self._lab.alerts):
            self._webhook_due = time.monotonic() + _WEBHOOK_RETRY

    def _start(self, thread: ThreadPoolExecutor, what: str, chore: Callable[[], None]) -> bool:
        """Start a chore, unless it is still going on."""
        if is_free := what not in self._pending or self._pending[what].done():
            self._pending[what] = thread.submit(_logging_errors, what, chore)
        return is_free


def _logging_errors(what: str, chore: Callable[[], None]) -> None:
    try:
        chore()
    except Exception as error:
        unexpected = not isinstance(error, BenchfleetError)
        _log.warning("could not %s: %s", what, error, exc_info=unexpected)
