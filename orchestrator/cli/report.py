"""The command `report`."""

from pathlib import Path
from typing import Annotated

from benchfleet.orchestrator.cli.options import Db, Style, option
from benchfleet.orchestrator.cli.output import opened, say, show, writable
from benchfleet.orchestrator.model.capabilities import ReportOptions
from benchfleet.orchestrator.reports.capabilities import figure_table, side_by_side
from benchfleet.orchestrator.reports.html import document
from benchfleet.orchestrator.reports.table import Format


def report(
    asked: ReportOptions,
    lab: Db,
    html: Annotated[Path | None, option("FILE", "Write the page to a file too.")] = None,
    style: Style = Format.TABLE,
) -> None:
    """Show machines side by side: bandwidth, peaks, and bounds on a language model's speed."""
    writable(html=html)
    found = lab.machines.report(asked)
    tables = side_by_side(found, asked.model_weights)
    if style in (Format.JSON, Format.CSV):
        show(figure_table(found), style)
        for note in found.notes:
            say(note)
    else:
        for number, table in enumerate(tables):
            print(end="\n" * bool(number))
            show(table, style)
    if html:
        subject = "these machines" if found.nodes[1:] else found.nodes[0].name
        with opened(html) as file:
            file.write(document(f"What {subject} can do", tables))
