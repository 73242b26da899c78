"""`serve` and `agent`, which run until they are stopped."""

import logging
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from benchfleet.agent.cluster.access import Access
from benchfleet.agent.cluster.addresses import DEFAULT_PORT, LOOPBACK
from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.cli.options import Db, say

Tls = Annotated[
    Path | None,
    typer.Option(metavar="FOLDER", help="Use TLS, with its ca.crt, node.crt and node.key."),
]

_NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?")


def serve(
    host: Annotated[
        str, typer.Option(help="The address by which nodes reach this machine.")
    ] = LOOPBACK,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The head's port.")] = DEFAULT_PORT,
    token_file: Annotated[
        Path | None, typer.Option(help="Written if there is none. Default: in your data folder.")
    ] = None,
    ray_address: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Attach to this Ray cluster.")
    ] = None,
    tls: Tls = None,
    db: Db = None,
) -> None:
    """Start a fleet: the Ray head, and the coordinator that carries out runs and schedules."""
    import shlex

    from benchfleet.agent.folders import data_folder
    from benchfleet.orchestrator.fleet import server
    from benchfleet.orchestrator.store.waiting import open_when_up

    access = Access((token_file or data_folder() / "token").absolute(), tls)

    def announce(address: str) -> None:
        if address.startswith(LOOPBACK):
            say("Listening on loopback, so only this machine can join; --host lets others.")
        say(f"Serving {database}. On each node, with a copy of the token file, run:")
        join = ["benchfleet", "agent", "--join", address, "--token-file", str(access.token_file)]
        print(shlex.join([*join, *(["--tls", str(tls)] if tls else [])]), flush=True)

    logging.getLogger("benchfleet").setLevel(logging.INFO)
    with suppress(KeyboardInterrupt), open_when_up(db) as database:
        server.serve(database, access, (host, port), ray_address, announce)


def agent(
    join: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="The head, as `serve` printed it.")
    ],
    token_file: Annotated[Path, typer.Option(help="A copy of the head's token file.")],
    name: Annotated[str | None, typer.Option(help="This node's name. Default: the host's.")] = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="For selectors.")
    ] = None,
    python: Annotated[
        str, typer.Option(help="The workers' interpreter.", show_default=False)
    ] = sys.executable,
    allow_projects: Annotated[
        bool,
        typer.Option("--allow-projects", help="Build and run any project that is queued for it."),
    ] = False,
    tls: Tls = None,
) -> None:
    """Join this machine to a fleet, and keep it there through outages."""
    import shutil

    from benchfleet.agent.cluster.supervisor import supervise
    from benchfleet.agent.machine.probe import host_name
    from benchfleet.agent.node import NodeSettings

    name = name or host_name()
    if not _NAME.fullmatch(name):
        raise BadInput(
            f'"{name}" cannot name a node: use up to 63 letters and digits, with . _ - inside'
        )
    if not (interpreter := shutil.which(python)):
        raise BadInput(f"--python: {python} is not a program")
    node = NodeSettings(
        name,
        dict(map(_label, label or ())),
        python=str(Path(interpreter).absolute()),
        allow_projects=allow_projects,
    )
    logging.getLogger("benchfleet").setLevel(logging.INFO)
    with suppress(KeyboardInterrupt):
        supervise(join, Access(token_file, tls), node)


def _label(text: str) -> tuple[str, str]:
    from benchfleet.orchestrator.fleet.selector import BUILT_IN_KEYS

    key, _, value = (part.strip() for part in text.partition("="))
    if not (_NAME.fullmatch(key) and value and "," not in value):
        raise BadInput(f'--label "{text}" is not KEY=VALUE, with no comma')
    if key.lower() in BUILT_IN_KEYS:
        raise BadInput(f'--label "{text}": selectors already know every node\'s {key}')
    return key, value
