"""Runs that queue themselves. Changing one needs the scope admin."""

from typing import Annotated

from benchfleet.orchestrator.model import orders
from benchfleet.orchestrator.model.answers import Done, Page
from benchfleet.orchestrator.model.runs import Run, Schedule
from benchfleet.orchestrator.web.calls import Call, needing
from benchfleet.orchestrator.web.routes import router_for

router = router_for("schedules")
Pausing = Annotated[Call, needing("schedules.set_paused")]


@router.get("/schedules")
async def list_schedules(call: Annotated[Call, needing("schedules.every")]) -> Page[Schedule]:
    """List schedules, each with its next time."""
    return Page(await call.run(lambda lab: lab.schedules.every()))


@router.post("/schedules", status_code=201)
async def add_schedule(
    new: orders.NewSchedule, call: Annotated[Call, needing("schedules.add")]
) -> Schedule:
    """Queue a run at set times."""
    return await call.run(lambda lab: lab.schedules.add(new))


@router.post("/schedules/run", status_code=201)
async def run_schedule(
    schedule: orders.Named, call: Annotated[Call, needing("schedules.run_now")]
) -> Run:
    """Queue a schedule's run now."""
    return await call.run(lambda lab: lab.schedules.run_now(schedule.name))


@router.post("/schedules/pause")
async def pause_schedule(schedule: orders.Named, call: Pausing) -> Done:
    """Stop a schedule from firing, until it is resumed."""
    await call.run(lambda lab: lab.schedules.set_paused(schedule.name, paused=True))
    return Done()


@router.post("/schedules/resume")
async def resume_schedule(schedule: orders.Named, call: Pausing) -> Done:
    """Let a paused schedule fire again, from its next slot."""
    await call.run(lambda lab: lab.schedules.set_paused(schedule.name, paused=False))
    return Done()


@router.post("/schedules/remove")
async def remove_schedule(
    schedule: orders.Named, call: Annotated[Call, needing("schedules.remove")]
) -> Done:
    """Remove a schedule. Its runs stay."""
    await call.run(lambda lab: lab.schedules.remove(schedule.name))
    return Done()
