"""Waiting for a run on the fleet, through restarts of the database and of the coordinator."""

import logging
import math
import time

from benchfleet.agent.errors import BenchfleetError, Unavailable
from benchfleet.orchestrator.model.runs import Run, Watch
from benchfleet.orchestrator.services import Lab

_log = logging.getLogger(__name__)
_POLL_EVERY = 0.25  # Seconds: progress looks live.
_SLOWEST_POLL = 2  # Of a server, which many commands share. A short run is still seen to end soon.
_ATTEND_EVERY = 3  # Seconds. Several renewals can fail before a gate's lease runs out.
_PATIENCE = 600  # Seconds, with a database or a coordinator that is away.


def follow(lab: Lab, run: int, watch: Watch, timeout: float = math.inf) -> Run:
    good_at, last_obstacle, pause = time.monotonic(), None, _POLL_EVERY
    deadline = good_at + timeout
    while True:
        try:
            watch(record := lab.runs.look(run))
            obstacle = record.obstacle
            if record.state.ended:
                return record
        except Unavailable as error:
            obstacle = str(error)
        if not obstacle:
            good_at = time.monotonic()
        elif time.monotonic() > good_at + _PATIENCE:
            raise BenchfleetError(f"{obstacle}. Run {run} goes on once that is mended")
        elif not last_obstacle:
            _log.info("%s; waiting", obstacle)
        if time.monotonic() > deadline:
            raise TimeoutError(f"run {run} has not ended")
        last_obstacle = obstacle
        time.sleep(min(pause, max(deadline - time.monotonic(), 0)))
        pause = min(1.2 * pause, _SLOWEST_POLL) if lab.is_remote else pause


def see_through(lab: Lab, run: int, watch: Watch, holder: str | None) -> Run:
    """Follow one's own run, and renew the lease of `holder`. An interruption cancels the run."""
    attended_at = time.monotonic()

    def attend_and_watch(record: Run) -> None:
        nonlocal attended_at
        if holder and time.monotonic() > attended_at + _ATTEND_EVERY:
            lab.runs.attend(run, holder)
            attended_at = time.monotonic()
        watch(record)

    try:
        return follow(lab, run, attend_and_watch)
    except KeyboardInterrupt:
        lab.runs.cancel(run, "interrupted")
        raise
