"""What the coordinator should do next: plain functions of jobs, nodes and the time."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from benchfleet.orchestrator.model.enrolments import Absence
from benchfleet.orchestrator.model.nodes import NodeMode
from benchfleet.orchestrator.model.runs import OpenJob

LONGEST_POSTPONEMENT = timedelta(minutes=10)  # After that, a doubtful result beats none.
# The delay doubles between these, since each try at a busy node costs it a round.
_FIRST_DELAY, _LONGEST_DELAY = timedelta(seconds=10), timedelta(minutes=2)
_MANUAL_DELAY, _SCHEDULED_DELAY = 300, 900  # Seconds; each still gets a round at least that often.


@dataclass
class Decisions:
    start: list[OpenJob] = field(default_factory=list)
    wait: list[tuple[OpenJob, str]] = field(default_factory=list)  # With the reason.
    stop_waiting: list[OpenJob] = field(default_factory=list)
    give_up: list[tuple[OpenJob, str]] = field(default_factory=list)
    wanted_nodes: set[str] = field(default_factory=set)  # Busy, with more than background work.


def decide(
    jobs: Sequence[OpenJob],
    online: Collection[str],
    busy: Collection[str],
    inactive: Mapping[str, NodeMode],
    now: datetime,
    absences: Mapping[str, Absence] | None = None,
) -> Decisions:
    """Give each free node a round of its most urgent job.

    Urgency is the time since a job's last round, less its priority delay. So a gate goes ahead of
    scheduled work between two of its rounds, equals take turns, and nothing starves. Only
    background work waits for as long as there is any other.
    """
    decisions, best = Decisions(), dict[str, OpenJob]()
    for job in jobs:
        mode, absence = inactive.get(job.node), (absences or {}).get(job.node)
        is_held_back = mode == NodeMode.DRAINED and not job.started
        if mode == NodeMode.RETIRED:
            decisions.give_up.append((job, "the node was retired"))
        elif absence and absence.expected and not is_held_back:
            reason = f"waiting, as {absence.reason}"
            if job.node not in busy and job.reason != reason:
                decisions.wait.append((job, reason))
        elif job.node not in online or is_held_back:
            state, limit = mode or "offline", f"{job.offline_wait:.0f} s"
            why = f", as {absence.reason}" if absence and not absence.expected else ""
            reason = f"the node is {state}; waiting up to {limit}"
            if job.waiting_since is None or (absence and job.reason != reason):
                decisions.wait.append((job, reason))
            elif (now - job.waiting_since).total_seconds() >= job.offline_wait:
                decisions.give_up.append((job, f"the node was {state} for {limit}{why}"))
        else:
            if job.waiting_since:
                decisions.stop_waiting.append(job)
            if job.not_before and job.not_before > now:
                continue
            if job.node not in busy:
                best[job.node] = min(job, best.get(job.node, job), key=_turn)
            elif not job.background:
                decisions.wanted_nodes.add(job.node)
    decisions.start = list(best.values())
    return decisions


def priority_delay(*, attended: bool, scheduled: bool) -> float:
    return 0 if attended else _SCHEDULED_DELAY if scheduled else _MANUAL_DELAY


def _turn(job: OpenJob) -> tuple[bool, datetime, int]:
    return job.background, job.served_at + timedelta(seconds=job.priority_delay), job.id


def postponed_until(since: datetime | None, now: datetime) -> datetime | None:
    """Return when to try a disturbed node again; None once its job has waited long enough."""
    first = since or now
    last = first + LONGEST_POSTPONEMENT
    delay = min(max(now - first, _FIRST_DELAY), _LONGEST_DELAY)
    return min(now + delay, last) if now < last else None
