"""What in a lab needs attention, each with what to do about it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from benchfleet.orchestrator.records import Kind, State
from benchfleet.orchestrator.reports.sheet import Row
from benchfleet.orchestrator.reports.units import moment
from benchfleet.orchestrator.store import leases, runs
from benchfleet.orchestrator.store.database import Transaction, now
from benchfleet.orchestrator.views import links
from benchfleet.orchestrator.views.fleet import lag_note

_RECENT_RUNS, _RECENT = 20, timedelta(days=1)
_BUSY = 0.25  # Of a node's CPUs, in its usual round.


@dataclass(frozen=True)
class Trouble:
    what: str
    advice: str
    page: str | None = None  # Of the dashboard.
    grave: bool = False  # Work cannot be done until it is mended.


def fleet_troubles(transaction: Transaction, nodes: Sequence[Row]) -> list[Trouble]:
    """From the rows of `node_rows`. The gravest come first."""
    found = []
    if down := leases.coordinator_is_down(transaction):
        found.append(
            Trouble(
                "The coordinator is down, so no node takes work",
                "start `benchfleet serve`",
                grave=True,
            )
        )
    for row in nodes:
        if row["state"] == "offline" and not down:
            what = f"{row['name']} is offline, last seen {moment(row['seen_at'])} UTC"
            advice = "start its agent, or retire it with `benchfleet nodes retire`"
            found.append(Trouble(what, advice, links.page("machine", node=row["name"]), grave=True))
    for row in nodes:
        page, noise = links.page("machine", node=row["name"]), row["noise"]
        if note := lag_note(row):
            found.append(
                Trouble(f"{row['name']} is {note}", "check its cooling, memory and settings", page)
            )
        if noise and row["state"] == "online" and (taken := noise["load"] + noise["steal"]) > _BUSY:
            what = f"{row['name']} loses {taken:.0%} of its CPUs to other work"
            found.append(Trouble(what, "run `benchfleet doctor` on it", page))
    since = now(transaction) - _RECENT
    for run in runs.list_runs(transaction, _RECENT_RUNS):
        if (
            run.state == State.FAILED
            and run.schedule
            and run.kind == Kind.MEASURE
            and run.created_at > since
        ):
            what = f"Run {run.id} of {run.schedule} failed: {str(run.reason).splitlines()[0]}"
            found.append(
                Trouble(
                    what, f"see `benchfleet runs show {run.id}`", links.page("runs", run=run.id)
                )
            )
    return found
