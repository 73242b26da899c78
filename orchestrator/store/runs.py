"""Runs: queueing, reading and ending them."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, exists, insert, select, update
from sqlalchemy.orm import aliased

from benchfleet.agent.errors import NotFound
from benchfleet.orchestrator.model.access import Scope
from benchfleet.orchestrator.model.nodes import Node
from benchfleet.orchestrator.model.progress import GateProgress
from benchfleet.orchestrator.model.runs import (
    CHECK,
    MEASURE,
    Job,
    Run,
    RunState,
    Source,
    Submission,
)
from benchfleet.orchestrator.store import leases
from benchfleet.orchestrator.store import tables as db
from benchfleet.orchestrator.store.database import (
    Transaction,
    caller_of,
    id_of,
    in_batches,
    now,
    visible,
)

OPEN = (RunState.QUEUED, RunState.RUNNING)
KILLED = "the command that was running it was killed"
_STATES = {state.value: state for state in RunState}
_RUNS = (
    select(db.Run.id, db.Run.kind, db.Run.state, db.Run.reason, db.Run.request, db.Run.local)
    .add_columns(db.Run.schedule, db.Run.created_at, db.Run.finished_at)
    .add_columns(db.Project.name.label("project"), db.Submitter.actor.label("submitted_by"))
    .select_from(db.Run)
    .join(db.Project)
    .outerjoin(db.Submitter)
    .order_by(db.Run.id.desc())
)
_JOBS = (
    select(db.Job.id, db.Job.run_id, db.Node.name, db.Job.state, db.Job.progress)
    .add_columns(db.Job.reason, db.Job.rounds_done, db.Job.rounds_total)
    .join(db.Node)
    .order_by(db.Node.name)
)


def project_id(transaction: Transaction, name: str) -> int:
    """Return the id of a project that is about to be written to."""
    if caller := caller_of(transaction):
        caller.require_project(name)
    return id_of(transaction, db.Project, {"name": name})


def visible_projects(transaction: Transaction) -> list[str]:
    return list(transaction.scalars(select(db.Project.name).where(visible(transaction))))


def may_overwrite(transaction: Transaction) -> bool:
    """Return whether the caller may change what is known of a project, and not only fill it in."""
    return not (caller := caller_of(transaction)) or caller.scope == Scope.ADMIN


def web_address(transaction: Transaction, project: str) -> str | None:
    return transaction.scalar(select(db.Project.web_address).filter_by(name=project))


def web_addresses(transaction: Transaction) -> dict[str, str | None]:
    return dict(transaction.execute(select(db.Project.name, db.Project.web_address)).all())


def submit(
    transaction: Transaction, asked: Submission, *, local: bool = False, schedule: str | None = None
) -> int:
    run = db.Run(state=RunState.QUEUED, local=local, schedule=schedule, created_at=now(transaction))
    _describe(transaction, run, asked)
    transaction.add(run)
    transaction.flush()
    if caller := caller_of(transaction):
        set_submitter(transaction, run.id, caller.name)
    return run.id


def set_submitter(transaction: Transaction, run: int, actor: str) -> None:
    transaction.execute(insert(db.Submitter).values(run_id=run, actor=actor))


def add_import(transaction: Transaction, asked: Submission, file_hash: str) -> Run:
    run = lock(transaction, submit(transaction, asked))
    run.state, run.finished_at, run.file_hash = RunState.DONE, run.created_at, file_hash
    return get(transaction, run.id)


def set_request(transaction: Transaction, run: int, asked: Submission) -> None:
    _describe(transaction, lock(transaction, run), asked)


def _describe(transaction: Transaction, run: db.Run, asked: Submission) -> None:
    project = project_id(transaction, asked.project)
    ids = [_revision_id(transaction, project, source) for source in asked.sources]
    row = transaction.get_one(db.Project, project) if asked.web_address else None
    if row and (not row.web_address or may_overwrite(transaction)):
        row.web_address = asked.web_address
    run.kind, run.request, run.project_id = asked.kind, dict(asked.request), project
    run.base_revision_id, run.revision_id = (None, None, *ids)[-2:]


def _revision_id(transaction: Transaction, project: int, source: Source) -> int | None:
    if not source.revision:
        return None
    key = {"project_id": project, "name": source.revision}
    found = id_of(transaction, db.Revision, key, first_measured_at=now(transaction))
    if source.feeds_history:  # An import, or a gate, may have brought it without these.
        known = {"position": source.position, "branch": source.branch}
        unknown = {} if may_overwrite(transaction) else {"position": None}
        transaction.execute(update(db.Revision).filter_by(id=found, **unknown).values(known))
    return found


def in_scope(only_run: int | None) -> ColumnElement[bool]:
    """Choose the open runs of one coordinator: a local run's own, or the fleet's."""
    return db.Run.state.in_(OPEN) & (~db.Run.local if only_run is None else db.Run.id == only_run)


def awaiting_jobs(transaction: Transaction, only_run: int | None) -> list[Run]:
    jobless = ~exists().where(db.Job.run_id == db.Run.id)
    return _read(transaction, db.Run.state == RunState.QUEUED, in_scope(only_run), jobless)[::-1]


def add_jobs(transaction: Transaction, run: int, nodes: Sequence[Node]) -> None:
    if lock(transaction, run).state == RunState.QUEUED:
        common = {"run_id": run, "state": RunState.QUEUED, "served_at": now(transaction)}
        transaction.execute(insert(db.Job), [common | {"node_id": node.id} for node in nodes])


def end(transaction: Transaction, run: int, state: RunState, reason: str | None = None) -> bool:
    """End a run and its open jobs, and return whether it was still open. Finished rounds stay."""
    if (row := lock(transaction, run)).state not in OPEN:
        return False
    row.state, row.reason, row.finished_at = state, reason, now(transaction)
    unfinished = update(db.Job).where(db.Job.run_id == run, db.Job.state.in_(OPEN))
    transaction.execute(unfinished.values(state=state, reason=reason))
    leases.release(transaction, leases.of_run(run), "")
    return True


def fail(transaction: Transaction, run: int, reason: str) -> None:
    end(transaction, run, RunState.FAILED, reason)


def finished(transaction: Transaction, only_run: int | None) -> list[Run]:
    """Return the open runs that have no open job left."""
    jobs = exists().where(db.Job.run_id == db.Run.id)
    return _read(transaction, in_scope(only_run), jobs, ~jobs.where(db.Job.state.in_(OPEN)))


def abandoned(transaction: Transaction, *, local_only: bool = False) -> list[int]:
    """Return the local runs, and the gates, whose command was killed."""
    attended = db.Run.local if local_only else db.Run.local | db.Run.kind.not_in((MEASURE, CHECK))
    query = select(db.Run.id, db.Run.request).where(attended, db.Run.state.in_(OPEN))
    rows = transaction.execute(query).all()
    unfinished = [run for run, asked in rows if not (type(asked) is dict and asked.get("detached"))]
    return [run for run in unfinished if not leases.holder(transaction, leases.of_run(run))]


def end_abandoned(transaction: Transaction, *, local_only: bool = False) -> None:
    for run in abandoned(transaction, local_only=local_only):
        state = RunState.FAILED if lock(transaction, run).kind == MEASURE else RunState.CANCELLED
        end(transaction, run, state, KILLED)


def get(transaction: Transaction, run: int, *, with_logs: bool = False) -> Run:
    found = _read(transaction, db.Run.id == run, with_logs=with_logs) if 0 < run < db.MAX_ID else []
    if not found:
        raise NotFound(f"there is no run {run} (see: benchfleet runs list)")
    return found[0]


def list_runs(
    transaction: Transaction,
    limit: int | None = None,
    before: int | None = None,
    *,
    with_jobs: bool = True,
) -> list[Run]:
    """Return runs, newest first."""
    return _read(
        transaction, *([db.Run.id < before] if before else []), limit=limit, with_jobs=with_jobs
    )


def of_schedule(transaction: Transaction, schedule: str, limit: int) -> list[Run]:
    return _read(transaction, db.Run.schedule == schedule, limit=limit)


def done_since(transaction: Transaction, kind: str, time: datetime, limit: int) -> list[Run]:
    wanted = db.Run.kind == kind, db.Run.state == RunState.DONE, db.Run.created_at > time
    return _read(transaction, *wanted, limit=limit, with_jobs=False)


def done_of_kind(transaction: Transaction, kind: str, limit: int) -> list[Run]:
    wanted = db.Run.kind == kind, db.Run.state == RunState.DONE
    return _read(transaction, *wanted, limit=limit, with_jobs=False)


def by_number(transaction: Transaction, numbers: Sequence[int]) -> list[Run]:
    return _read(transaction, db.Run.id.in_(numbers), with_jobs=False)


def has_compared(transaction: Transaction, kind: str, older: int, newer: int) -> bool:
    """Return whether a run of this kind has had the revisions of two others as base and head."""
    base, head = (transaction.get_one(db.Run, run).revision_id for run in (older, newer))
    query = select(db.Run.id).filter_by(kind=kind, base_revision_id=base, revision_id=head)
    return transaction.scalar(query.where(db.Run.id > older).limit(1)) is not None


def later_requests(transaction: Transaction, kind: str, earlier: Sequence[int]) -> dict[int, Any]:
    """Return the requests of the runs of a kind that came after one of these, with its head."""
    before = aliased(db.Run)
    same_head = before.revision_id.is_not_distinct_from(db.Run.revision_id)
    follows = exists().where(before.id.in_(earlier), before.id < db.Run.id, same_head)
    query = select(db.Run.id, db.Run.request).where(db.Run.id > min(earlier), db.Run.kind == kind)
    return dict(transaction.execute(query.where(follows)).all())


def last_followed(transaction: Transaction, project: str) -> Run | None:
    """Return a project's newest run by a schedule that still exists."""
    scheduled = db.Run.schedule.in_(select(db.Schedule.name))
    found = _read(transaction, db.Project.name == project, scheduled, limit=1, with_jobs=False)
    return found[0] if found else None


