"""The routes for other programs. Their JSON is that of `--format json`, and lasts as that does."""

import time
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import anyio
from fastapi import APIRouter, Path, Query

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.model.options import ImportOptions, ImportOrigin, Selection
from benchfleet.orchestrator.reports import public
from benchfleet.orchestrator.services import Lab
from benchfleet.orchestrator.services.uploads import Importer, Upload
from benchfleet.orchestrator.web import bodies
from benchfleet.orchestrator.web.bodies import Item, Page
from benchfleet.orchestrator.web.calls import Call, needing
from benchfleet.orchestrator.web.errors import PROBLEMS
from benchfleet.orchestrator.web.strictness import StrictRoute

router = APIRouter(prefix="/v1", route_class=StrictRoute, responses=PROBLEMS)
UPLOAD_PATHS = ["/v1/snapshots", "/v1/imports"]

Id = Annotated[int, Path(ge=1)]
Limit = Annotated[int, Query(ge=1, le=1000)]
After = Annotated[int | None, Query(ge=0, lt=1 << 31, description="The last page's `next`.")]
Words = Annotated[list[str] | None, Query()]
_BINARY = {"requestBody": {"required": True, "content": {"application/octet-stream": {}}}}
_LOOK_EVERY = 0.5  # Seconds.


def _page(kind: type[Item], rows: Sequence[Any], limit: int) -> Page[Item]:
    """Return a page, given one row more than it holds if there is a next one."""
    items = list(map(kind.model_validate, rows[:limit]))
    following = str(rows[limit - 1].id) if rows[limit:] else None
    return Page[kind](items=items, next=following)  # type: ignore[valid-type]


@router.post("/runs", status_code=201, tags=["runs"])
async def submit_run(
    new: bodies.NewRun, call: Annotated[Call, needing("runs.enqueue")]
) -> public.Run:
    """Queue a run of the built-in suites, or of a snapshot. It needs the scope run."""

    def submit(lab: Lab) -> public.Run:
        side = new.source
        source = lab.snapshots.source(side.snapshot, side.revision) if side else None
        return public.Run.model_validate(lab.runs.submit_source(new.options(), source))

    return await call.run(submit)


@router.get("/runs", tags=["runs"])
async def list_runs(
    call: Annotated[Call, needing("runs.recent")], after: After = None, limit: Limit = 50
) -> Page[public.Run]:
    """List runs and gates, newest first."""
    return await call.run_shared(
        lambda lab: _page(public.Run, lab.runs.recent(limit + 1, after), limit)
    )


@router.get("/runs/{run}", tags=["runs"])
async def follow_run(
    run: Id,
    call: Annotated[Call, needing("runs.look")],
    wait: Annotated[float, Query(ge=0, le=50, description="Seconds to wait for its end.")] = 0,
) -> public.Run:
    """Show a run or a gate, with each node's progress."""
    deadline = time.monotonic() + wait
    while True:
        found, _ = await call.run(lambda lab: lab.runs.look(run))
        if found.state.ended or time.monotonic() >= deadline:
            return public.Run.model_validate(found)
        await anyio.sleep(_LOOK_EVERY)


@router.post("/runs/{run}/cancel", tags=["runs"])
async def cancel_run(run: Id, call: Annotated[Call, needing("runs.cancel")]) -> bodies.Cancelled:
    """Stop a run or a gate. It needs the token that submitted it, or the scope admin."""
    return bodies.Cancelled(cancelled=await call.run(lambda lab: lab.runs.cancel(run)))


@router.post("/snapshots", status_code=201, tags=["gates"], openapi_extra=_BINARY)
async def upload_snapshot(call: Annotated[Call, needing("snapshots.add")]) -> bodies.StoredSnapshot:
    """Store a revision's files, as a gzipped tar. It needs the scope run."""
    key = await call.run_on_body(lambda lab, body: lab.snapshots.add(body))
    return bodies.StoredSnapshot(snapshot=key)


@router.post("/gates", status_code=201, tags=["gates"])
async def submit_gate(
    new: bodies.NewGate, call: Annotated[Call, needing("runs.enqueue")]
) -> public.Run:
    """Queue a gate of two snapshots. Follow it as a run. It needs the scope run."""

    def submit(lab: Lab) -> public.Run:
        base, head = (lab.snapshots.source(at.snapshot, at.revision) for at in (new.base, new.head))
        return public.Run.model_validate(lab.gates.submit((base, head), new.options()))

    return await call.run(submit)


