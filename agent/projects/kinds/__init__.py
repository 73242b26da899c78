"""A runner for each kind of suite. A new kind is a file here, a row below, and its keys."""

from typing import Any

from benchfleet.agent.projects.kinds.asv import Asv
from benchfleet.agent.projects.kinds.built_in import BuiltIn
from benchfleet.agent.projects.kinds.catch2 import Catch2
from benchfleet.agent.projects.kinds.command import Command
from benchfleet.agent.projects.kinds.criterion import Criterion
from benchfleet.agent.projects.kinds.functions import Functions
from benchfleet.agent.projects.kinds.go import Go
from benchfleet.agent.projects.kinds.google_benchmark import GoogleBenchmark
from benchfleet.agent.projects.kinds.pytest_tests import PytestTests
from benchfleet.agent.projects.kinds.report import Report
from benchfleet.agent.projects.kinds.runner import Runner

RUNNERS: dict[str, type[Runner[Any]]] = {
    "asv": Asv,
    "built-in": BuiltIn,
    "catch2": Catch2,
    "command": Command,
    "criterion": Criterion,
    "go": Go,
    "google-benchmark": GoogleBenchmark,
    "pytest": PytestTests,
    "python": Functions,
    "report": Report,
}
