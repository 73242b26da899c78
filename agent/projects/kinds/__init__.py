"""A runner for each kind of suite. A new kind is a file here, a row below, and its keys."""

from typing import Any

from benchfleet.agent.projects.kinds.built_in import BuiltIn
from benchfleet.agent.projects.kinds.command import Command
from benchfleet.agent.projects.kinds.functions import Functions
from benchfleet.agent.projects.kinds.google_benchmark import GoogleBenchmark
from benchfleet.agent.projects.kinds.pytest_tests import PytestTests
from benchfleet.agent.projects.kinds.report import Report
from benchfleet.agent.projects.kinds.runner import Runner

RUNNERS: dict[str, type[Runner[Any]]] = {
    "built-in": BuiltIn,
    "command": Command,
    "google-benchmark": GoogleBenchmark,
    "pytest": PytestTests,
    "python": Functions,
    "report": Report,
}
