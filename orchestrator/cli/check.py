"""The command `check`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.cli.options import Db, Local, Style, option
from benchfleet.orchestrator.cli.output import command_line, say, show
from benchfleet.orchestrator.cli.progress import RunProgress
from benchfleet.orchestrator.model.checks import CheckReport, CheckVerdict
from benchfleet.orchestrator.model.options import CheckOptions, Place
from benchfleet.orchestrator.reports.checks import (
    finding_table,
    folded,
    node_table,
    verdict_line,
    worst_first,
)
from benchfleet.orchestrator.reports.table import Format
from benchfleet.orchestrator.services import Lab
from benchfleet.orchestrator.services.head_start import head_start

FAULTY = 1  # The exit status.
Specification = Annotated[
    Path | None, option("FILE", "Judge by a good machine's `check --format json`.", "--spec")
]


def check(
    asked: CheckOptions,
    lab: Db,
    specification: Specification = None,
    local: Local = False,
    node: Annotated[str | None, option("NAME", "This machine's name. Default: the host's.")] = None,
    run: Annotated[int | None, option("ID", "Instead, show a stored check.")] = None,
    style: Style = Format.TABLE,
) -> None:
    """Test each part of each node, and name any that is faulty. Exits 1 for that."""
    if run is None:
        with head_start(lab), RunProgress() as progress:
            found = lab.measuring.check(asked, specification, Place(local, node), progress)
    elif asked == CheckOptions() and not (specification or local or node):
        found = lab.checks.of_run(run)
    else:
        raise BadInput("--run shows what was found, and takes no other option")
    report(lab, found, style)


def report(lab: Lab, found: CheckReport, style: Format) -> None:
    """Print a check, and exit with its status unless it has passed."""
    line = verdict_line(found.nodes)
    if style in (Format.JSON, Format.CSV):
        show(finding_table(found.findings), style)
        say(line)
    elif len(found.nodes) > 1:
        show(node_table(worst_first(found.nodes)), style)
        faulty = [finding for finding in found.findings if finding.verdict == CheckVerdict.FAULTY]
        print()
        show(replace(finding_table(folded(faulty), with_nodes=True), notes=[line]), style)
    elif found.nodes:
        show(replace(finding_table(folded(found.findings)), notes=[line]), style)
    if found.nodes:
        say(f"Stored as run {found.run} (see: {command_line(lab, f'results --run {found.run}')})")
    if found.is_faulty:
        if found.error:
            say(str(found.error))
        raise typer.Exit(FAULTY)
    if found.error:
        raise found.error
