"""What the coordinator should do next: plain functions of jobs, nodes and the time."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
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
    decisions, ready = Decisions(), list[OpenJob]()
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
            if not (job.not_before and job.not_before > now):
                ready.append(job)
    decisions.wanted_nodes = {job.node for job in ready if job.node in busy and not job.background}
    decisions.start = _to_start(ready, busy)
    return decisions


def _to_start(ready: Sequence[OpenJob], busy: Collection[str]) -> list[OpenJob]:
    """Give out the nodes in one order of urgency, and to a meeting all of its own or none.

    A node that is free waits for a more urgent meeting, and only for rounds that are running.
    """
    by_place, taken, starting = {(job.run, job.node): job for job in ready}, set[str](), []
    for job in sorted(ready, key=_turn):
        found = (by_place.get((job.run, node)) for node in job.meeting.nodes)
        others = [other for other in found if other and other.meeting.number <= job.meeting.number]
        if len(others) < len(job.meeting.nodes):  # One is away, or has gone on without it.
            group = [job]
        elif all(other.meeting.number == job.meeting.number for other in others):
            group = [replace(one, has_company=True) for one in (job, *others)] if others else [job]
        else:
            continue
        if taken.isdisjoint(wanted := [member.node for member in group]):
            taken.update(wanted)
            starting += [] if any(node in busy for node in wanted) else group
    return starting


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
