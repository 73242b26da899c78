"""Checks of nodes' parts."""

from typing import Annotated

from benchfleet.orchestrator.model import orders
from benchfleet.orchestrator.model.checks import CheckReport
from benchfleet.orchestrator.model.runs import Run
from benchfleet.orchestrator.web.calls import Call, needing
from benchfleet.orchestrator.web.queries import Id
from benchfleet.orchestrator.web.routes import router_for

router = router_for("checks")


@router.post("/checks", status_code=201)
async def submit_check(new: orders.NewCheck, call: Annotated[Call, needing("runs.submit")]) -> Run:
    """Queue a check. It needs the scope run; or admin, to drain, accept or name a disk."""
    return await call.run(lambda lab: lab.runs.submit(new))


@router.get("/checks/{run}")
async def show_check(run: Id, call: Annotated[Call, needing("checks.of_run")]) -> CheckReport:
    """Return each part's verdict. Until the run ends, there are none, and it does not pass."""
    return await call.run(lambda lab: lab.checks.of_run(run))
