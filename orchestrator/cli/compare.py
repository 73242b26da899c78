"""`compare`."""

from enum import StrEnum
from typing import Annotated

import typer

from benchfleet.agent.errors import NothingToCompare
from benchfleet.agent.spans import share
from benchfleet.orchestrator.cli.options import Db, Patterns, Style, show
from benchfleet.orchestrator.reports.sheet import Format

Threshold = Annotated[str, typer.Option(metavar="PERCENT", help="Smaller changes do not count.")]


class What(StrEnum):
    NODES = "nodes"
    REVISIONS = "revisions"
    RUNS = "runs"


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
            transaction, what, (first, second), patterns or (), share(threshold)
        )
    show(comparison_sheet(found), style)
    if overall(found) in (Verdict.INCONCLUSIVE, Verdict.UNMEASURED):
        raise typer.Exit(NothingToCompare.exit_status)
