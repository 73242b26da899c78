"""Finding changes, and deciding on their alerts."""

from typing import Annotated

from fastapi import Query

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.model import orders
from benchfleet.orchestrator.model.alerts import (
    Alert,
    AlertWithChanges,
    Detected,
    RankedAlerts,
)
from benchfleet.orchestrator.model.answers import Count, Page
from benchfleet.orchestrator.web.calls import Call, needing
from benchfleet.orchestrator.web.queries import After, Id, Limit
from benchfleet.orchestrator.web.routes import page_of, router_for

router = router_for("alerts")


@router.post("/detections")
async def detect(
    asked: orders.Search, call: Annotated[Call, needing("detection.search")]
) -> Detected:
    """Find the changes in every history, and file them as alerts. It needs the scope report."""
    return await call.run(lambda lab: lab.detection.search(asked.patterns))


@router.get("/alerts")
async def list_alerts(
    call: Annotated[Call, needing("alerts.page")], after: After = None, limit: Limit = 20
) -> Page[Alert]:
    """List alerts of every state, newest first."""
    return page_of(await call.run_shared(lambda lab: lab.alerts.page(after, limit + 1)), limit)


@router.get("/alerts/ranked")
async def rank_alerts(
    call: Annotated[Call, needing("alerts.ranked")],
    every: Annotated[bool, Query(alias="all", description="Those of any state.")] = False,
) -> RankedAlerts:
    """List the open and the acknowledged alerts, the worst first."""
    return await call.run_shared(lambda lab: lab.alerts.ranked(every=every))


@router.get("/alerts/count")
async def count_alerts(call: Annotated[Call, needing("alerts.count_open")]) -> Count:
    """Count the alerts that need attention."""
    return Count(await call.run_shared(lambda lab: lab.alerts.count_open()))


@router.get("/alerts/{alert}")
async def show_alert(alert: Id, call: Annotated[Call, needing("alerts.show")]) -> AlertWithChanges:
    """Show an alert with its changes, its notes and its investigation."""
    return await call.run(lambda lab: lab.alerts.show(alert))


@router.patch("/alerts/{alert}")
async def update_alert(
    alert: Id, update: orders.AlertUpdate, call: Annotated[Call, needing("alerts.update")]
) -> AlertWithChanges:
    """Add a note, which needs the scope report; or decide on the alert."""
    if update.state is None and update.note is None:
        raise BadInput("give a state, a note or both")
    await call.run(lambda lab: lab.alerts.update(alert, update.state, update.note))
    return await show_alert(alert, call)
