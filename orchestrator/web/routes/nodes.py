"""The lab and its nodes."""

from typing import Annotated

from benchfleet.orchestrator.model import orders
from benchfleet.orchestrator.model.answers import Done, Page
from benchfleet.orchestrator.model.capabilities import MachineReport, ReportOptions
from benchfleet.orchestrator.model.nodes import Check, LabStatus, NodeStatus
from benchfleet.orchestrator.model.options import (
    NodeQuery,
)
from benchfleet.orchestrator.web.calls import Call, needing
from benchfleet.orchestrator.web.queries import After, Limit, query_of
from benchfleet.orchestrator.web.routes import page_of, router_for

router = router_for("nodes")


@router.get("/lab")
async def show_lab(call: Annotated[Call, needing("runs.lab_status")]) -> LabStatus:
    """Say which version the server has, and whether its fleet is at work."""
    return await call.run_shared(lambda lab: lab.runs.lab_status())


@router.get("/doctor")
async def check_lab(call: Annotated[Call, needing("doctor.of_the_lab")]) -> Page[Check]:
    """Check the database and the fleet."""
    return Page(await call.run(lambda lab: lab.doctor.of_the_lab()))


@router.get("/nodes")
async def list_nodes(
    call: Annotated[Call, needing("nodes.listing")],
    asked: Annotated[NodeQuery, query_of(NodeQuery)],
    after: After = None,
    limit: Limit = 100,
) -> Page[NodeStatus]:
    """List nodes, in the order in which they were first seen."""
    found = await call.run_shared(lambda lab: lab.nodes.listing(asked.selector))
    later = (node for node in found if node.id > (after or 0))
    return page_of(sorted(later, key=lambda node: node.id), limit)


@router.post("/nodes/mode")
async def set_mode(
    asked: orders.ModeChange, call: Annotated[Call, needing("nodes.set_mode")]
) -> Done:
    """Drain nodes, retire them, or put them back to work. It needs the scope admin."""
    await call.run(lambda lab: lab.nodes.set_mode(asked.names, asked.mode))
    return Done()


@router.get("/report")
async def report(
    call: Annotated[Call, needing("machines.report")],
    asked: Annotated[ReportOptions, query_of(ReportOptions)],
) -> MachineReport:
    """Return machines' bandwidth and peaks, and bounds on a language model's speed."""
    return await call.run_shared(lambda lab: lab.machines.report(asked))