def list_open(
    transaction: Transaction, *conditions: ColumnElement[bool], with_jobs: bool = True
) -> list[Run]:
    return _read(transaction, db.Run.state.in_(OPEN), *conditions, with_jobs=with_jobs)


def start_times(transaction: Transaction, runs: Sequence[int]) -> dict[int, datetime]:
    return dict(in_batches(transaction, select(db.Run.id, db.Run.created_at), db.Run.id, runs))


def lock(transaction: Transaction, run: int) -> db.Run:
    """Lock a run. Whoever changes a run or its jobs does that first."""
    locking = {"key_share": True}  # Others may still add rows that refer to it.
    return transaction.get_one(db.Run, run, with_for_update=locking, populate_existing=True)


def _read(
    transaction: Transaction,
    *conditions: ColumnElement[bool],
    limit: int | None = None,
    with_jobs: bool = True,
    with_logs: bool = False,
) -> list[Run]:
    query = _RUNS.where(*conditions, visible(transaction)).limit(limit)
    transaction.flush()
    rows = transaction.connection().execute(query).all()
    of_jobs = _JOBS.add_columns(db.Job.log) if with_logs else _JOBS
    jobs, ids = defaultdict(list), [row.id for row in rows if with_jobs]
    found = in_batches(transaction, of_jobs, db.Job.run_id, ids)
    for job, run, node, state, progress, reason, done, total, *log in found:
        gate = GateProgress(**progress | {"worst": tuple(progress["worst"])}) if progress else None
        text = log[0] if log else None
        jobs[run].append(Job(job, run, node, _state(state), reason, done, total, text, gate))
    return [_run(row._asdict(), jobs[row.id]) for row in rows]


def _run(fields: dict[str, Any], jobs: Sequence[Job]) -> Run:
    fields["state"] = _state(fields["state"])
    return Run(**fields, jobs=tuple(jobs))


def _state(stored: str) -> RunState:
    """Read a state. No coordinator takes up one that it does not know, so such a row has ended."""
    return _STATES.get(stored, RunState.FAILED)