@router.get("/gates/{run}", tags=["gates"])
async def judge_gate(run: Id, call: Annotated[Call, needing("gates.judge")]) -> public.Comparison:
    """Return a gate's verdicts, or another run's against its history. Until it ends, it fails."""
    return await call.run(lambda lab: public.Comparison.model_validate(lab.gates.judge(run)))


@router.post("/imports", status_code=201, tags=["results"], openapi_extra=_BINARY)
async def upload_results(
    call: Annotated[Call, needing("imports.add_upload")],
    name: Annotated[str, Query(max_length=200, description="The file's, such as bench.json.")],
    project: str | None = None,
    node: str | None = None,
    revision: str | None = None,
    branch: str | None = None,
    measured_at: Annotated[str | None, Query(alias="time")] = None,
    decimal: Literal[".", ","] | None = None,
    dates: Literal["dmy", "mdy", "ymd"] | None = None,
    better: Words = None,
) -> public.Imported:
    """Store a result file, as `benchfleet import` does. It needs the scope report."""
    origin = ImportOrigin(project, node, revision, measured_at)
    options = ImportOptions(branch, None, False, decimal, dates, tuple(better or ()))
    details = Upload(name, None), origin, options
    done = await call.run_on_body(
        lambda lab, body: lab.imports.add_upload(body, *details, Importer())
    )
    return public.Imported.model_validate(done)


@router.get("/results", tags=["results"])
async def list_results(
    call: Annotated[Call, needing("results.page")],
    pattern: Words = None,
    metric: Words = None,
    on: Annotated[str, Query(description="A selector.")] = "",
    run: int | None = None,
    every: Annotated[bool, Query(alias="all", description="Not only the latest.")] = False,
    after: Annotated[int, Query(ge=0, lt=1 << 63, description="The last page's `next`.")] = 0,
    limit: Limit = 100,
) -> Page[public.Result]:
    """List each series' latest result, or a run's, or all, in the order in which they came."""
    asked = Selection(patterns=tuple(pattern or ()), metrics=tuple(metric or ()), selector=on)
    found = await call.run_shared(lambda lab: lab.results.page(asked, run, every, after, limit + 1))
    return _page(public.Result, found, limit)


@router.get("/nodes", tags=["nodes"])
async def list_nodes(
    call: Annotated[Call, needing("nodes.listing")],
    on: Annotated[str, Query(description="A selector.")] = "",
    after: After = None,
    limit: Limit = 100,
) -> Page[public.Node]:
    """List nodes, in the order in which they were first seen."""
    status = await call.run_shared(lambda lab: lab.nodes.listing(on))
    found = sorted((node for node in status.nodes if node.id > (after or 0)), key=lambda at: at.id)
    return _page(public.Node, found, limit)


@router.get("/alerts", tags=["alerts"])
async def list_alerts(
    call: Annotated[Call, needing("alerts.page")], after: After = None, limit: Limit = 20
) -> Page[public.Alert]:
    """List alerts of every state, newest first."""
    found = await call.run_shared(lambda lab: lab.alerts.page(after, limit + 1))
    return _page(public.Alert, found, limit)


@router.get("/alerts/{alert}", tags=["alerts"])
async def show_alert(
    alert: Id, call: Annotated[Call, needing("alerts.explained")]
) -> public.AlertWithChanges:
    """Show an alert with its changes, its notes and its investigation."""
    (found,) = await call.run(lambda lab: lab.alerts.explained([alert]))
    return public.AlertWithChanges.model_validate(found)


@router.patch("/alerts/{alert}", tags=["alerts"])
async def update_alert(
    alert: Id, update: bodies.AlertUpdate, call: Annotated[Call, needing("alerts.update")]
) -> public.AlertWithChanges:
    """Add a note, which needs the scope report; or decide on the alert."""
    if update.state is None and update.note is None:
        raise BadInput("give a state, a note or both")
    await call.run(lambda lab: lab.alerts.update(alert, update.state, update.note))
    return await show_alert(alert, call)
