"""The services' methods that a token or a login may call, each with the rights that it needs."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from benchfleet.orchestrator.model.access import Caller, Scope


@dataclass(frozen=True)
class Operation:
    scope: Scope
    action: str  # It completes "a token needs this scope to …".
    # A change's entry in the audit log, made from its arguments and its `answer`.
    summary: str | None = None
    whole_lab: bool = False  # It is refused to a caller that is limited to some projects.
    upload: bool = False  # Its first argument is a file's bytes.
    polled: bool = False  # It is quick, and its callers repeat it anyway.
    # A context manager with the same arguments, which does a long change's work that needs no write
    # lock. It yields a function that makes the change itself in a given database.
    prepared_by: str | None = None

    def require_of(self, caller: Caller) -> None:
        caller.require(self.scope, self.action)
        if self.whole_lab:
            caller.require_whole_lab(self.action)


def _reading(what: str, *names: str, **more: Any) -> dict[str, Operation]:
    return dict.fromkeys(names, Operation(Scope.READ, f"read {what}", **more))


_report, _run, _admin = (partial(Operation, Scope(name)) for name in ("report", "run", "admin"))
_lab_admin = partial(_admin, whole_lab=True)

OPERATIONS: dict[str, Operation] = {
    **_reading("results", "results.find", "results.page", "comparisons.compare", "gates.judge"),
    **_reading("rankings", "rankings.of_run"),
    **_reading("checks", "checks.of_run"),
    **_reading("profiles", "explanations.stored", "explanations.of_run"),
    **_reading("runs", "runs.recent", "runs.outcome", "runs.on_fleet", "runs.lab_status"),
    **_reading("runs", "runs.get", polled=True),
    **_reading("alerts", "alerts.find", "alerts.get", "alerts.show", "alerts.page"),
    **_reading("alerts", "alerts.ranked", "alerts.count_open"),
    **_reading("nodes", "nodes.listing", "machines.report", "doctor.of_the_lab"),
    **_reading("schedules", "schedules.every", whole_lab=True),
    **_reading("metrics", "monitoring.figures", whole_lab=True),
    "detection.search": _report("look for changes"),
    "imports.add_upload": _report(
        "import",
        "imported {upload.path}: {answer.summary}",
        upload=True,
        prepared_by="imports.prepared_upload",
    ),
    "alerts.update": _report("annotate alerts", "{answer} alert {number}"),
    "snapshots.add": _run("upload sources", upload=True),
    "runs.submit": _run("start runs", "queued run {answer.id}"),
    "runs.attend": _run("start runs", polled=True),
    "runs.cancel": _run("cancel runs", "asked to cancel run {run}"),
    "imports.rename": _admin("rename cases", "renamed {old} to {new}"),
    "imports.delete_runs": _admin("delete runs", "deleted the runs {numbers}"),
    "nodes.set_mode": _lab_admin("change nodes", "made the nodes {names} {mode}"),
    "schedules.add": _lab_admin("change schedules", "added the schedule {new.name}"),
    "schedules.run_now": _lab_admin("run schedules", "queued run {answer.id} of {name}"),
    "schedules.set_paused": _lab_admin("change schedules", "{answer} the schedule {name}"),
    "schedules.remove": _lab_admin("change schedules", "removed the schedule {name}"),
    "tokens.every": _lab_admin("list tokens"),
    "tokens.add": _lab_admin("create tokens", "created the {new.scope} token {new.name}"),
    "tokens.revoke": _lab_admin("revoke tokens", "revoked the token {name}"),
    "tokens.audit": _lab_admin("read the audit log"),
}
