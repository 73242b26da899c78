"""What the coordinator runs on a node, each as one task of its cluster."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from benchfleet.agent import VERSION
from benchfleet.agent.machine.model import Machine
from benchfleet.agent.measure.describe import describe
from benchfleet.agent.measure.messages import RoundReport
from benchfleet.agent.measure.watchdog import watched_task
from benchfleet.agent.node import NodeSettings

RoundFunction = Callable[[NodeSettings, Any], RoundReport[Any]]


@dataclass(frozen=True)
class Introduction:
    machine: Machine
    labels: dict[str, str]
    allow_projects: bool = False
    version: str = VERSION


def introduce() -> Introduction:
    node = NodeSettings.inherited()
    with watched_task():
        return Introduction(describe(node), node.labels, node.allow_projects)


def do_round(function: RoundFunction, request: object) -> RoundReport[Any]:
    with watched_task():
        return function(NodeSettings.inherited(), request)
