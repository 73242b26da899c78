"""Starting, following and ending runs."""

import time
from dataclasses import replace
from typing import Annotated

import anyio
from fastapi import Query

from benchfleet.orchestrator.model import orders
from benchfleet.orchestrator.model.alerts import (
    DeletedRuns,
)
from benchfleet.orchestrator.model.answers import Cancelled, Done, Page, StoredSnapshot
from benchfleet.orchestrator.model.results import RunOutcome
from benchfleet.orchestrator.model.runs import Run
from benchfleet.orchestrator.services import Lab
from benchfleet.orchestrator.web.calls import Call, needing
from benchfleet.orchestrator.web.queries import After, Id, Limit
from benchfleet.orchestrator.web.routes import page_of, raw_body, router_for

router = router_for("runs")
Submitting = Annotated[Call, needing("runs.submit")]
_LOOK_EVERY = 0.5  # Seconds.
_BY_REQUEST = orders.Cancellation()


@router.post("/snapshots", status_code=201, openapi_extra=raw_body())
async def upload_snapshot(call: Annotated[Call, needing("snapshots.add")]) -> StoredSnapshot:
    """Store a revision's files, as a gzipped tar. It needs the scope run."""
    return StoredSnapshot(await call.run_on_body(lambda lab, body: lab.snapshots.add(body)))


@router.post("/runs", status_code=201)
async def submit_run(new: orders.NewRun, call: Submitting) -> Run:
    """Queue a run of the built-in suites, or of a snapshot. It needs the scope run."""

    def submit(lab: Lab) -> Run:
        source = lab.snapshots.checked(new.source) if new.source else None
        return lab.runs.submit(replace(new, source=source))

    return await call.run(submit)


@router.post("/retries", status_code=201)
async def retry_run(retry: orders.Retry, call: Submitting) -> Run:
    """Queue a run like an ended one, on the nodes that did not finish; or, if all did, on all."""
    return await call.run(lambda lab: lab.runs.submit(retry))


@router.get("/runs")
async def list_runs(
    call: Annotated[Call, needing("runs.recent")],
    after: After = None,
    limit: Limit = 50,
    verdicts: Annotated[bool, Query(description="Give each finished gate its verdict.")] = False,
) -> Page[Run]:
    """List runs and gates, newest first."""
    found = await call.run_shared(lambda lab: lab.runs.recent(limit + 1, after, judged=verdicts))
    return page_of(found, limit)


@router.get("/runs/{run}")
async def follow_run(
    run: Id,
    call: Annotated[Call, needing("runs.get")],
    wait: Annotated[float, Query(ge=0, le=50, description="Seconds to wait for its end.")] = 0,
    logs: Annotated[bool, Query(description="Add each job's log.")] = False,
) -> Run:
    """Show a run or a gate, with each node's progress."""
    deadline = time.monotonic() + wait
    while True:
        found = await call.run(lambda lab: lab.runs.get(run, with_logs=logs))
        if found.state.ended or time.monotonic() >= deadline:
            return found
        await anyio.sleep(_LOOK_EVERY)


@router.post("/runs/{run}/attend")
async def attend_run(
    run: Id, attended: orders.Attended, call: Annotated[Call, needing("runs.attend")]
) -> Done:
    """Keep a run that has a holder from being cancelled, for another 30 s."""
    await call.run(lambda lab: lab.runs.attend(run, attended.holder or ""))
    return Done()


@router.post("/runs/{run}/cancel")
async def cancel_run(
    run: Id,
    call: Annotated[Call, needing("runs.cancel")],
    why: orders.Cancellation = _BY_REQUEST,
) -> Cancelled:
    """Stop a run or a gate. It needs the token that submitted it, or the scope admin."""
    return Cancelled(await call.run(lambda lab: lab.runs.cancel(run, why.reason)))


@router.get("/outcome")
async def show_outcome(
    run: Annotated[list[int], Query(max_length=1000)],
    call: Annotated[Call, needing("runs.outcome")],
) -> RunOutcome:
    """Return the results of ended runs, and the error if anything in them broke."""
    return await call.run(lambda lab: lab.runs.outcome(run))


@router.post("/deletions")
async def delete_runs(
    asked: orders.RunIds, call: Annotated[Call, needing("imports.delete_runs")]
) -> DeletedRuns:
    """Delete ended runs with their results, for good. It needs the scope admin."""
    return await call.run(lambda lab: lab.imports.delete_runs(asked.runs))
