"""`doctor`."""

from typing import Annotated

import typer

from benchfleet.agent.errors import BenchfleetError
from benchfleet.orchestrator.cli.options import Db, Style, show
from benchfleet.orchestrator.reports.sheet import Format, Sheet, field


def doctor(
    strict: Annotated[bool, typer.Option("--strict", help="Fail on a warning too.")] = False,
    db: Db = None,
    style: Style = Format.TABLE,
) -> None:
    """Check the database, the fleet and this machine. It exits 3 if something has failed."""
    from benchfleet.orchestrator.views.checkup import Level, examine

    findings = examine(db)
    texts = [field("found", wraps=True), field("advice", "what to do", wraps=True)]
    show(Sheet([vars(it) for it in findings], [field("check"), field("level"), *texts]), style)
    if any(it.level == Level.FAILED or (strict and it.level != Level.OK) for it in findings):
        raise typer.Exit(BenchfleetError.exit_status)
