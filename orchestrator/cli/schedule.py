"""`schedule`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from benchfleet.orchestrator.cli.options import (
    CaseTimeout,
    Db,
    Isa,
    OfflineWait,
    OnePerCpu,
    Patterns,
    ProfileOption,
    Selector,
    Style,
    ThreadCounts,
    group,
    make_request,
    say,
    show,
)
from benchfleet.orchestrator.records import Profile
from benchfleet.orchestrator.reports.sheet import Format

Name = Annotated[str, typer.Argument(metavar="NAME")]


def list_schedules(db: Db = None, style: Style = Format.TABLE) -> None:
    """List schedules, each with its next time."""
    from benchfleet.orchestrator.store import schedules
    from benchfleet.orchestrator.store.database import Database
    from benchfleet.orchestrator.views.fleet import schedule_sheet

    with Database(db) as database, database.reading() as transaction:
        found = schedules.list_schedules(transaction)
    show(schedule_sheet(found), style)
    if not found:
        say('No schedules yet. Add one with: benchfleet schedule add nightly --cron "30 2 * * *"')


app = group("Add, list, pause, resume and remove scheduled runs.", list_schedules)


@app.command()
def add(
    name: Name,
    cron: Annotated[str, typer.Option(help='Minute, hour, day, month, weekday: "30 2 * * *".')],
    patterns: Patterns = None,
    timezone: Annotated[
        str, typer.Option("--timezone", "--tz", help="Such as Europe/Paris.")
    ] = "UTC",
    repository: Annotated[
        str | None,
        typer.Option(
            metavar="URL", help="Measure this git repository's project, fetched each time."
        ),
    ] = None,
    branch: Annotated[
        str | None, typer.Option(metavar="NAME", help="Of that repository. Default: its HEAD.")
    ] = None,
    selector: Selector = "",
    profile: ProfileOption = Profile.QUICK,
    threads: ThreadCounts = "",
    isa: Isa = None,
    one_per_cpu: OnePerCpu = False,
    timeout: CaseTimeout = "3m",
    offline_wait: OfflineWait = "10m",
    db: Db = None,
    style: Style = Format.TABLE,
) -> None:
    """Queue a run at set times. The fleet's coordinator does that, so it needs `serve`."""
    from benchfleet.agent.errors import BadInput
    from benchfleet.orchestrator.fleet import client, planning, schedules
    from benchfleet.orchestrator.projects import following
    from benchfleet.orchestrator.store.database import Database
    from benchfleet.orchestrator.views.fleet import schedule_sheet

    request = make_request(
        patterns, selector, profile, threads, isa, one_per_cpu, timeout, offline_wait
    )
    if branch and not repository:
        raise BadInput("--branch needs --repository")
    if repository:
        url = str(Path(repository).absolute()) if Path(repository).is_dir() else repository
        request = replace(request, repository=url, branch=branch)
        following.check(request)
    planning.check(request)
    with Database(db) as database, database.writing() as transaction:
        schedule = schedules.add(transaction, name, cron, timezone, request)
        try:
            client.check_on_fleet(transaction, request)
        except BadInput as error:  # Its nodes may join before it fires.
            say(f"Added, but as things stand it would measure nothing: {error}")
    show(schedule_sheet([schedule]), style)


@app.command()
def pause(name: Name, db: Db = None) -> None:
    """Stop a schedule from firing, until it is resumed."""
    _set_paused(name, db, paused=True)


@app.command()
def resume(name: Name, db: Db = None) -> None:
    """Let a paused schedule fire again, from its next slot."""
    _set_paused(name, db, paused=False)


def _set_paused(name: str, db: str | None, *, paused: bool) -> None:
    from benchfleet.orchestrator.fleet import schedules
    from benchfleet.orchestrator.store.database import Database

    with Database(db) as database, database.writing() as transaction:
        schedules.set_paused(transaction, name, paused=paused)
    say(f"{'Paused' if paused else 'Resumed'}: {name}")


@app.command()
def remove(name: Name, db: Db = None) -> None:
    """Remove a schedule. Its runs stay."""
    from benchfleet.orchestrator.store import schedules
    from benchfleet.orchestrator.store.database import Database

    with Database(db) as database, database.writing() as transaction:
        schedules.remove(transaction, schedules.get(transaction, name).name)
    say(f"Removed: {name}")
