"""`probe`."""

from pathlib import Path
from typing import Annotated

import typer

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.cli.options import Style, show
from benchfleet.orchestrator.reports.sheet import Format

_MAX_BYTES = 32 << 20  # /proc/cpuinfo has about 3 KiB for each CPU.


def probe(
    source: Annotated[
        Path | None,
        typer.Option("--from", metavar="FILE", help="A saved /proc/cpuinfo or `sysctl -a`."),
    ] = None,
    style: Style = Format.TABLE,
) -> None:
    """Describe this machine's cpu, GPUs and environment."""
    from benchfleet.agent.machine.description import parse_description
    from benchfleet.agent.measure.bench import describe
    from benchfleet.agent.node import NodeSettings
    from benchfleet.orchestrator.views.machine import machine_sheet

    if source is None:
        machine = describe(NodeSettings(), fresh_gpus=True)
        show(machine_sheet(machine.cpu, machine), style)
        return
    try:
        with source.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(_MAX_BYTES + 1)
        if len(text) > _MAX_BYTES:
            raise BadInput(f"it is over the limit of {_MAX_BYTES >> 20} MiB")
        cpu = parse_description(text)
    except (OSError, BadInput) as error:
        raise BadInput(f"{source}: {getattr(error, 'strerror', error)}") from None
    show(machine_sheet(cpu), style)
