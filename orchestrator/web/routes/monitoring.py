"""`/health`, for a load balancer, and `/metrics`, for Prometheus."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Annotated

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import GaugeMetricFamily

from benchfleet.agent import VERSION
from benchfleet.agent.errors import BenchfleetError
from benchfleet.orchestrator.model.answers import Health
from benchfleet.orchestrator.model.monitoring import Figures
from benchfleet.orchestrator.model.runs import MEASURE, RunState
from benchfleet.orchestrator.web.calls import Call, needing
from benchfleet.orchestrator.web.errors import PROBLEMS
from benchfleet.orchestrator.web.strictness import StrictRoute

router = APIRouter(tags=["monitoring"], route_class=StrictRoute, responses=PROBLEMS)
_NODE_STATES = ("online", "offline", "standby", "waiting", "drained", "retired")


@router.get("/openapi.json")
def description(request: Request) -> JSONResponse:
    """Describe every route. It needs no token."""
    return JSONResponse(request.app.openapi())


@router.get("/health", responses={503: {"model": Health}})
def health(request: Request, response: Response) -> Health:
    """Say whether the database answers and the coordinator is up. It needs no token."""
    try:
        is_up = request.app.state.lab.monitoring.coordinator_is_up()
        problem = None if is_up else "the coordinator is down"
    except BenchfleetError:
        problem = "the server cannot reach its database"
    response.status_code = 503 if problem else 200
    return Health(status="failed" if problem else "ok", version=VERSION, problem=problem)


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(call: Annotated[Call, needing("monitoring.figures")]) -> Response:
    """Return the queue, its waits, the nodes and the failures, in Prometheus's format."""
    figures = await call.run(lambda lab: lab.monitoring.figures())
    return Response(generate_latest(_Collector(figures)), media_type=CONTENT_TYPE_LATEST)


@dataclass(frozen=True)
class _Collector:
    """All are gauges, since they are read from the database, where runs can be deleted."""

    figures: Figures

    def collect(self) -> Iterator[GaugeMetricFamily]:
        figures, waits = self.figures, self.figures.start_waits or (0,)
        runs = GaugeMetricFamily("benchfleet_runs", "Stored runs.", labels=["kind", "state"])
        usual = {(kind, str(state)): 0 for kind in (MEASURE, "gate") for state in RunState}
        for labels, count in sorted({**usual, **figures.runs}.items()):
            runs.add_metric(labels, count)
        yield runs
        yield _by("node", "open_jobs", "Jobs that are queued or running.", figures.open_jobs)
        yield _by("node", "failed_jobs", "Stored jobs that have failed.", figures.failed_jobs)
        yield _by("state", "nodes", "Nodes.", {**dict.fromkeys(_NODE_STATES, 0), **figures.nodes})
        for name, text, value in (
            ("longest_wait_seconds", "Since an open job last had a round.", figures.longest_wait),
            ("start_wait_mean_seconds", "Until a job began, in the last hour.", fmean(waits)),
            ("start_wait_max_seconds", "Until a job began, in the last hour.", max(waits)),
            ("lost_rounds", "Losses of the rounds that open jobs are at.", figures.lost_rounds),
            ("open_alerts", "Alerts that need attention.", figures.open_alerts),
            (
                "investigation_seconds",
                "Node time used in the last day.",
                figures.investigation_seconds,
            ),
            (
                "coordinator_up",
                "1 while the coordinator holds its lease.",
                figures.coordinator_is_up,
            ),
        ):
            yield GaugeMetricFamily(f"benchfleet_{name}", text, value=value)


def _by(label: str, name: str, text: str, counts: Mapping[str, int]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"benchfleet_{name}", text, labels=[label])
    for key, count in sorted(counts.items()):
        family.add_metric([key], count)
    return family
