"""`compare` and `gate`."""

import re
from enum import StrEnum
from typing import Annotated

import typer

from benchfleet.agent.errors import BadInput, BenchfleetError, NothingToCompare
from benchfleet.orchestrator.cli.options import Db, Patterns, Style, show
from benchfleet.orchestrator.reports.sheet import Format

REGRESSED = 1  # The exit status.

Threshold = Annotated[str, typer.Option(metavar="PERCENT", help="Smaller changes do not count.")]


class What(StrEnum):
    NODES = "nodes"
    REVISIONS = "revisions"
    RUNS = "runs"


def _share(text: str) -> float:
    if not (match := re.fullmatch(r"([0-9]{1,4}(?:\.[0-9]+)?) ?%", text.strip())):
        raise BadInput(f'--threshold "{text}" is not a percentage like 2%')
    return float(match[1]) / 100


def compare(
    what: What,
    first: Annotated[str, typer.Argument(metavar="A")],
    second: Annotated[str, typer.Argument(metavar="B")],
    patterns: Patterns = None,
    threshold: Threshold = "2%",
    db: Db = None,
    style: Style = Format.TABLE,
) -> None:
    """Compare stored results: each change is B ÷ A − 1."""
    from benchfleet.orchestrator.analysis.intervals import Verdict
    from benchfleet.orchestrator.history import comparison
    from benchfleet.orchestrator.store.database import Database
    from benchfleet.orchestrator.views.comparison import comparison_sheet, overall

    with Database(db) as database, database.reading() as transaction:
        found = comparison.compare(
            transaction, what, (first, second), patterns or (), _share(threshold)
        )
    show(comparison_sheet(found), style)
    if overall(found) in (Verdict.INCONCLUSIVE, Verdict.UNMEASURED):
        raise typer.Exit(NothingToCompare.exit_status)


def gate(
    run: Annotated[int, typer.Option(metavar="ID", help="A stored or imported run.")],
    patterns: Patterns = None,
    threshold: Threshold = "2%",
    strict: Annotated[bool, typer.Option("--strict", help="Any inconclusive case fails.")] = False,
    db: Db = None,
    style: Style = Format.TABLE,
) -> None:
    """Judge a run against the history of its series. Exits 1 for a regression."""
    from benchfleet.orchestrator.analysis.intervals import Verdict
    from benchfleet.orchestrator.history.run_gate import judge_run
    from benchfleet.orchestrator.store.database import Database
    from benchfleet.orchestrator.views.comparison import comparison_sheet, overall

    with Database(db) as database, database.reading() as transaction:
        found = judge_run(transaction, run, patterns or (), _share(threshold))
    show(comparison_sheet(found), style)
    verdict = overall(found)
    if verdict == Verdict.BROKEN:
        raise BenchfleetError(f"a case of run {run} is broken")
    if verdict == Verdict.REGRESSED:
        raise typer.Exit(REGRESSED)
    doubts = strict and any(case.verdict == Verdict.INCONCLUSIVE for case in found.cases)
    if verdict in (Verdict.INCONCLUSIVE, Verdict.UNMEASURED) or doubts:
        raise NothingToCompare(f"run {run} cannot be judged from its history, so it does not pass")
