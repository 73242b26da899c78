"""What in a lab needs attention, each with what to do about it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta

from benchfleet.orchestrator.records import Kind, Mode, State
from benchfleet.orchestrator.reports.sheet import Row
from benchfleet.orchestrator.reports.units import moment
from benchfleet.orchestrator.store import latest, leases, runs
from benchfleet.orchestrator.store.database import Transaction, now
from benchfleet.orchestrator.views import links
from benchfleet.orchestrator.views.fleet import lag_note

_RECENT_RUNS, _RECENT = 20, timedelta(days=1)
_BUSY = 0.25  # Of a node's CPUs, in its usual round.
_MANY_DOUBTFUL = 0.25  # Of a node's latest values.


@dataclass(frozen=True)
class Trouble:
    what: str
    advice: str
    page: str | None = None  # Of the dashboard.
    grave: bool = False  # Work cannot be done until it is mended.


def fleet_troubles(transaction: Transaction, nodes: Sequence[Row]) -> list[Trouble]:
    """Return what needs attention, the gravest first, given the rows of `node_rows`."""
    found = list(_obstacles(transaction, nodes))
    tallies = latest.tallies(transaction)
    for row in nodes:
        if row["state"] != Mode.RETIRED:
            found += _poor_results(row["name"], tallies.get(row["name"], latest.Tally()))
            found += _slowness(row)
    return [*found, *_failed_schedules(transaction)]


def _obstacles(transaction: Transaction, nodes: Sequence[Row]) -> Iterator[Trouble]:
    """Yield what keeps the fleet, or one of its nodes, from taking work."""
    if leases.coordinator_is_down(transaction):
        what = "The coordinator is down, so no node takes work"
        yield Trouble(what, "start `benchfleet serve`", grave=True)
        return
    states = {row["state"] for row in nodes}
    if Mode.DRAINED in states and "online" not in states:
        which = "Every node that is not offline" if "offline" in states else "Every node"
        advice = "bring one back with `benchfleet nodes resume`"
        yield Trouble(f"{which} is drained, so none takes work", advice, grave=True)
    elif states == {Mode.RETIRED} or (
        leases.is_fleet(transaction) and not states & {"online", "offline"}
    ):
        what = "The fleet has no node in service, so nothing is measured"
        yield Trouble(what, "start `benchfleet agent` on a machine", grave=True)
    for row in nodes:
        if row["state"] == "offline":
            what = f"{row['name']} is offline, last seen {moment(row['seen_at'])} UTC"
            advice = "start its agent, or retire it with `benchfleet nodes retire`"
            yield Trouble(what, advice, links.page("machine", node=row["name"]), grave=True)


def _poor_results(node: str, tally: latest.Tally) -> Iterator[Trouble]:
    """Yield a trouble if a node's latest results are broken, all skipped or often doubtful."""
    page, total = links.page("machine", node=node), tally.ok + tally.broken + tally.skipped
    advice = "`benchfleet results` gives the reasons"
    if tally.broken:
        what = f"{node} has broken results: {tally.broken} of its latest {total}"
        yield Trouble(what, advice, page)
    elif tally.skipped and not tally.ok:
        yield Trouble(f"{node} has skipped every case, so it has no figures", advice, page)
    if tally.doubtful and tally.doubtful >= _MANY_DOUBTFUL * tally.ok:
        what = f"{node} has doubtful results: {tally.doubtful} of its latest {total}"
        yield Trouble(what, "run `benchfleet doctor` on it, and measure again", page)


def _slowness(row: Row) -> Iterator[Trouble]:
    """Yield a trouble if a node lags its twins, or loses its CPUs to other work."""
    page, noise = links.page("machine", node=row["name"]), row["noise"]
    if note := lag_note(row):
        yield Trouble(f"{row['name']} is {note}", "check its cooling, memory and settings", page)
    if noise and row["state"] == "online" and (taken := noise["load"] + noise["steal"]) > _BUSY:
        what = f"{row['name']} loses {taken:.0%} of its CPUs to other work"
        yield Trouble(what, "run `benchfleet doctor` on it", page)


def _failed_schedules(transaction: Transaction) -> Iterator[Trouble]:
    since = now(transaction) - _RECENT
    for run in runs.list_runs(transaction, _RECENT_RUNS):
        scheduled = run.schedule and run.kind == Kind.MEASURE
        if scheduled and run.state == State.FAILED and run.created_at > since:
            reason = str(run.reason).partition("\n")[0]
            what = f"Run {run.id} of {run.schedule} failed: {reason}"
            advice = f"see `benchfleet runs show {run.id}`"
            yield Trouble(what, advice, links.page("runs", run=run.id))
