"""The use cases, and every decision in them. Front ends call a Lab, and nothing below it."""

from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from benchfleet.orchestrator.services.alerts import Alerts
    from benchfleet.orchestrator.services.bisection import Bisection
    from benchfleet.orchestrator.services.comparisons import Comparisons
    from benchfleet.orchestrator.services.detection import Detection
    from benchfleet.orchestrator.services.doctor import Doctor
    from benchfleet.orchestrator.services.explanations import Explanations
    from benchfleet.orchestrator.services.gates import Gates
    from benchfleet.orchestrator.services.histories import Histories
    from benchfleet.orchestrator.services.imports import Imports
    from benchfleet.orchestrator.services.machines import Machines
    from benchfleet.orchestrator.services.maintenance import Maintenance
    from benchfleet.orchestrator.services.nodes import Nodes
    from benchfleet.orchestrator.services.projects import Projects
    from benchfleet.orchestrator.services.results import Results
    from benchfleet.orchestrator.services.runs import Runs
    from benchfleet.orchestrator.services.schedules import Schedules
    from benchfleet.orchestrator.services.serving import Serving
    from benchfleet.orchestrator.store.database import Database


class Lab:
    """The services on one database. Each is the class of that name in the module of that name.

    A service is loaded, and the database opened, on first use, so that commands start quickly.
    """

    alerts: "Alerts"
    bisection: "Bisection"
    comparisons: "Comparisons"
    detection: "Detection"
    doctor: "Doctor"
    explanations: "Explanations"
    gates: "Gates"
    histories: "Histories"
    imports: "Imports"
    machines: "Machines"
    maintenance: "Maintenance"
    nodes: "Nodes"
    projects: "Projects"
    results: "Results"
    runs: "Runs"
    schedules: "Schedules"
    serving: "Serving"

    def __init__(self, url: str | None = None) -> None:
        """Use the database at `url`, else BENCHFLEET_DB, else SQLite in the data folder."""
        self.url = url

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if "_database" in vars(self):
            self._database.close()

    @cached_property
    def _database(self) -> "Database":
        from benchfleet.orchestrator.store.database import Database

        return Database(self.url)

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name not in Lab.__annotations__:
                raise AttributeError(name)
            return getattr(import_module(f"{__package__}.{name}"), name.title())(self)


class Service:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab

    @property
    def _database(self) -> "Database":
        return self._lab._database
