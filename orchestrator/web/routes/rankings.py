"""Rankings of kernels, levels and variants."""

from dataclasses import replace
from typing import Annotated

from benchfleet.orchestrator.model import orders
from benchfleet.orchestrator.model.options import RankQuery
from benchfleet.orchestrator.model.rankings import Ranking
from benchfleet.orchestrator.model.runs import Run
from benchfleet.orchestrator.services import Lab
from benchfleet.orchestrator.web.calls import Call, needing
from benchfleet.orchestrator.web.queries import Id, query_of
from benchfleet.orchestrator.web.routes import router_for

router = router_for("rankings")


@router.post("/rankings", status_code=201)
async def submit_ranking(
    new: orders.NewRanking, call: Annotated[Call, needing("runs.submit")]
) -> Run:
    """Queue a ranking. Follow it as a run. It needs the scope run."""

    def submit(lab: Lab) -> Run:
        source = lab.snapshots.checked(new.source) if new.source else None
        return lab.runs.submit(replace(new, source=source))

    return await call.run(submit)


@router.get("/rankings/{run}")
async def show_ranking(
    run: Id,
    call: Annotated[Call, needing("rankings.of_run")],
    asked: Annotated[RankQuery, query_of(RankQuery)],
) -> Ranking:
    """Return each node's ranks, and each CPU's winners. Until the run ends, it does not pass."""
    return await call.run(lambda lab: lab.rankings.of_run(run, asked))
