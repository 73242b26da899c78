"""The commands `nodes add`, `nodes upgrade` and `nodes remove`."""

import threading
from typing import Annotated, Literal

import typer

from benchfleet.agent.errors import BenchfleetError
from benchfleet.orchestrator.cli.options import AllowProjects, Labels, MaintainedDb, Style, option
from benchfleet.orchestrator.cli.output import say, show
from benchfleet.orchestrator.model.enrolments import Changes, Enrolment
from benchfleet.orchestrator.reports.nodes import node_table
from benchfleet.orchestrator.reports.table import Format
from benchfleet.orchestrator.services import Lab

_ADDRESSES = "ssh://[USER@]HOST[:PORT], or slurm:PARTITION."
_NODES = "A name, or an address as it was added."
_saying = threading.Lock()


def add(
    addresses: Annotated[list[str], typer.Argument(metavar="ADDRESS...", help=_ADDRESSES)],
    lab: MaintainedDb,
    name: Annotated[str | None, option(None, "For a single host. Default: its own name.")] = None,
    label: Labels = None,
    allow_projects: AllowProjects = False,
    extra: Annotated[Literal["gpu", "cuda"] | None, option(None, "For a host with a GPU.")] = None,
    python: Annotated[str | None, option("PATH", "The hosts' Python, if not on PATH.")] = None,
    tls: Annotated[str | None, option("FOLDER", "On the nodes, if `serve` has --tls.")] = None,
    account: Annotated[str | None, option(None, "For Slurm's jobs.")] = None,
    qos: Annotated[str | None, option(None, "For Slurm's jobs.")] = None,
    constraint: Annotated[str | None, option(None, "The features that Slurm's nodes need.")] = None,
    sbatch: Annotated[list[str] | None, option("OPTION", "Any other, such as --time=60.")] = None,
    program: Annotated[
        str | None, option("PATH", "benchfleet on Slurm's nodes. Default: the server's.")
    ] = None,
    style: Style = Format.TABLE,
) -> None:
    """Install and start an agent on each host, or add a Slurm partition. Run it on the server."""
    from benchfleet.orchestrator.services.nodes import read_labels

    of_slurm = {"account": account, "qos": qos, "constraint": constraint}
    options = [*(f"--{key}={value}" for key, value in of_slurm.items() if value), *(sbatch or ())]
    labels = read_labels(label or ())
    how = Enrolment("", labels, allow_projects, tls, python, extra, program, options)
    _show(lab, lab.enrolments.add(addresses, how, name, _progress), style)


def upgrade(
    lab: MaintainedDb,
    nodes: Annotated[list[str] | None, typer.Argument(metavar="[NODE]...", help=_NODES)] = None,
    style: Style = Format.TABLE,
) -> None:
    """Give added nodes the server's version and token, each between two of its rounds."""
    changes = lab.enrolments.upgrade(nodes or (), _progress)
    if not (changes.done or changes.failures):
        say("No node was upgraded. This is for those from `benchfleet nodes add ssh://HOST`.")
    _show(lab, changes, style)


def remove(
    nodes: Annotated[list[str], typer.Argument(metavar="NODE...", help=_NODES)],
    lab: MaintainedDb,
    style: Style = Format.TABLE,
) -> None:
    """Uninstall added nodes' agents, and retire the nodes. Their results stay."""
    _show(lab, lab.enrolments.remove(nodes, _progress), style)


def _progress(text: str) -> None:
    with _saying:
        say(text)


def _show(lab: Lab, changes: Changes, style: Format) -> None:
    show(node_table([node for node in lab.nodes.listing() if node.name in changes.done]), style)
    if changes.failures:
        raise BenchfleetError("\n".join(changes.failures))
