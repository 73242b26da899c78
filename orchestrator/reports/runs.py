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
        *(field("id", right=True), field("kind"), field("condition", "state")),
        Column("queued (UTC)", lambda run: moment(run.created_at)),
        Column("nodes done", nodes_done, right=True),
        *(
            field("schedule"),
            field("submitted_by", "by"),
            field("what", wraps=True),
            field("reason", wraps=True),
        ),
    ]
    return Table(runs, columns, public.Run)


def job_table(run: Run) -> Table[Job]:
    """Return the jobs of a run that was read with its logs."""

    def rounds(job: Job) -> str:
        return f"{job.rounds_done}/{job.rounds_total or '?'}"

    columns = [field("node"), field("state"), Column("rounds", rounds, right=True)]
    columns.append(field("reason", wraps=True))
    logs = "\n".join(f"Log of {job.node}:\n{job.log}" for job in run.jobs).splitlines()
    title = joined(f"Run {run.id}, {run.state}", run.what, run.reason)
    document = public.RunWithLogs.model_validate(run)
    return Table(run.jobs, columns, public.JobWithLog, logs, title, document)


def schedule_table(schedules: Sequence[Schedule]) -> Table[Schedule]:
    columns = [*map(field, ("name", "cron", "timezone")), Column("next", _next), field("what")]
    return Table(schedules, columns, public.Schedule)


def _next(schedule: Schedule) -> str:
    try:
        when = schedule.next_at
        return moment(when.astimezone(ZoneInfo(schedule.timezone))) if when else "paused"
    except (KeyError, ValueError, OSError):
        return "its time zone is unknown"
