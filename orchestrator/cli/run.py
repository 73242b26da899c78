"""`run`."""

import os
import shlex
import shutil
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from benchfleet.agent.errors import BadInput, BenchfleetError
from benchfleet.orchestrator.cli.alerts import mention_alerts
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
    make_request,
    say,
    show,
)
from benchfleet.orchestrator.records import Profile, Request, RunRecord, State
from benchfleet.orchestrator.reports.sheet import Format, Sheet, field

if TYPE_CHECKING:
    from benchfleet.orchestrator.store.database import Database

INTERRUPTED = 130

Wait = Annotated[bool, typer.Option(help="Follow the run, or only queue it on the fleet.")]


def run(
    patterns: Patterns = None,
    selector: Selector = "",
    profile: ProfileOption = Profile.QUICK,
    threads: ThreadCounts = "",
    isa: Isa = None,
    one_per_cpu: OnePerCpu = False,
    local: Annotated[
        bool, typer.Option("--local", help="Measure here, even with a fleet.")
    ] = False,
    wait: Wait = True,
    timeout: CaseTimeout = "3m",
    offline_wait: OfflineWait = "10m",
    db: Db = None,
    style: Style = Format.TABLE,
) -> None:
    """Measure on every matching node, or with no fleet on this machine, and store the results."""
    request = make_request(
        patterns, selector, profile, threads, isa, one_per_cpu, timeout, offline_wait
    )
    start(request, db, style, local=local, wait=wait)


def start(request: Request, db: str | None, style: Format, *, local: bool, wait: bool) -> None:
    from benchfleet.orchestrator.cli.progress import RunProgress
    from benchfleet.orchestrator.fleet import client
    from benchfleet.orchestrator.store.database import Database

    if local and not wait:
        raise BadInput("--no-wait needs a fleet: a local run ends with this command")
    with Database(db) as database:
        if not wait:
            queued = {"id": client.submit(database, request), "state": State.QUEUED}
            show(Sheet([queued], [field("id", "run"), field("state")]), style)
            say("Follow it with: " + _command(db, f"runs follow {queued['id']}"))
            return
        try:
            with RunProgress() as progress:
                record = client.carry_out(database, request, progress, local=local)
        except KeyboardInterrupt:
            if progress.run:
                command = _command(db, f"results --run {progress.run}")
                say(f"Cancelled. Finished rounds are kept: {command}")
            raise typer.Exit(INTERRUPTED) from None
        report(database, record, style, db)


def report(database: "Database", record: RunRecord, style: Format, db: str | None) -> None:
    """Print an ended run's results, and fail if anything in it broke."""
    from benchfleet.orchestrator.store import results
    from benchfleet.orchestrator.views import results as view

    with database.reading() as transaction:
        found = results.find(transaction, run=record.id)
        rows = view.result_rows(transaction, found)
    show(view.result_sheet(rows), style)
    if style == Format.TABLE:
        for note in view.cache_notes(found):
            print(f"\n{note}")
        if not record.request.patterns and (headlines := view.headline_sheet(rows)).rows:
            print()
            show(headlines, style)
        if found:
            say(f"\nStored as run {record.id}. Next: {_command(db, 'dashboard')}")
    mention_alerts(database)
    if record.state != State.DONE:
        raise BenchfleetError(f"run {record.id} {record.state}: {record.reason}")
    if broken := [one for one in found if one.status.broken]:
        first = f"{broken[0].case} on {broken[0].node}: {broken[0].status}: {broken[0].reason}"
        raise BenchfleetError(f"{len(broken)} of {len(found)} cases broke; the first is {first}")


def _command(db: str | None, arguments: str) -> str:
    """One for the user to type, spelt so that it works where they are."""
    program = "benchfleet" if shutil.which("benchfleet") else os.path.relpath(sys.argv[0])
    shown = "" if not db else f" --db {shlex.quote(db) if db.startswith('sqlite') else 'URL'}"
    return f"{program} {arguments}{shown}"
