"""Nodes, runs, jobs and schedules."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime
from statistics import median
from zoneinfo import ZoneInfo

from benchfleet.orchestrator.analysis.twins import laggards
from benchfleet.orchestrator.fleet import selector
from benchfleet.orchestrator.records import (
    JobRecord,
    Latest,
    Mode,
    NodeRecord,
    Request,
    RunRecord,
    ScheduleRecord,
    State,
)
from benchfleet.orchestrator.reports.sheet import Column, Row, Sheet, field
from benchfleet.orchestrator.reports.units import moment
from benchfleet.orchestrator.store import latest, nodes, rounds, runs, timeline
from benchfleet.orchestrator.store.database import Transaction
from benchfleet.orchestrator.views.standings import core_types

_RECENT_ROUNDS = 10


def job_status(job: JobRecord) -> str:
    if job.state == State.RUNNING:
        if not (job.rounds_done or job.rounds_total):
            return job.reason or "building"
        total = f" of {job.rounds_total}" if job.rounds_total else ""
        return job.reason or f"round {job.rounds_done + 1}{total}"
    return ": ".join(filter(None, (job.state, job.reason))).partition("\n")[0]


def node_rows(
    transaction: Transaction, known: Sequence[NodeRecord], found: Sequence[Latest]
) -> list[Row]:
    """`found` has the latest results of these nodes, and of their twins."""
    retired = {node.name for node in known if node.mode == Mode.RETIRED}
    lags = laggards(one for one in found if one.node not in retired)
    waiting = [
        job for run in runs.list_open(transaction) for job in run.jobs if not job.state.ended
    ]
    current = {
        it.node: it for it in sorted(waiting, key=lambda it: (it.state == State.RUNNING, -it.id))
    }
    ran = {(one.node, one.run) for one in found}
    started = timeline.run_times(transaction, list({run for _, run in ran}))
    last_runs = dict(sorted(ran, key=lambda pair: started[pair[1]]))
    return [
        _node_fields(node)
        | {"noise": _usual_noise(transaction, node.name)}
        | {"job": asdict(current[node.name]) if node.name in current else None}
        | {"slower_than_twins": asdict(lags[node.name]) if node.name in lags else None}
        | {"last_run": (run := last_runs.get(node.name)), "last_run_at": run and started[run]}
        for node in known
    ]


def node_sheet(transaction: Transaction, on: str = "") -> Sheet:
    known = nodes.list_nodes(transaction)
    chosen = {node.name for node in selector.choose(on, known)}
    rows = [
        it
        for it in node_rows(transaction, known, latest.latest(transaction))
        if it["name"] in chosen
    ]
    columns = [
        field("name"),
        field("state"),
        field("cpu_name", "cpu"),
        field("cores", right=True),
        Column("gpus", lambda row: ", ".join(row["gpus"])),
        Column("labels", lambda row: ",".join(f"{key}={it}" for key, it in row["labels"].items())),
        Column(
            "noise",
            lambda row: (
                row["noise"] and "jitter {jitter:.1%}, load {load:.0%}".format(**row["noise"])
            ),
        ),
        Column(
            "job",
            lambda row: (
                row["job"] and f"run {row['job']['run']}: {job_status(JobRecord(**row['job']))}"
            ),
        ),
        Column("note", lag_note, wraps=True),
    ]
    return Sheet(rows, columns)


def _node_fields(node: NodeRecord) -> dict[str, object]:
    names = (
        "name",
        "state",
        "cpu",
        "cpu_name",
        "arch",
        "cores",
        "os",
        "memory_bytes",
        "labels",
        "seen_at",
        "allow_projects",
    )
    fields = {name: getattr(node, name) for name in names}
    fields |= {"core_types": core_types(node), "features": sorted(node.features)}
    return fields | {"gpus": list(node.gpus), "environment": node.environment}


def _usual_noise(transaction: Transaction, node: str) -> dict[str, float] | None:
    past = rounds.past_noise(transaction, node, _RECENT_ROUNDS)
    signs = ("jitter", "load", "steal")
    return {sign: median(getattr(one, sign) for one in past) for sign in signs} if past else None


def lag_note(row: Row) -> str:
    wording = (
        "{slowdown:.0%} slower than others with its cpu on {cases} of {of_cases} {suite} cases"
    )
    return wording.format(**row["slower_than_twins"]) if row["slower_than_twins"] else ""


def describe_request(request: Request) -> str:
    sides = " against ".join(source.title for source in reversed(request.sources))
    followed = " ".join(filter(None, (request.repository, request.branch)))
    parts = [
        f"{request.project} at {sides}" if sides else followed,
        " ".join(request.patterns) or (not (sides or followed) and f"{request.profile} profile"),
        request.threads and f"threads={','.join(map(str, request.threads))}",
        request.isa and f"isa={request.isa}",
        request.selector and f"on {request.selector}",
        request.one_per_cpu and "one per cpu",
    ]
    return ", ".join(str(part) for part in parts if part)


def run_row(run: RunRecord) -> Row:
    what = "unknown" if run.unreadable else run.request.file or describe_request(run.request)
    return asdict(run) | {"what": what}


def run_sheet(found: Sequence[RunRecord]) -> Sheet:
    def nodes_done(row: Row) -> str:
        done = sum(job["state"] == State.DONE for job in row["jobs"])
        return f"{done}/{len(row['jobs'])}" if row["jobs"] else ""

    columns = [
        field("id", right=True),
        field("kind"),
        field("state"),
        Column("queued (UTC)", lambda row: moment(row["created_at"])),
        Column("nodes done", nodes_done, right=True),
        field("schedule"),
        field("what"),
        field("reason", wraps=True),
    ]
    return Sheet([run_row(run) for run in found], columns)


def job_sheet(transaction: Transaction, run: RunRecord) -> Sheet:
    logs = runs.job_logs(transaction, run.id)
    rows = [asdict(job) | {"log": logs[job.id]} for job in run.jobs]
    columns = [
        field("node"),
        field("state"),
        Column("rounds", lambda row: f"{row['rounds_done']}/{row['rounds_total'] or '?'}", True),
        field("reason", wraps=True),
    ]
    notes = [
        line for row in rows for line in (f"Log of {row['node']}:", *row["log"].splitlines(), "")
    ]
    document = {**run_row(run), "jobs": rows}
    title = "; ".join(filter(None, (f"Run {run.id}, {run.state}", document["what"], run.reason)))
    return Sheet(rows, columns, notes[:-1], document, title)


def schedule_sheet(found: Sequence[ScheduleRecord]) -> Sheet:
    def next_time(row: Row) -> str:
        when: datetime | None = row["next_at"]
        try:
            return moment(when.astimezone(ZoneInfo(row["timezone"]))) if when else "paused"
        except (KeyError, ValueError, OSError):
            return "its time zone is unknown"

    rows = [
        asdict(it)
        | {"paused": not it.next_at, "what": it.unreadable or describe_request(it.request)}
        for it in found
    ]
    columns = [
        field("name"),
        field("cron"),
        field("timezone"),
        Column("next", next_time),
        field("what"),
    ]
    return Sheet(rows, columns)
