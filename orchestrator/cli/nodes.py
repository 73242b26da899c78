"""The commands `nodes`, `probe` and `doctor`."""

from pathlib import Path
from typing import Annotated

import typer

from benchfleet.agent.errors import BadInput, BenchfleetError
from benchfleet.orchestrator.cli import commands
from benchfleet.orchestrator.cli.enrolling import add, remove, upgrade
from benchfleet.orchestrator.cli.options import Db, Style, Target, option, switch
from benchfleet.orchestrator.cli.output import say, show
from benchfleet.orchestrator.model.nodes import Level, NodeMode
from benchfleet.orchestrator.model.options import NodeQuery
from benchfleet.orchestrator.reports.nodes import check_table, machine_table, node_table
from benchfleet.orchestrator.reports.table import Format
from benchfleet.orchestrator.services import Lab

Names = Annotated[list[str], typer.Argument(metavar="NAME...")]
Saved = Annotated[Path | None, option("FILE", "A saved /proc/cpuinfo or `sysctl -a`.", "--from")]
Strict = Annotated[bool, switch("--strict", "Fail on a warning too.")]


def probe(source: Saved = None, target: Target = None, style: Style = Format.TABLE) -> None:
    """Describe this machine's cpu, GPUs and environment."""
    if source and target:
        raise BadInput("give --from or --target, not both")
    if source:
        show(machine_table(Lab().machines.saved_cpu(source)), style)
    else:
        machine = Lab().machines.this_machine(target)
        show(machine_table(machine.cpu, machine), style)


def doctor(lab: Db, strict: Strict = False, style: Style = Format.TABLE) -> None:
    """Check the database, the fleet and this machine. It exits 3 if something has failed."""
    # A machine that only talks to a server measures nothing, so its own state is no matter.
    checks = lab.doctor.of_the_lab() if lab.is_remote else lab.doctor.examine()
    show(check_table(checks), style)
    if any(check.level == Level.FAILED or (strict and check.level != Level.OK) for check in checks):
        raise typer.Exit(BenchfleetError.exit_status)


def list_(lab: Db, asked: NodeQuery, style: Style = Format.TABLE) -> None:
    """List nodes, with their state, cpu, labels, noise and current job."""
    nothing = "No nodes yet. `benchfleet run` measures this one, and `nodes add` adds others."
    show(node_table(lab.nodes.listing(asked.selector)), style, nothing)
    if lab.runs.lab_status().coordinator_is_down:
        say("The coordinator is down, so no node is online. Start it with: benchfleet serve")


def drain(names: Names, lab: Db) -> None:
    """Let nodes finish the jobs that they have started, and give them no more."""
    _set_mode(lab, names, NodeMode.DRAINED)


def resume(names: Names, lab: Db) -> None:
    """Put drained or retired nodes back to work."""
    _set_mode(lab, names, NodeMode.ACTIVE)


def retire(names: Names, lab: Db) -> None:
    """End nodes' jobs, and leave them out of every run. Their results stay."""
    _set_mode(lab, names, NodeMode.RETIRED)


def _set_mode(lab: Lab, names: list[str], mode: NodeMode) -> None:
    lab.nodes.set_mode(names, mode)
    say(f"Now {mode}: {', '.join(names)}")


app = commands.family(
    "List and look after nodes.", list_, add, upgrade, remove, drain, resume, retire
)
