"""Jobs, as the coordinator moves them along."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import select, update

from benchfleet.agent.measure.messages import RoundRequest, Status
from benchfleet.orchestrator.records import Kind, OpenJob, Plan, Request, State
from benchfleet.orchestrator.store.database import Transaction, now
from benchfleet.orchestrator.store.models import Case, Job, Node, Result, Run, Series
from benchfleet.orchestrator.store.runs import OPEN, REQUEST, in_scope

MAX_LOSSES = 5  # Of one round, before its job fails.
_LOG_CHARACTERS = 200_000
_MANUAL_HANDICAP, _SCHEDULED_HANDICAP = 300, 900  # Seconds.

Planner = Callable[[Request, int, Mapping[str, int], int], Plan]  # Seed, cores, NUMA nodes.


@dataclass(frozen=True)
class Assignment:
    job: int
    number: int
    request: RoundRequest


def open_jobs(transaction: Transaction, only_run: int | None) -> list[OpenJob]:
    runs = select(Run).where(Run.state.in_(OPEN), in_scope(only_run))
    terms = {
        run.id: (_handicap(run), run.request["offline_wait"]) for run in transaction.scalars(runs)
    }
    columns = (
        Job.id,
        Job.run_id,
        Node.name,
        Job.state,
        Job.served_at,
        Job.waiting_since,
        Job.not_before,
    )
    rows = transaction.execute(select(*columns).join(Node).where(Job.state.in_(OPEN)))
    return [
        OpenJob(job, node, state == State.RUNNING, terms[run][0], served, terms[run][1], *times)
        for job, run, node, state, served, *times in rows
        if run in terms
    ]


def _handicap(run: Run) -> float:
    if run.kind == Kind.GATE:
        return 0
    return _SCHEDULED_HANDICAP if run.schedule else _MANUAL_HANDICAP


def locked(transaction: Transaction, job: int) -> tuple[Job, Run] | None:
    """A job and its run, if the job is still open. The run is locked first, as everywhere."""
    run_id = select(Job.run_id).filter_by(id=job).scalar_subquery()
    run = transaction.scalars(
        select(Run).filter_by(id=run_id).with_for_update(key_share=True)
    ).one()
    row = transaction.get_one(Job, job, populate_existing=True)
    return (row, run) if row.state in OPEN else None


def next_round(transaction: Transaction, job: int, planner: Planner) -> Assignment | None:
    """The first round that is not stored, without the cases that an earlier round ruled out."""
    if not (found := locked(transaction, job)):
        return None
    row, run = found
    request = REQUEST.validate_python(run.request)
    if (plan := row.plan) is None:
        node = transaction.get_one(Node, row.node_id)
        plan = row.plan = vars(planner(request, run.id, node.usable_cores, node.numa_nodes))
        row.rounds_total = len(plan["rounds"])
        note(transaction, row, f"{len(plan['cases'])} cases in {row.rounds_total} rounds")
    run.state = row.state = State.RUNNING
    row.reason = row.waiting_since = row.not_before = None
    ruled_out = set(
        transaction.scalars(
            select(Case.name)
            .select_from(Result)
            .join(Series, Result.series_id == Series.id)
            .join(Case)
            .where(
                Result.run_id == run.id, Series.node_id == row.node_id, Result.status != Status.OK
            )
        )
    )
    names = (plan["cases"][index] for index in plan["rounds"][row.rounds_done])
    cases = tuple(name for name in names if name not in ruled_out)
    return Assignment(job, row.rounds_done, RoundRequest(cases, request.case_timeout))


def wait_for_node(transaction: Transaction, job: int, reason: str) -> None:
    if found := locked(transaction, job):
        found[0].reason, found[0].waiting_since = reason, now(transaction)
        note(transaction, found[0], reason)


def stop_waiting(transaction: Transaction, job: int) -> None:
    still_open = update(Job).where(Job.id == job, Job.state.in_(OPEN))
    transaction.execute(still_open.values(reason=None, waiting_since=None))


def put_off_since(transaction: Transaction, job: int) -> datetime | None:
    return transaction.scalar(select(Job.put_off_since).filter_by(id=job))


def put_off(transaction: Transaction, job: int, reason: str, until: datetime) -> None:
    if found := locked(transaction, job):
        row = found[0]
        row.reason, row.not_before = f"put off: {reason}", until
        row.put_off_since = row.put_off_since or now(transaction)
        note(transaction, row, row.reason)


def lose_round(transaction: Transaction, job: int, cause: str) -> None:
    """The round will be run again, unless that has happened too often."""
    if found := locked(transaction, job):
        row = found[0]
        row.losses += 1
        note(transaction, row, f"round {row.rounds_done + 1} was lost: {cause}")
        if row.losses >= MAX_LOSSES:
            transaction.flush()
            fail(transaction, job, f"a round was lost {row.losses} times: {cause}")


def fail(transaction: Transaction, job: int, reason: str) -> None:
    if found := locked(transaction, job):
        found[0].state, found[0].reason = State.FAILED, reason
        note(transaction, found[0], reason)


def note(transaction: Transaction, job: Job, text: str) -> None:
    """Add to a job's log, of which the end is kept."""
    line = f"{now(transaction):%Y-%m-%d %H:%M:%S}Z {text.rstrip()}\n"
    job.log = (job.log + line)[-_LOG_CHARACTERS:]
