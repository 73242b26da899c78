"""`run`."""

import os
import shlex
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from benchfleet.agent.errors import BadInput, BenchfleetError, NothingToCompare
from benchfleet.orchestrator.cli.alerts import mention_alerts
from benchfleet.orchestrator.cli.options import (
    DB_WAS_GIVEN,
    BuiltIn,
    CaseTimeout,
    Db,
    Isa,
    Local,
    NodeName,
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
    revision: Annotated[
        str | None,
        typer.Option(
            metavar="REV", help="A project's commit, or each of A..B. Default: the working tree."
        ),
    ] = None,
    branch: Annotated[
        str | None, typer.Option(metavar="NAME", help="That it is on, for a detached checkout.")
    ] = None,
    built_in: BuiltIn = False,
    local: Local = False,
    node: NodeName = None,
    wait: Wait = True,
    timeout: CaseTimeout = "3m",
    offline_wait: OfflineWait = "10m",
    db: Db = None,
    style: Style = Format.TABLE,
) -> None:
    """Measure on every matching node, or with no fleet on this machine, and store the results.

    In a folder with a benchfleet.toml, it measures that project.
    """
    from benchfleet.orchestrator.projects.checkout import Checkout, means_project
    from benchfleet.orchestrator.store.database import Database

    request = make_request(
        patterns, selector, profile, threads, isa, one_per_cpu, timeout, offline_wait
    )
    if built_in and (revision or branch):
        raise BadInput("--revision and --branch are for a project, not for --built-in")
    if built_in or not (revision or branch or means_project(Path.cwd(), request.patterns)):
        start(lambda _: [request], db, style, local=local, wait=wait, node=node)
        return
    checkout = Checkout(Path.cwd())
    commits: Sequence[str | None] = checkout.commits(revision) if revision else [None]

    def requests(database: Database) -> Iterator[Request]:
        return (checkout.measuring(database, request, commit, branch) for commit in commits)

    start(requests, db, style, local=local, wait=wait, node=node)


def start(
    requests: Callable[["Database"], Iterable[Request]],
    db: str | None,
    style: Format,
    *,
    local: bool,
    wait: bool,
    node: str | None = None,
) -> None:
    from benchfleet.orchestrator.fleet import client
    from benchfleet.orchestrator.store.database import Database

    if local and not wait:
        raise BadInput("--no-wait needs a fleet: a local run ends with this command")
    if node and not wait:
        raise BadInput(f"--node names this machine: on a fleet, choose with --on node={node}")
    with Database(db) as database:
        if wait:
            ended = [attend(database, it, local=local, node=node) for it in requests(database)]
            report(database, ended, style, db)
            return
        queued = [
            {"id": client.submit(database, it), "state": State.QUEUED} for it in requests(database)
        ]
    show(Sheet(queued, [field("id", "run"), field("state")]), style)
    say("Follow it with: " + _command(db, f"runs follow {queued[-1]['id']}"))


def attend(database: "Database", request: Request, *, local: bool, node: str | None) -> RunRecord:
    """Carry out a run, showing its progress."""
    from benchfleet.orchestrator.cli.progress import RunProgress
    from benchfleet.orchestrator.fleet import client

    try:
        with RunProgress() as progress:
            return client.carry_out(database, request, progress, local=local, node=node)
    except KeyboardInterrupt:
        if progress.run:
            shown = "gate" if request.gate else "results"
            say(
                f"Cancelled. Finished rounds are kept (see: benchfleet {shown} --run "
                f"{progress.run})"
            )
        raise typer.Exit(INTERRUPTED) from None


def report(database: "Database", ended: Sequence[RunRecord], style: Format, db: str | None) -> None:
    """Print the results of ended runs, and fail if anything in them broke."""
    from benchfleet.orchestrator.store import jobs, results
    from benchfleet.orchestrator.views import results as view

    last = ended[-1]
    with database.reading() as transaction:
        found = [one for run in ended for one in results.find(transaction, run=run.id)]
        rows = view.result_rows(transaction, found)
        unmatched = jobs.unmatched_patterns(transaction, last)
    show(view.result_sheet(rows), style)
    if style == Format.TABLE:
        for note in view.cache_notes(found):
            print(f"\n{note}")
        if not last.request.patterns and (headlines := view.headline_sheet(rows)).rows:
            print()
            show(headlines, style)
        if found:
            which = f"runs {ended[0].id} to {last.id}" if ended[1:] else f"run {last.id}"
            say(f"\nStored as {which}. Next: {_command(db, 'dashboard')}")
    if any(not one.in_history for one in found):
        say("A dirty tree's or a side branch's results feed no history.")
    mention_alerts(database)
    if failed := [f"run {it.id} {it.state}: {it.reason}" for it in ended if it.state != State.DONE]:
        raise BenchfleetError("\n".join(failed))
    if broken := [one for one in found if one.status.broken]:
        first = f"{broken[0].case} on {broken[0].node}: {broken[0].status}: {broken[0].reason}"
        raise BenchfleetError(f"{len(broken)} of {len(found)} cases broke; the first is {first}")
    if unmatched:
        raise BadInput(f"no case matches {' '.join(unmatched)} (see: benchfleet cases)")
    if not found:
        raise NothingToCompare(f"no suite of {last.project} has a case for these nodes")


def _command(db: str | None, arguments: str) -> str:
    """One for the user to type, spelt so that it works where they are."""
    program = "benchfleet" if shutil.which("benchfleet") else os.path.relpath(sys.argv[0])
    shown = shlex.quote(db) if db and db.startswith("sqlite") else "URL"
    return f"{program} {arguments}" + f" --db {shown}" * bool(db or DB_WAS_GIVEN in os.environ)
