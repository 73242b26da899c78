"""The command `schedule`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.cli import commands
from benchfleet.orchestrator.cli.check import Specification
from benchfleet.orchestrator.cli.options import Db, Style, Wait, option, switch
from benchfleet.orchestrator.cli.output import say, show
from benchfleet.orchestrator.cli.progress import RunProgress
from benchfleet.orchestrator.cli.run import report
from benchfleet.orchestrator.model.options import CheckSettings
from benchfleet.orchestrator.model.orders import NewRun, NewSchedule
from benchfleet.orchestrator.reports.runs import schedule_table
from benchfleet.orchestrator.reports.table import Format
from benchfleet.orchestrator.services import following

Name = Annotated[str, typer.Argument(metavar="NAME")]


def list_(lab: Db, style: Style = Format.TABLE) -> None:
    """List schedules, each with its next time."""
    nothing = 'No schedules yet. Add one with: benchfleet schedule add nightly --cron "30 2 * * *"'
    show(schedule_table(lab.schedules.every()), style, nothing)


def add(
    name: Name,
    cron: Annotated[str, option(None, 'Minute, hour, day, month, weekday: "30 2 * * *".')],
    asked: NewRun,
    of_check: CheckSettings,
    lab: Db,
    check: Annotated[bool, switch("--check", "Check the nodes' parts, in place of a run.")] = False,
    specification: Specification = None,
    timezone: Annotated[str, option(None, "Such as Europe/Paris.", "--timezone", "--tz")] = "UTC",
    style: Style = Format.TABLE,
) -> None:
    """Queue a run at set times. The fleet's coordinator does that, so it needs `serve`."""
    if asked.repository and Path(asked.repository).is_dir():
        asked = replace(asked, repository=str(Path(asked.repository).absolute()))
    new = NewSchedule(name, cron, timezone, asked)
    if check:
        on_nodes = {"selector": asked.selector, "offline_wait": asked.offline_wait}
        order = replace(lab.measuring.order_check(of_check, specification), **on_nodes)  # type: ignore[arg-type]
        rest = replace(asked, selector="", offline_wait=NewRun.offline_wait)
        new = replace(new, run=rest, check=order)
    elif specification or of_check != CheckSettings():
        raise BadInput("--part, --soak, --drain, --accept, --disk and --spec need --check")
    schedule = lab.schedules.add(new)
    if schedule.obstacle:
        say(f"Added, but as things stand it would measure nothing: {schedule.obstacle}")
    show(schedule_table([schedule]), style)


def run(name: Name, lab: Db, wait: Wait = True, style: Style = Format.TABLE) -> None:
    """Queue a schedule's run now, to try it. Its times stay as they are."""
    started = lab.schedules.run_now(name)
    if wait:
        with RunProgress() as progress:
            started = following.see_through(lab, started.id, progress, holder=None)
    report(lab, [started], style)


def pause(name: Name, lab: Db) -> None:
    """Stop a schedule from firing, until it is resumed."""
    lab.schedules.set_paused(name, paused=True)
    say(f"Paused: {name}")


def resume(name: Name, lab: Db) -> None:
    """Let a paused schedule fire again, from its next slot."""
    lab.schedules.set_paused(name, paused=False)
    say(f"Resumed: {name}")


def remove(name: Name, lab: Db) -> None:
    """Remove a schedule. Its runs stay."""
    lab.schedules.remove(name)
    say(f"Removed: {name}")


_SUMMARY = "Add, list, try, pause, resume and remove scheduled runs."
app = commands.family(_SUMMARY, list_, add, run, pause, resume, remove)
