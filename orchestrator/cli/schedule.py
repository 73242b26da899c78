"""The command `schedule`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from benchfleet.orchestrator.cli import commands
from benchfleet.orchestrator.cli.options import Db, Measuring, Style, option
from benchfleet.orchestrator.cli.output import say, show
from benchfleet.orchestrator.reports.runs import schedule_table
from benchfleet.orchestrator.reports.table import Format

Name = Annotated[str, typer.Argument(metavar="NAME")]
Repository = Annotated[str | None, option("URL", "A git repository, to fetch and measure.")]


def list_(lab: Db, style: Style = Format.TABLE) -> None:
    """List schedules, each with its next time."""
    nothing = 'No schedules yet. Add one with: benchfleet schedule add nightly --cron "30 2 * * *"'
    show(schedule_table(lab.schedules.every()), style, nothing)


def add(
    name: Name,
    cron: Annotated[str, option(None, 'Minute, hour, day, month, weekday: "30 2 * * *".')],
    asked: Measuring,
    lab: Db,
    timezone: Annotated[str, option(None, "Such as Europe/Paris.", "--timezone", "--tz")] = "UTC",
    repository: Repository = None,
    branch: Annotated[str | None, option("NAME", "Of that repository. Default: its HEAD.")] = None,
    style: Style = Format.TABLE,
) -> None:
    """Queue a run at set times. The fleet's coordinator does that, so it needs `serve`."""
    if repository and Path(repository).is_dir():
        repository = str(Path(repository).absolute())
    asked = replace(asked, repository=repository, branch=branch)
    schedule, idle = lab.schedules.add(name, cron, timezone, asked)
    if idle:
        say(f"Added, but as things stand it would measure nothing: {idle}")
    show(schedule_table([schedule]), style)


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


_SUMMARY = "Add, list, pause, resume and remove scheduled runs."
app = commands.family(_SUMMARY, list_, add, pause, resume, remove)
