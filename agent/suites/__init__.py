"""A runner for each kind of suite. A new kind is a file here, a row below, and its keys."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from benchfleet.agent.suites.runner import Runner

KINDS = {
    "asv": "asv:Asv",
    "built-in": "built_in:BuiltIn",
    "catch2": "catch2:Catch2",
    "command": "command:Command",
    "criterion": "criterion:Criterion",
    "go": "go:Go",
    "google-benchmark": "google_benchmark:GoogleBenchmark",
    "pytest": "pytest_tests:PytestTests",
    "python": "functions:Functions",
    "report": "report:Report",
}


def runner_for(kind: str) -> "type[Runner[Any]]":
    """Return a kind's runner. It is imported only now, so that commands start quickly."""
    runner: type[Runner[Any]] = resolve_name(f"{__name__}.{KINDS[kind]}")
    return runner
