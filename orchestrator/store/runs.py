"""Runs: queueing, reading and ending them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from pydantic import TypeAdapter, ValidationError
from sqlalchemy import ColumnElement, exists, insert, select, update

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.records import (
    JobRecord,
    Kind,
    NodeRecord,
    Request,
    RunRecord,
    Source,
    State,
)
from benchfleet.orchestrator.store import leases
from benchfleet.orchestrator.store.database import Transaction, batches, id_of, now
from benchfleet.orchestrator.store.models import Job, Node, Project, Revision, Run

OPEN = (State.QUEUED, State.RUNNING)
REQUEST = TypeAdapter(Request)


def project_id(transaction: Transaction, name: str) -> int:
    return id_of(transaction, Project, {"name": name})


def stored_form(request: Request) -> Any:
    """Return a request as JSON. It is checked here, so that it can be read back."""
    try:
        return REQUEST.dump_python(REQUEST.validate_python(vars(request)), mode="json")
    except ValidationError as error:
        first = error.errors()[0]
        raise BadInput(f"{first['loc'][0]}: {first['msg'].lower()}") from None


def read_request(stored: object) -> tuple[Request, str | None]:
    """Return a stored request; or a blank one and its fault, so that one bad row stops no other."""
    try:
        request = REQUEST.validate_python(stored)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "at the top"
        return Request(), f"its stored request cannot be read: {place}: {first['msg'].lower()}"
    if len(request.sources) not in ((2,) if request.gate else (0, 1)):
        return Request(), f"its stored request has {len(request.sources)} revisions"
    return request, None


def submit(
    transaction: Transaction,
    request: Request,
    *,
    local: bool = False,
    schedule: str | None = None,
) -> int:
    run = Run(
        kind=request.kind,
        state=State.QUEUED,
        local=local,
        schedule=schedule,
        created_at=now(transaction),
    )
    _describe(transaction, run, request)
    transaction.add(run)
    transaction.flush()
    return run.id


def set_request(transaction: Transaction, run: int, request: Request) -> None:
    _describe(transaction, _lock(transaction, run), request)


def _describe(transaction: Transaction, run: Run, request: Request) -> None:
    stored, project = stored_form(request), project_id(transaction, request.project)
    ids = [_revision_id(transaction, project, source) for source in request.sources]
    if request.web_address and not request.gate:
        chosen = update(Project).filter_by(id=project)
        transaction.execute(chosen.values(web_address=request.web_address))
    run.request, run.project_id = stored, project
    run.base_revision_id, run.revision_id = (None, None, *ids)[-2:]


def _revision_id(transaction: Transaction, project: int, source: Source) -> int | None:
    if not source.revision:
        return None
    key = {"project_id": project, "name": source.revision}
    found = id_of(transaction, Revision, key, first_measured_at=now(transaction))
    if source.feeds_history:  # An import, or a gate, may have brought it without these.
        known = {"position": source.position, "branch": source.branch}
        transaction.execute(update(Revision).filter_by(id=found).values(known))
    return found


def in_scope(only_run: int | None) -> ColumnElement[bool]:
    """The runs of one coordinator: a local run's own, or the fleet's."""
    return ~Run.local if only_run is None else Run.id == only_run


def any_open(transaction: Transaction, only_run: int | None) -> bool:
    return bool(transaction.scalar(select(exists().where(Run.state.in_(OPEN), in_scope(only_run)))))


def awaiting_jobs(transaction: Transaction, only_run: int | None) -> list[RunRecord]:
    jobless = ~exists().where(Job.run_id == Run.id)
    return _read(transaction, Run.state == State.QUEUED, in_scope(only_run), jobless)[::-1]


def add_jobs(transaction: Transaction, run: int, nodes: Sequence[NodeRecord]) -> None:
    if _lock(transaction, run).state == State.QUEUED:
        common = {"run_id": run, "state": State.QUEUED, "served_at": now(transaction)}
        transaction.execute(insert(Job), [common | {"node_id": node.id} for node in nodes])


def end(transaction: Transaction, run: int, state: State, reason: str | None = None) -> bool:
    """End a run and its open jobs, unless it has ended already. Finished rounds stay."""
    row = _lock(transaction, run)
    if row.state not in OPEN:
        return False
    row.state, row.reason, row.finished_at = state, reason, now(transaction)
    unfinished = update(Job).where(Job.run_id == run, Job.state.in_(OPEN))
    transaction.execute(unfinished.values(state=state, reason=reason))
    return True


def finished(transaction: Transaction, only_run: int | None) -> list[RunRecord]:
    """The open runs that have no open job left."""
    jobs = exists().where(Job.run_id == Run.id)
    over = (Run.state.in_(OPEN), in_scope(only_run), jobs, ~jobs.where(Job.state.in_(OPEN)))
    return _read(transaction, *over)


def conclude(transaction: Transaction, run: RunRecord) -> None:
    failures = [f"{job.node}: {job.reason}" for job in run.jobs if job.state != State.DONE]
    more = f"; and {len(failures) - 3} more" if len(failures) > 3 else ""
    reason = "; ".join(failures[:3]) + more or None
    end(transaction, run.id, State.FAILED if failures else State.DONE, reason)


def abandoned(transaction: Transaction, *, local_only: bool = False) -> list[int]:
    """Local runs, and gates, whose command was killed."""
    attended = Run.local if local_only else Run.local | (Run.kind != Kind.MEASURE)
    unfinished = transaction.scalars(select(Run.id).where(attended, Run.state.in_(OPEN))).all()
    return [run for run in unfinished if not leases.holder(transaction, leases.of_run(run))]


def end_abandoned(transaction: Transaction, *, local_only: bool = False) -> None:
    for run in abandoned(transaction, local_only=local_only):
        state = State.FAILED if _lock(transaction, run).kind == Kind.MEASURE else State.CANCELLED
        end(transaction, run, state, "the command that was running it was killed")
        leases.release(transaction, leases.of_run(run), "")


def get(transaction: Transaction, run: int) -> RunRecord:
    found = _read(transaction, Run.id == run) if 0 < run < 1 << 31 else []
    if not found:
        raise BadInput(f"there is no run {run} (see: benchfleet runs list)")
    return found[0]


def list_runs(transaction: Transaction, limit: int | None = None) -> list[RunRecord]:
    """Newest first."""
    return _read(transaction, limit=limit)


def list_open(transaction: Transaction) -> list[RunRecord]:
    return _read(transaction, Run.state.in_(OPEN))


def job_logs(transaction: Transaction, run: int) -> dict[int, str]:
    rows = transaction.execute(select(Job.id, Job.log).filter_by(run_id=run))
    return {job: log for job, log in rows}  # noqa: C416 (a result is no mapping)


def _lock(transaction: Transaction, run: int) -> Run:
    """Whoever changes a run and its jobs locks the run first."""
    return transaction.get_one(
        Run, run, with_for_update={"key_share": True}, populate_existing=True
    )


def _read(
    transaction: Transaction, *conditions: ColumnElement[bool], limit: int | None = None
) -> list[RunRecord]:
    query = select(Run, Project.name).join(Project).where(*conditions)
    rows = transaction.execute(query.order_by(Run.id.desc()).limit(limit)).all()
    jobs = defaultdict(list)
    columns = (
        Job.id,
        Job.run_id,
        Node.name,
        Job.state,
        Job.reason,
        Job.rounds_done,
        Job.rounds_total,
    )
    for batch in batches([run.id for run, _ in rows]):
        found = select(*columns).join(Node).where(Job.run_id.in_(batch)).order_by(Node.name)
        for job, run_id, node, state, reason, done, total in transaction.execute(found):
            jobs[run_id].append(JobRecord(job, run_id, node, _state(state), reason, done, total))
    return [_record(run, project, jobs[run.id]) for run, project in rows]


def _record(run: Run, project: str, jobs: Sequence[JobRecord]) -> RunRecord:
    request, unreadable = read_request(run.request)
    if run.kind not in tuple(Kind):
        unreadable = f'its stored kind "{run.kind}" is unknown'
    return RunRecord(
        id=run.id,
        kind=Kind(run.kind) if run.kind in tuple(Kind) else Kind.MEASURE,
        state=_state(run.state),
        reason=run.reason or unreadable,
        project=project,
        request=request,
        local=run.local,
        schedule=run.schedule,
        created_at=run.created_at,
        finished_at=run.finished_at,
        jobs=tuple(jobs),
        unreadable=unreadable,
    )


def _state(stored: str) -> State:
    """No coordinator takes up a state that it does not know, so such a row has ended."""
    return State(stored) if stored in tuple(State) else State.FAILED
