"""The command `report`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.cli.options import Db, Selector, Style, option
from benchfleet.orchestrator.cli.output import opened, say, show, writable
from benchfleet.orchestrator.model.capabilities import POWER, PRICE, ReportOptions, amount
from benchfleet.orchestrator.reports.capabilities import figure_table, side_by_side
from benchfleet.orchestrator.reports.html import document
from benchfleet.orchestrator.reports.table import Format

_REPLACES = "It replaces the node's label {}, and may be repeated."
_EXAMPLES = {PRICE: "4200", POWER: "350"}


def report(
    lab: Db,
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NODE]...", help="Default: every node.")
    ] = None,
    selector: Selector = "",
    model_size: Annotated[
        float, option("BILLIONS", "The weights of the language model, in billions.")
    ] = 8,
    price: Annotated[list[str] | None, option("NODE=DOLLARS", _REPLACES.format(PRICE))] = None,
    power: Annotated[list[str] | None, option("NODE=WATTS", _REPLACES.format(POWER))] = None,
    html: Annotated[Path | None, option("FILE", "Write the page to a file too.")] = None,
    style: Style = Format.TABLE,
) -> None:
    """Show machines side by side: bandwidth, peaks, and bounds on a language model's speed."""
    writable(html=html)
    labels = {PRICE: _by_node(PRICE, price or ()), POWER: _by_node(POWER, power or ())}
    asked = ReportOptions(tuple(names or ()), selector, model_size * 1e9, labels)
    found = lab.machines.report(asked)
    page = side_by_side(found, asked.model_weights)
    if style in (Format.JSON, Format.CSV):
        show(figure_table(found), style)
        for note in found.notes:
            say(note)
    else:
        show(page, style)
    if html:
        subject = "these machines" if found.nodes[1:] else found.nodes[0].name
        with opened(html) as file:
            file.write(document(f"What {subject} can do", [page]))


def _by_node(label: str, given: Sequence[str]) -> dict[str, str]:
    pairs = [text.rpartition("=")[::2] for text in given]
    for text, (node, value) in zip(given, pairs, strict=True):
        if not (node and amount(label, value)):
            example = f"--{label} NODE={_EXAMPLES[label]}"
            raise BadInput(
                f'--{label} "{text}" is not a node and a number above 0, as in {example}'
            )
    return dict(pairs)
