"""What the coordinator runs on a node, each as one Ray task."""

from dataclasses import dataclass

from benchfleet.agent import VERSION
from benchfleet.agent.machine.model import Machine
from benchfleet.agent.measure.bench import describe
from benchfleet.agent.measure.messages import RoundReport, RoundRequest
from benchfleet.agent.measure.round import run_round
from benchfleet.agent.node import NodeSettings
from benchfleet.agent.projects.messages import Listing, ProjectRound, Timings
from benchfleet.agent.projects.round import build_and_list, time_round


@dataclass(frozen=True)
class Introduction:
    machine: Machine
    labels: dict[str, str]
    allow_projects: bool = False
    version: str = VERSION


def introduce() -> Introduction:
    node = NodeSettings.inherited()
    return Introduction(describe(node), node.labels, node.allow_projects)


def measure(request: RoundRequest) -> RoundReport:
    return run_round(NodeSettings.inherited(), request)


def build(request: ProjectRound) -> Listing:
    return build_and_list(NodeSettings.inherited(), request)


def measure_project(request: ProjectRound) -> Timings:
    return time_round(NodeSettings.inherited(), request)
