"""`run`."""

import os
import shlex
import shutil
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from benchfleet.agent.errors import BenchfleetError
from benchfleet.orchestrator.cli.options import (
    Db,
    Patterns,
    Style,
    say,
    seconds,
    show,
    thread_counts,
)
from benchfleet.orchestrator.records import Profile, Request, RunRecord, State
from benchfleet.orchestrator.reports.sheet import Format

if TYPE_CHECKING:
    from benchfleet.orchestrator.store.database import Database

INTERRUPTED = 130

ProfileOption = Annotated[Profile, typer.Option(help="The cases to run when no pattern is given.")]
ThreadsOption = Annotated[str, typer.Option(metavar="1,4,all", help="Thread counts.")]
IsaOption = Annotated[
    str | None,
    typer.Option(
        metavar="LEVEL",
        help="scalar, sse4.2, avx2, avx512, neon, neon-dot or neon-i8mm. Default: a node's best.",
    ),
]


def run(
    patterns: Patterns = None,
    profile: ProfileOption = Profile.QUICK,
    threads: ThreadsOption = "",
    isa: IsaOption = None,
    timeout: Annotated[str, typer.Option(metavar="TIME", help="When a case has hung.")] = "3m",
    db: Db = None,
    style: Style = Format.TABLE,
) -> None:
    """Measure, and store the results."""
    from benchfleet.agent.node import NodeSettings
    from benchfleet.orchestrator.cli.progress import RunProgress
    from benchfleet.orchestrator.fleet import planning
    from benchfleet.orchestrator.fleet.embedded import run_here
    from benchfleet.orchestrator.store.database import Database

    request = Request(
        tuple(patterns or ()), profile, thread_counts(threads), isa, case_timeout=seconds(timeout)
    )
    planning.check(request)
    with Database(db) as database:
        try:
            with RunProgress() as progress:
                record = run_here(database, request, NodeSettings(), progress)
        except KeyboardInterrupt:
            if progress.run:
                command = _again(db, f"results --run {progress.run}")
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
            say(f"\nStored as run {record.id}. Next: {_again(db, 'dashboard')}")
    if record.state != State.DONE:
        raise BenchfleetError(f"run {record.id} {record.state}: {record.reason}")
    if broken := [one for one in found if one.status.broken]:
        first = f"{broken[0].case} on {broken[0].node}: {broken[0].status}: {broken[0].reason}"
        raise BenchfleetError(f"{len(broken)} of {len(found)} cases broke; the first is {first}")


def _again(db: str | None, arguments: str) -> str:
    """A command for the user to type, spelt so that it works where they are."""
    program = "benchfleet" if shutil.which("benchfleet") else os.path.relpath(sys.argv[0])
    shown = "" if not db else f" --db {shlex.quote(db) if db.startswith('sqlite') else 'URL'}"
    return f"{program} {arguments}{shown}"
