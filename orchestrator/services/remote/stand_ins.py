"""For each service, the methods that the commands call, as requests to the routes under /v1."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NoReturn

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.model import orders, public
from benchfleet.orchestrator.model.access import URL_VARIABLE, Action, Token
from benchfleet.orchestrator.model.alerts import (
    AlertWithChanges,
    Decision,
    DeletedRuns,
    Detected,
    RankedAlerts,
)
from benchfleet.orchestrator.model.answers import Cancelled, Count, Done, Page, StoredSnapshot
from benchfleet.orchestrator.model.capabilities import MachineReport, ReportOptions
from benchfleet.orchestrator.model.checks import CheckReport
from benchfleet.orchestrator.model.explanations import Explanation, StoredProfile
from benchfleet.orchestrator.model.nodes import Check, LabStatus, NodeMode, NodeStatus
from benchfleet.orchestrator.model.options import (
    CompareOptions,
    ImportOptions,
    ImportOrigin,
    JudgeOptions,
    Place,
    RankQuery,
    ResultQuery,
)
from benchfleet.orchestrator.model.parameters import as_query
from benchfleet.orchestrator.model.rankings import Ranking
from benchfleet.orchestrator.model.results import Imported, ResultSet, RunOutcome
from benchfleet.orchestrator.model.runs import Run, Schedule, Watch
from benchfleet.orchestrator.model.verdicts import Comparison
from benchfleet.orchestrator.services.remote.connection import Connection

if TYPE_CHECKING:
    from benchfleet.orchestrator.services.uploads import Importer, Upload

_ORDER_PATHS = {
    orders.NewRun: "runs",
    orders.NewGate: "gates",
    orders.NewProfile: "profiles",
    orders.NewRanking: "rankings",
    orders.NewCheck: "checks",
    orders.NewExplanations: "explanations",
    orders.Retry: "retries",
}


class _StandIn:
    def __init__(self, server: Connection) -> None:
        self._server = server


class Runs(_StandIn):
    def lab_status(self) -> LabStatus:
        return self._server.get(LabStatus, "lab")

    def on_fleet(self) -> bool:
        return self.lab_status().has_fleet

    def submit(self, order: orders.Order) -> Run:
        return self._server.send(Run, _ORDER_PATHS[type(order)], order)

    def run_here(self, order: orders.Order, place: Place, watch: Watch) -> NoReturn:
        raise BadInput(
            f"--local needs a database: unset {URL_VARIABLE}, and send the results afterwards "
            "with `benchfleet import`"
        )

    def get(self, run: int, *, with_logs: bool = False) -> Run:
        return self._server.get(Run, f"runs/{run}", {"logs": True} if with_logs else {})

    def look(self, run: int) -> Run:
        return self._server.get(Run, f"runs/{run}", polled=True)

    def recent(self, limit: int | None, *, judged: bool = False) -> list[Run]:
        return list(self._server.pages(Run, "runs", {"verdicts": judged}, limit))

    def attend(self, run: int, holder: str) -> None:
        self._server.send(Done, f"runs/{run}/attend", orders.Attended(holder=holder), polled=True)

    def cancel(self, run: int, reason: str = orders.Cancellation.reason) -> bool:
        body = orders.Cancellation(reason)
        return self._server.send(Cancelled, f"runs/{run}/cancel", body).cancelled

    def outcome(self, numbers: Sequence[int]) -> RunOutcome:
        return self._server.get(RunOutcome, "outcome", {"run": list(numbers)})


class Snapshots(_StandIn):
    def add(self, content: bytes) -> str:
        return self._server.ask(StoredSnapshot, "POST", "snapshots", content=content).snapshot


class Gates(_StandIn):
    def judge(self, number: int, options: JudgeOptions | None = None) -> Comparison:
        query = as_query(options or JudgeOptions(), JudgeOptions)
        found = self._server.get(Comparison, f"gates/{number}", query)
        if not found.explanations:
            return found
        shown = {explanation.case for explanation in found.explanations}
        with_stacks = Explanations(self._server).of_run(number)
        return found.copy_with(explanations=[why for why in with_stacks if why.case in shown])


class Explanations(_StandIn):
    def of_run(self, run: int) -> list[Explanation]:
        stored = self._server.get(Page[StoredProfile], f"runs/{run}/profiles").items
        return [profile.explanation.copy_with(stacks=profile.stacks) for profile in stored]


class Rankings(_StandIn):
    def of_run(self, number: int, asked: RankQuery) -> Ranking:
        return self._server.get(Ranking, f"rankings/{number}", as_query(asked))


class Checks(_StandIn):
    def of_run(self, number: int) -> CheckReport:
        return self._server.get(CheckReport, f"checks/{number}")


class Results(_StandIn):
    def find(self, asked: ResultQuery) -> ResultSet:
        return self._server.get(ResultSet, "result-set", as_query(asked))


class Comparisons(_StandIn):
    def compare(self, what: str, names: tuple[str, str], options: CompareOptions) -> Comparison:
        query = {"a": names[0], "b": names[1], **as_query(options)}
        return self._server.get(Comparison, f"comparisons/{what}", query)


class Imports(_StandIn):
    def add_upload(
        self,
        content: bytes,
        upload: "Upload",
        origin: ImportOrigin,
        options: ImportOptions,
        importer: "Importer",
    ) -> Imported:
        query = {"name": upload.path, "member": upload.member}
        query |= as_query(origin) | as_query(options)
        parts = {"importer": public.to_json(importer), "archive": content}
        return self._server.ask(Imported, "POST", "imports/archive", params=query, files=parts)

    def rename(self, old: str, new: str, project: str | None) -> None:
        self._server.send(Done, "renames", orders.Renaming(old, new, project))

    def delete_runs(self, numbers: Sequence[int]) -> DeletedRuns:
        return self._server.send(DeletedRuns, "deletions", orders.RunIds(tuple(numbers)))


class Detection(_StandIn):
    def search(self, patterns: Sequence[str]) -> Detected:
        return self._server.send(Detected, "detections", orders.Search(tuple(patterns)))


class Alerts(_StandIn):
    def ranked(self, *, every: bool = False) -> RankedAlerts:
        return self._server.get(RankedAlerts, "alerts/ranked", {"all": every})

    def count_open(self) -> int:
        return self._server.get(Count, "alerts/count").count

    def show(self, number: int) -> AlertWithChanges:
        return self._server.get(AlertWithChanges, f"alerts/{number}")

    def update(self, number: int, state: Decision | None, note: str | None) -> None:
        self._server.send(Done, f"alerts/{number}", orders.AlertUpdate(state, note), "PATCH")


class Nodes(_StandIn):
    def listing(self, on: str = "") -> list[NodeStatus]:
        return list(self._server.pages(NodeStatus, "nodes", {"on": on}))

    def set_mode(self, names: Sequence[str], mode: NodeMode) -> None:
        self._server.send(Done, "nodes/mode", orders.ModeChange(tuple(names), mode))


class Machines(_StandIn):
    def report(self, asked: ReportOptions) -> MachineReport:
        return self._server.get(MachineReport, "report", as_query(asked))


class Doctor(_StandIn):
    def of_the_lab(self) -> list[Check]:
        return self._server.get(Page[Check], "doctor").items


class Schedules(_StandIn):
    def every(self) -> list[Schedule]:
        return self._server.get(Page[Schedule], "schedules").items

    def add(self, new: orders.NewSchedule) -> Schedule:
        return self._server.send(Schedule, "schedules", new)

    def run_now(self, name: str) -> Run:
        return self._server.send(Run, "schedules/run", orders.Named(name))

    def set_paused(self, name: str, *, paused: bool) -> None:
        self._server.send(Done, f"schedules/{'pause' if paused else 'resume'}", orders.Named(name))

    def remove(self, name: str) -> None:
        self._server.send(Done, "schedules/remove", orders.Named(name))


class Tokens(_StandIn):
    def every(self) -> list[Token]:
        return self._server.get(Page[Token], "tokens").items

    def add(self, new: orders.NewToken) -> Token:
        return self._server.send(Token, "tokens", new)

    def revoke(self, name: str) -> None:
        self._server.send(Done, "tokens/revoke", orders.Named(name))

    def audit(self, limit: int) -> list[Action]:
        return self._server.get(Page[Action], "audit", {"limit": limit}).items


STAND_INS = {kind.__name__.lower(): kind for kind in _StandIn.__subclasses__()}
