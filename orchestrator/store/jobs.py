"""Jobs and their rounds, as the coordinator moves them along."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import bindparam, func, select, update

from benchfleet.agent.measure.messages import Noise, RoundReport
from benchfleet.orchestrator.model.progress import GateProgress
from benchfleet.orchestrator.model.runs import ActiveJob, Meeting, OpenJob, RunState
from benchfleet.orchestrator.store import nodes, runs
from benchfleet.orchestrator.store import tables as db
from benchfleet.orchestrator.store.database import Transaction, in_batches, now, visible
from benchfleet.orchestrator.store.runs import OPEN

MAX_LOSSES = 5  # Of one round, before its job fails.
_LOG_CHARACTERS = 200_000  # Of a job's log, only this much of the end is kept.
_PAST_NOISE = (
    select(db.Round.noise)
    .where(
        db.Round.node_id == select(db.Node.id).filter_by(name=bindparam("node")).scalar_subquery()
    )
    .order_by(db.Round.stored_at.desc())
    .limit(bindparam("limit"))
)


def open_jobs(transaction: Transaction, only_run: int | None) -> list[OpenJob]:
    more = db.Job.served_at, db.Job.waiting_since, db.Job.not_before, db.Job.reason
    query = select(db.Job.id, db.Job.run_id, db.Node.name, db.Job.state == RunState.RUNNING, *more)
    query = query.add_columns(db.Job.meeting).select_from(db.Job).join(db.Node)
    query = query.join(db.Run).where(db.Job.state.in_(OPEN), runs.in_scope(only_run))
    return list(map(_open_job, transaction.execute(query)))


def _open_job(row: Any) -> OpenJob:
    at = row.meeting and Meeting(row.meeting["number"], tuple(row.meeting["nodes"]))
    return replace(OpenJob(*row[:-1]), meeting=at or Meeting())


def _locked(transaction: Transaction, job: int) -> db.Job | None:
    """Lock a job's run, and return the job if it is still open."""
    if run := transaction.scalar(select(db.Job.run_id).filter_by(id=job)):  # It may be deleted.
        runs.lock(transaction, run)
    row = transaction.get(db.Job, job, populate_existing=True)
    return row if row and row.state in OPEN else None


def _active(transaction: Transaction, row: db.Job) -> ActiveJob:
    node = transaction.get_one(db.Node, row.node_id).name
    return ActiveJob(row.id, row.run_id, node, row.rounds_done, row.losses, row.plan or {})


def begin_round(transaction: Transaction, job: int) -> ActiveJob | None:
    if not (row := _locked(transaction, job)):
        return None
    transaction.get_one(db.Run, row.run_id).state = row.state = RunState.RUNNING
    row.reason = row.waiting_since = row.not_before = None
    return _active(transaction, row)


def at_round(transaction: Transaction, job: int, number: int) -> ActiveJob | None:
    """Return a job, locked, if that is the round that it waits for."""
    row = _locked(transaction, job)
    return _active(transaction, row) if row and row.rounds_done == number else None


def add_round(
    transaction: Transaction, job: ActiveJob, report: RoundReport[Any], warning: str | None
) -> None:
    """Store that a round is done, and what its node was like meanwhile."""
    row, moment = transaction.get_one(db.Job, job.id), now(transaction)
    row.cpu_id, row.environment_id = nodes.register(transaction, job.node, report.machine)
    done = db.Round(job_id=job.id, number=job.round, node_id=row.node_id, stored_at=moment)
    done.started_at, done.seconds = datetime.fromtimestamp(report.started, UTC), report.seconds
    done.noise, done.warning = asdict(report.noise) if report.noise else None, warning
    transaction.add(done)
    row.rounds_done, row.losses, row.served_at = job.round + 1, 0, moment
    if row.rounds_done == row.rounds_total and row.state in OPEN:
        row.state = RunState.DONE
    doubtful = f"doubtful: {warning}\n" if warning else ""
    summary = f"round {job.round + 1}: {report.seconds:.1f} s"
    log(transaction, job.id, f"{summary}\n{doubtful}{report.log}")


def past_noise(transaction: Transaction, node: str, limit: int) -> list[Noise]:
    """Return the noise of a node's last rounds, newest first."""
    found = transaction.scalars(_PAST_NOISE, {"node": node, "limit": limit})
    return [Noise(**noise) for noise in found if noise]


def seconds_spent(transaction: Transaction, job: int, first: int = 1) -> float:
    """Return the time of a job's rounds from `first` on. A project's round 0 builds."""
    query = select(func.sum(db.Round.seconds)).filter_by(job_id=job).where(db.Round.number >= first)
    return transaction.scalar(query) or 0


def set_plan(transaction: Transaction, job: ActiveJob, plan: Mapping[str, Any]) -> ActiveJob:
    """Add to a job's plan."""
    return replace(job, plan=add_to_plan(transaction, job.id, plan))


