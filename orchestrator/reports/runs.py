"""Tables of runs, jobs and schedules."""

from collections.abc import Sequence
from zoneinfo import ZoneInfo

from benchfleet.orchestrator.model import links
from benchfleet.orchestrator.model.runs import Job, Run, RunState, Schedule
from benchfleet.orchestrator.model.wording import joined, moment
from benchfleet.orchestrator.reports.table import Column, Table, field


def run_page(run: int) -> str:
    return links.page("runs", run=run)


def related_runs(run: Run) -> dict[int, str]:
    """Return the gate that a run profiles, or the runs that profile it, each with words for it."""
    if run.profile_of:
        return {run.profile_of: f"profile of run {run.profile_of}"}
    return {profile: f"profiled in run {profile}" for profile in run.profiled_by}


def run_table(runs: Sequence[Run]) -> Table[Run]:
    def nodes_done(run: Run) -> str:
        done = sum(job.state == RunState.DONE for job in run.jobs)
        return f"{done}/{len(run.jobs)}" if run.jobs else ""

    columns: list[Column[Run]] = [
        field("id", right=True, link=lambda run: run_page(run.id)),
        field("condition", "state"),
        field("what", wraps=True, link=lambda run: run_page(run.id)),
        field("kind"),
        Column(
            "see also",
            lambda run: joined(*related_runs(run).values()),
            link=lambda run: next(map(run_page, related_runs(run)), None),
        ),
        Column("queued (UTC)", lambda run: moment(run.created_at)),
        Column("nodes done", nodes_done, right=True),
        field("schedule"),
        field("submitted_by", "by"),
        Column("reason", lambda run: _first_line(run.reason), wraps=True),
    ]
    return Table(runs, columns, Run)


def _first_line(reason: str | None) -> str:
    return (reason or "").partition("\n")[0]  # The rest is a program's output.


def _of_gate(job: Job) -> str | None:
    """Return a gate's counts, with the time left only while there is any."""
    if not job.gate:
        return None
    return job.gate.counts if job.state.ended else str(job.gate)


def job_table(run: Run) -> Table[Job]:
    def rounds(job: Job) -> str:
        return f"{job.rounds_done}/{job.rounds_total or '?'}"

    columns = [field("node"), field("state"), Column("rounds done", rounds, right=True)]
    columns.append(Column("progress", _of_gate, wraps=True))
    columns.append(Column("reason", lambda job: _first_line(job.reason), wraps=True))
    return Table(run.jobs, columns, Job)


def job_table_with_logs(run: Run) -> Table[Job]:
    """Return the jobs of a run that was read with its logs."""
    logs = "\n".join(f"Log of {job.node}:\n{job.log}" for job in run.jobs).splitlines()
    regressions = [f"{job.node}: {line}" for job in run.jobs if job.gate for line in job.gate.worst]
    title = joined(f"Run {run.id}, {run.state}", run.what, *related_runs(run).values(), run.reason)
    notes = [*regressions, *logs]
    return Table(run.jobs, job_table(run).columns, Job, notes, title, run)


def schedule_table(schedules: Sequence[Schedule]) -> Table[Schedule]:
    columns: list[Column[Schedule]] = [
        field("name"),
        Column("next", _next),
        field("what", wraps=True),
        *map(field, ("cron", "timezone")),
        Column(
            "last run",
            lambda schedule: (
                (run := schedule.last_run_id) and f"run {run}, {schedule.last_run_state}"
            ),
            link=lambda schedule: run_page(run) if (run := schedule.last_run_id) else None,
        ),
    ]
    return Table(schedules, columns, Schedule)


def _next(schedule: Schedule) -> str:
    try:
        when = schedule.next_at
        return moment(when.astimezone(ZoneInfo(schedule.timezone))) if when else "paused"
    except (KeyError, ValueError, OSError):
        return "its time zone is unknown"
