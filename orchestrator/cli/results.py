"""`cases` and `results`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from benchfleet.agent.errors import BenchfleetError
from benchfleet.orchestrator.cli.options import BuiltIn, Db, Patterns, Selector, Style, say, show
from benchfleet.orchestrator.reports.sheet import Format, Sheet, field


def cases(
    patterns: Patterns = None,
    revision: Annotated[
        str | None,
        typer.Option(metavar="REV", help="A project's commit. Default: the working tree."),
    ] = None,
    built_in: BuiltIn = False,
    style: Style = Format.TABLE,
) -> None:
    """List the built-in cases; or, in a folder with a benchfleet.toml, build and list its own."""
    from benchfleet.orchestrator.fleet.planning import cases_of
    from benchfleet.orchestrator.projects.checkout import means_project
    from benchfleet.orchestrator.records import Profile, Request

    if not built_in and (revision or means_project(Path.cwd(), patterns or ())):
        _project_cases(tuple(patterns or ()), revision, style)
        return
    cores = {"performance": max(5, os.cpu_count() or 1)}  # Enough to list 2, 3 and 4 threads.
    chosen = cases_of(Request(tuple(patterns or ()), Profile.FULL), cores, numa_nodes=1, gpus=1)
    rows = [{"case": str(case), "suite": case.suite, "params": case.params} for case in chosen]
    show(Sheet(rows, [field("case")]), style)


def _project_cases(patterns: tuple[str, ...], revision: str | None, style: Format) -> None:
    from benchfleet.agent.measure.messages import Status
    from benchfleet.orchestrator.projects.listing import list_cases

    found = list_cases(Path.cwd(), patterns, revision)
    working = [it for it in found if it.status == Status.OK]
    rows = [{"case": it.name, "suite": it.suite, "params": {}} for it in working]
    show(Sheet(rows, [field("case")]), style)
    for case in found:
        if case.status == Status.SKIPPED:
            say(f"Not timed: {case.name}: {case.reason}")
    if broken := [f"{it.name}: {it.reason}\n{it.output}" for it in found if it.status.broken]:
        raise BenchfleetError(f"cannot list {''.join(broken)}".rstrip())


def results(
    patterns: Patterns = None,
    selector: Selector = "",
    run: Annotated[int | None, typer.Option(metavar="ID", help="The results of one run.")] = None,
    every: Annotated[bool, typer.Option("--all", help="Every result, not the latest.")] = False,
    db: Db = None,
    style: Style = Format.TABLE,
) -> None:
    """Show each series' latest result."""
    from dataclasses import replace

    from benchfleet.orchestrator.store.database import Database
    from benchfleet.orchestrator.views.results import (
        cache_notes,
        look_up,
        result_rows,
        result_sheet,
    )

    with Database(db) as database, database.reading() as transaction:
        found = look_up(transaction, patterns or (), selector, run, every=every)
        sheet = result_sheet(result_rows(transaction, found))
    show(replace(sheet, notes=cache_notes(found)), style)
    if db and database.is_new:
        say(f"There was no database at {database}, so this one is new and empty.")
    if not found:
        narrowed = patterns or selector or run
        say("No results match." if narrowed else "No results yet. Measure with: benchfleet run")
