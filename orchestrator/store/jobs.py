"""Jobs, as the coordinator moves them along."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from sqlalchemy import func, select, update

from benchfleet.agent.errors import BenchfleetError
from benchfleet.agent.measure.messages import Status
from benchfleet.orchestrator.records import Kind, OpenJob, Request, RunRecord, State
from benchfleet.orchestrator.store.database import Transaction, now
from benchfleet.orchestrator.store.models import Case, FormerName, Job, Node, Result, Run, Series
from benchfleet.orchestrator.store.runs import OPEN, in_scope, read_request

MAX_LOSSES = 5  # Of one round, before its job fails.
_LOG_CHARACTERS = 200_000
_MANUAL_HANDICAP, _SCHEDULED_HANDICAP = 300, 900  # Seconds.


@dataclass(frozen=True)
class Work:
    """An open job, at its next round."""

    job: int
    run: int
    node: str
    request: Request
    number: int
    losses: int
    plan: Mapping[str, Any] | None


def open_jobs(transaction: Transaction, only_run: int | None) -> list[OpenJob]:
    runs = select(Run).where(Run.state.in_(OPEN), in_scope(only_run))
    terms = {
        run.id: (_handicap(run), read_request(run.request)[0].offline_wait)
        for run in transaction.scalars(runs)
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


def _work(transaction: Transaction, row: Job, run: Run) -> Work:
    request, unreadable = read_request(run.request)
    if unreadable:
        raise BenchfleetError(unreadable)
    node = transaction.get_one(Node, row.node_id)
    return Work(row.id, run.id, node.name, request, row.rounds_done, row.losses, row.plan)


def begin_round(transaction: Transaction, job: int) -> Work | None:
    if not (found := locked(transaction, job)):
        return None
    row, run = found
    run.state = row.state = State.RUNNING
    row.reason = row.waiting_since = row.not_before = None
    return _work(transaction, row, run)


def at_round(transaction: Transaction, job: int, number: int) -> Work | None:
    """The job, locked, if that is the round that it waits for."""
    found = locked(transaction, job)
    return _work(transaction, *found) if found and found[0].rounds_done == number else None


def set_plan(transaction: Transaction, work: Work, plan: Mapping[str, Any]) -> Work:
    """A plan without `rounds` is a gate's, whose end cannot be known beforehand."""
    row = transaction.get_one(Job, work.job)
    row.plan = dict(plan)
    if "rounds" in plan:
        row.rounds_total = len(plan["rounds"])
        note(transaction, row, f"{len(plan['cases'])} cases in {row.rounds_total} rounds")
    return replace(work, plan=plan)


def finish(transaction: Transaction, job: int) -> None:
    row = transaction.get_one(Job, job)
    row.state, row.rounds_total = State.DONE, row.rounds_done


def ruled_out(transaction: Transaction, work: Work) -> set[str]:
    query = select(Case.name).select_from(Result).join(Series, Result.series_id == Series.id)
    query = query.join(Case).join(Node, Series.node_id == Node.id).where(Node.name == work.node)
    query = query.where(Result.run_id == work.run, Result.status != Status.OK)
    former = query.join(FormerName).with_only_columns(FormerName.name)  # As a plan may have it.
    return {*transaction.scalars(query), *transaction.scalars(former)}


def count_of_run(transaction: Transaction, run: int) -> int:
    return transaction.scalars(select(func.count()).where(Job.run_id == run)).one()


def unmatched_patterns(transaction: Transaction, run: RunRecord) -> list[str]:
    """Those of a project's run that took in no case on any node."""
    plans = transaction.scalars(select(Job.plan).filter_by(run_id=run.id))
    matched = {pattern for plan in plans if plan for pattern in plan.get("matched", ())}
    return [it for it in run.request.patterns if run.request.sources and it not in matched]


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


def log(transaction: Transaction, job: int, text: str) -> None:
    note(transaction, transaction.get_one(Job, job), text)
