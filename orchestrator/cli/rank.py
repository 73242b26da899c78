"""The command `rank`."""

from pathlib import Path
from typing import Annotated

import typer

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.cli.gate import REGRESSED
from benchfleet.orchestrator.cli.options import BuiltIn, Db, Style, option, switch
from benchfleet.orchestrator.cli.output import say, show
from benchfleet.orchestrator.cli.progress import RunProgress
from benchfleet.orchestrator.model.options import Place, RankOptions, RankQuery
from benchfleet.orchestrator.model.rankings import Ranking
from benchfleet.orchestrator.reports.rankings import entry_table, verdict_lines, winner_table
from benchfleet.orchestrator.reports.table import Format
from benchfleet.orchestrator.services.head_start import head_start


def rank(
    asked: RankOptions,
    place: Place,
    lab: Db,
    revision: Annotated[str | None, option("REV", "Default: the working tree.")] = None,
    run: Annotated[int | None, option("ID", "Instead, show a stored ranking.")] = None,
    winners: Annotated[bool, switch("--winners", "Show only each CPU's winners.")] = False,
    built_in: BuiltIn = False,
    style: Style = Format.TABLE,
) -> None:
    """Measure competitors in turns, and say which is fastest on each CPU.

    They are the cases that differ where the pattern has {}; or else its levels or variants.
    """
    if run is None:
        folder = None if built_in else Path.cwd()
        with head_start(lab), RunProgress() as progress:
            found = lab.measuring.rank(asked, folder, revision, place, progress)
    elif asked == RankOptions(chosen=asked.chosen) and revision is None:
        found = lab.rankings.of_run(run, RankQuery(asked.chosen))
    else:
        raise BadInput("--run shows what was measured, and takes only --chosen and --winners")
    report(found, style, winners=winners)


def report(found: Ranking, style: Format, *, winners: bool = False) -> None:
    """Print a ranking, and exit with its status unless it has passed."""
    is_for_people = style in (Format.TABLE, Format.MARKDOWN)
    if found.entries or not is_for_people:
        show(winner_table(found) if winners else entry_table(found), style)
    if is_for_people and not winners and len({row.cpu for row in found.winners}) > 1:
        print()
        show(winner_table(found), style)
    for line in verdict_lines(found) if winners or not is_for_people else ():
        say(line)
    if found.entries:
        say(f"Stored as run {found.run}.")
    if found.error and not found.losses:
        raise found.error
    if found.losses:
        say(str(found.error or "The chosen entry is clearly slower than the best."))
        raise typer.Exit(REGRESSED)
