"""A runner for each kind of suite. A new kind is a file here, a row below, and its keys."""

from typing import Any

from benchfleet.agent.suites.asv import Asv
from benchfleet.agent.suites.built_in import BuiltIn
from benchfleet.agent.suites.catch2 import Catch2
from benchfleet.agent.suites.command import Command
from benchfleet.agent.suites.criterion import Criterion
from benchfleet.agent.suites.functions import Functions
from benchfleet.agent.suites.go import Go
from benchfleet.agent.suites.google_benchmark import GoogleBenchmark
from benchfleet.agent.suites.pytest_tests import PytestTests
from benchfleet.agent.suites.report import Report
from benchfleet.agent.suites.runner import Runner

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
