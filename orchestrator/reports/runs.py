"""Tables of runs, jobs and schedules."""

from collections.abc import Sequence
from zoneinfo import ZoneInfo

from benchfleet.orchestrator.model.runs import Job, Run, RunState, Schedule
from benchfleet.orchestrator.model.wording import joined, moment
from benchfleet.orchestrator.reports import public
from benchfleet.orchestrator.reports.table import Column, Table, field


def run_table(runs: Sequence[Run]) -> Table[Run]:
    def nodes_done(run: Run) -> str:
        done = sum(job.state == RunState.DONE for job in run.jobs)
        return f"{done}/{len(run.jobs)}" if run.jobs else ""

    columns: list[Column[Run]] = [
        *(field("id", right=True), field("kind"), field("state")),
        Column("queued (UTC)", lambda run: moment(run.created_at)),
        Column("nodes done", nodes_done, right=True),
        *(field("schedule"), field("what", wraps=True), field("reason", wraps=True)),
    ]
    return Table(runs, columns, public.Run)


def job_table(run: Run) -> Table[Job]:
    """Return the jobs of a run that was read with its logs."""
    rounds: Column[Job] = Column(
        "rounds", lambda job: f"{job.rounds_done}/{job.rounds_total or '?'}", right=True
    )
    columns = [field("node"), field("state"), rounds, field("reason", wraps=True)]
    logs = [
        line
        for job in run.jobs
        for line in (f"Log of {job.node}:", *(job.log or "").splitlines(), "")
    ]
    title = joined(f"Run {run.id}, {run.state}", run.what, run.reason)
    return Table(
        run.jobs,
        columns,
        public.JobWithLog,
        logs[:-1],
        title,
        public.RunWithLogs.model_validate(run),
    )


def schedule_table(schedules: Sequence[Schedule]) -> Table[Schedule]:
    columns = [
        field("name"),
        field("cron"),
        field("timezone"),
        Column("next", _next),
        field("what"),
    ]
    return Table(schedules, columns, public.Schedule)


def _next(schedule: Schedule) -> str:
    try:
        return (
            moment(schedule.next_at and schedule.next_at.astimezone(ZoneInfo(schedule.timezone)))
            or "paused"
        )
    except (KeyError, ValueError, OSError):
        return "its time zone is unknown"
