"""Gates, and the profiles that explain them."""

from dataclasses import replace
from typing import Annotated

from benchfleet.orchestrator.model import orders
from benchfleet.orchestrator.model.answers import Page
from benchfleet.orchestrator.model.explanations import StoredProfile
from benchfleet.orchestrator.model.options import (
    JudgeOptions,
)
from benchfleet.orchestrator.model.runs import Run
from benchfleet.orchestrator.model.verdicts import Comparison
from benchfleet.orchestrator.services import Lab
from benchfleet.orchestrator.web.calls import Call, needing
from benchfleet.orchestrator.web.queries import Id, query_of
from benchfleet.orchestrator.web.routes import router_for

router = router_for("gates")
Submitting = Annotated[Call, needing("runs.submit")]


@router.post("/gates", status_code=201)
async def submit_gate(new: orders.NewGate, call: Submitting) -> Run:
    """Queue a gate of two snapshots. Follow it as a run. It needs the scope run."""

    def submit(lab: Lab) -> Run:
        base, head = map(lab.snapshots.checked, (new.base, new.head))
        return lab.runs.submit(replace(new, base=base, head=head))

    return await call.run(submit)


@router.get("/gates/{run}")
async def judge_gate(
    run: Id,
    call: Annotated[Call, needing("gates.judge")],
    options: Annotated[JudgeOptions, query_of(JudgeOptions)],
) -> Comparison:
    """Return a gate's verdicts, or another run's against its history. Until it ends, it fails."""
    return await call.run(lambda lab: lab.gates.judge(run, options))


@router.post("/explanations", status_code=201)
async def submit_explanations(new: orders.NewExplanations, call: Submitting) -> Run:
    """Queue profiles of both sides of a gate's cases. It needs the gate's own token."""
    return await call.run(lambda lab: lab.runs.submit(new))


@router.post("/profiles", status_code=201)
async def submit_profile(new: orders.NewProfile, call: Submitting) -> Run:
    """Queue a profile of one case in one snapshot. It needs the scope run."""

    def submit(lab: Lab) -> Run:
        return lab.runs.submit(replace(new, source=lab.snapshots.checked(new.source)))

    return await call.run(submit)


@router.get("/runs/{run}/profiles")
async def list_profiles(
    run: Id, call: Annotated[Call, needing("explanations.of_run")]
) -> Page[StoredProfile]:
    """List the explanations of a gate or of a profile's run, with their stacks."""
    found = await call.run(lambda lab: lab.explanations.of_run(run))
    return Page([StoredProfile(explanation, explanation.stacks) for explanation in found])
