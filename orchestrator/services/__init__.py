"""The use cases, and every decision in them. Front ends call a Lab, and nothing below it."""

from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from benchfleet.orchestrator.model.access import Caller
    from benchfleet.orchestrator.services.alerts import Alerts
    from benchfleet.orchestrator.services.bisection import Bisection
    from benchfleet.orchestrator.services.checks import Checks
    from benchfleet.orchestrator.services.comparisons import Comparisons
    from benchfleet.orchestrator.services.detection import Detection
    from benchfleet.orchestrator.services.doctor import Doctor
    from benchfleet.orchestrator.services.enrolments import Enrolments
    from benchfleet.orchestrator.services.explanations import Explanations
    from benchfleet.orchestrator.services.gates import Gates
    from benchfleet.orchestrator.services.histories import Histories
    from benchfleet.orchestrator.services.imports import Imports
    from benchfleet.orchestrator.services.investigations import Investigations
    from benchfleet.orchestrator.services.machines import Machines
    from benchfleet.orchestrator.services.maintenance import Maintenance
    from benchfleet.orchestrator.services.measuring import Measuring
    from benchfleet.orchestrator.services.monitoring import Monitoring
    from benchfleet.orchestrator.services.nodes import Nodes
    from benchfleet.orchestrator.services.profiling import Profiling
    from benchfleet.orchestrator.services.projects import Projects
    from benchfleet.orchestrator.services.rankings import Rankings
    from benchfleet.orchestrator.services.results import Results
    from benchfleet.orchestrator.services.runs import Runs
    from benchfleet.orchestrator.services.schedules import Schedules
    from benchfleet.orchestrator.services.serving import Serving
    from benchfleet.orchestrator.services.snapshots import Snapshots
    from benchfleet.orchestrator.services.tokens import Tokens
    from benchfleet.orchestrator.services.trends import Trends
    from benchfleet.orchestrator.services.uploads import Uploads
    from benchfleet.orchestrator.store.database import Database


class Lab:
    """The services on one database. Each is the class of that name in the module of that name.

    A service is loaded, and the database opened, on first use, so that commands start quickly.
    """

    alerts: "Alerts"
    bisection: "Bisection"
    checks: "Checks"
    comparisons: "Comparisons"
    detection: "Detection"
    doctor: "Doctor"
    enrolments: "Enrolments"
    explanations: "Explanations"
    gates: "Gates"
    histories: "Histories"
    imports: "Imports"
    investigations: "Investigations"
    machines: "Machines"
    maintenance: "Maintenance"
    measuring: "Measuring"
    monitoring: "Monitoring"
    nodes: "Nodes"
    profiling: "Profiling"
    projects: "Projects"
    rankings: "Rankings"
    results: "Results"
    runs: "Runs"
    schedules: "Schedules"
    serving: "Serving"
    snapshots: "Snapshots"
    tokens: "Tokens"
    trends: "Trends"
    uploads: "Uploads"

    is_remote = False

    def __init__(self, url: str | None = None) -> None:
        """Use the database at `url`, else BENCHFLEET_DB, else SQLite in the data folder."""
        self.url = url

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.is_open:
            self._database.close()

    @property
    def is_open(self) -> bool:
        return "_database" in vars(self)

    @cached_property
    def _database(self) -> "Database":
        from benchfleet.orchestrator.store.database import Database

        return self._up_to_date(Database(self.url))

    @staticmethod
    def _up_to_date(database: "Database") -> "Database":
        """Return a database that has just been opened, with what an older release found revised."""
        if database.was_upgraded:
            Lab.on(database).detection.after_upgrade()
        return database

    def seen_by(self, caller: "Caller") -> "Lab":
        """Return the lab within a caller's projects. It checks no scope: `GuardedLab` does."""
        return Lab.on(self._database.seen_by(caller))

    @staticmethod
    def on(database: "Database") -> "Lab":
        lab = Lab()
        lab._database = database
        return lab

    def _service(self, name: str) -> object:
        return service_class(name)(self)

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name not in Lab.__annotations__:
                raise AttributeError(name)
            return self._service(name)


def service_class(name: str) -> Any:
    return getattr(import_module(f"{__package__}.{name}"), name.title())


class Service:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab

    @property
    def _database(self) -> "Database":
        return self._lab._database