def add_to_plan(transaction: Transaction, job: int, plan: Mapping[str, Any]) -> Mapping[str, Any]:
    row = transaction.get_one(db.Job, job)
    row.plan = {**(row.plan or {}), **plan}
    return row.plan


def expect_rounds(transaction: Transaction, job: int, total: int) -> None:
    """Set the rounds that a job is thought to need in all. It ends once it has had as many."""
    transaction.get_one(db.Job, job).rounds_total = total


def set_meeting(transaction: Transaction, job: int, meeting: Meeting) -> None:
    transaction.get_one(db.Job, job).meeting = asdict(meeting)


def nodes_of_run(transaction: Transaction, run: int) -> list[str]:
    return sorted(
        transaction.scalars(select(db.Node.name).join(db.Job).where(db.Job.run_id == run))
    )


def plan_on(transaction: Transaction, run: int, node: str) -> Mapping[str, Any]:
    query = select(db.Job.plan).filter_by(run_id=run, node_id=nodes.id_by_name(node))
    return transaction.scalar(query) or {}


def set_progress(transaction: Transaction, job: int, progress: GateProgress) -> None:
    transaction.get_one(db.Job, job).progress = asdict(progress)


def plans(transaction: Transaction, run: int) -> list[Mapping[str, Any]]:
    return [plan or {} for plan in transaction.scalars(select(db.Job.plan).filter_by(run_id=run))]


def plan_of(transaction: Transaction, job: int) -> Mapping[str, Any]:
    return transaction.scalar(select(db.Job.plan).filter_by(id=job)) or {}


def cpus(transaction: Transaction, run: int) -> dict[int, tuple[str, str]]:
    """Return the key and the name of the cpu on which each job of a run measured."""
    query = select(db.Job.id, db.Cpu.key, db.Cpu.name).join(db.Cpu).where(db.Job.run_id == run)
    return {job: (key, name) for job, key, name in transaction.execute(query)}


def runs_of(transaction: Transaction, jobs: Sequence[int]) -> dict[int, int]:
    """Return the run of each of these jobs that still exists."""
    return dict(in_batches(transaction, select(db.Job.id, db.Job.run_id), db.Job.id, jobs))


def read_log(transaction: Transaction, run: int, node: str) -> str:
    query = select(db.Job.log).join(db.Node).where(db.Job.run_id == run, db.Node.name == node)
    query = query.join(db.Run).join(db.Project).where(visible(transaction))
    return transaction.scalar(query) or ""


def submitter(transaction: Transaction, job: int) -> str | None:
    query = select(db.Submitter.actor).join(db.Job, db.Job.run_id == db.Submitter.run_id)
    return transaction.scalar(query.where(db.Job.id == job))


def finish(transaction: Transaction, job: int) -> None:
    row = transaction.get_one(db.Job, job)
    row.state, row.rounds_total = RunState.DONE, row.rounds_done


def wait_for_node(transaction: Transaction, job: int, reason: str) -> None:
    if row := _locked(transaction, job):
        row.reason, row.waiting_since = reason, now(transaction)
        log(transaction, job, reason)


def stop_waiting(transaction: Transaction, job: int) -> None:
    still_open = update(db.Job).where(db.Job.id == job, db.Job.state.in_(OPEN))
    transaction.execute(still_open.values(reason=None, waiting_since=None))


def postponed_since(transaction: Transaction, job: int) -> datetime | None:
    return transaction.scalar(select(db.Job.postponed_since).filter_by(id=job))


def postpone(transaction: Transaction, job: int, reason: str, until: datetime) -> None:
    if row := _locked(transaction, job):
        row.reason, row.not_before = f"postponed: {reason}", until
        row.postponed_since = row.postponed_since or now(transaction)
        log(transaction, job, row.reason)


def lose_round(transaction: Transaction, job: int, cause: str) -> None:
    """Note that a round was lost. It will be run again, unless that has happened too often."""
    if row := _locked(transaction, job):
        row.losses += 1
        log(transaction, job, f"round {row.rounds_done + 1} was lost: {cause}")
        if row.losses >= MAX_LOSSES:
            fail(transaction, job, f"a round was lost {row.losses} times: {cause}")


def fail(transaction: Transaction, job: int, reason: str) -> None:
    transaction.flush()
    if row := _locked(transaction, job):
        row.state, row.reason = RunState.FAILED, reason
        log(transaction, job, reason)


def log(transaction: Transaction, job: int, text: str) -> None:
    row, line = transaction.get_one(db.Job, job), f"{now(transaction):%Y-%m-%d %H:%M:%S}Z {text}"
    row.log = f"{row.log}{line.rstrip()}\n"[-_LOG_CHARACTERS:]
