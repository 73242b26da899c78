"""The commands `serve` and `agent`, which run until they are stopped."""

import logging
import shlex
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from benchfleet.agent.cluster.access import Access
from benchfleet.agent.cluster.addresses import DEFAULT_PORT, LOOPBACK
from benchfleet.agent.folders import data_folder
from benchfleet.orchestrator.cli.options import Db, option, switch
from benchfleet.orchestrator.cli.output import say
from benchfleet.orchestrator.services import Lab

Tls = Annotated[Path | None, option("FOLDER", "Use TLS, with its ca.crt, node.crt and node.key.")]
AllowProjects = Annotated[bool, switch("--allow-projects", "Build and run any queued project.")]


def serve(
    lab: Db,
    host: Annotated[str, option(None, "The address by which nodes reach this machine.")] = LOOPBACK,
    port: Annotated[int, option(None, "The head's port.", min=1, max=65535)] = DEFAULT_PORT,
    token_file: Annotated[
        Path | None, option(None, "Written if there is none. Default: in your data folder.")
    ] = None,
    ray_address: Annotated[str | None, option("HOST:PORT", "Attach to this Ray cluster.")] = None,
    tls: Tls = None,
) -> None:
    """Start a fleet: the Ray head, and the coordinator that carries out runs and schedules."""
    access = Access((token_file or data_folder() / "token").absolute(), tls)

    def announce(address: str) -> None:
        if address.startswith(LOOPBACK):
            say("Listening on loopback, so only this machine can join; --host lets others.")
        say(f"Serving {lab.maintenance.open()}. On each node, with a copy of the token file, run:")
        join = ["benchfleet", "agent", "--join", address, "--token-file", str(access.token_file)]
        print(shlex.join([*join, *(["--tls", str(tls)] if tls else [])]), flush=True)

    logging.getLogger("benchfleet").setLevel(logging.INFO)
    with suppress(KeyboardInterrupt):
        lab.serving.serve(access, (host, port), ray_address, announce)


def agent(
    join: Annotated[str, option("HOST:PORT", "The head, as `serve` printed it.")],
    token_file: Annotated[Path, option(None, "A copy of the head's token file.")],
    name: Annotated[str | None, option(None, "This node's name. Default: the host's.")] = None,
    label: Annotated[list[str] | None, option("KEY=VALUE", "For selectors.")] = None,
    python: Annotated[
        str, option(None, "The workers' interpreter.", show_default=False)
    ] = sys.executable,
    allow_projects: AllowProjects = False,
    tls: Tls = None,
) -> None:
    """Join this machine to a fleet, and keep it there through outages."""
    logging.getLogger("benchfleet").setLevel(logging.INFO)
    with suppress(KeyboardInterrupt):
        Lab().serving.join(join, Access(token_file, tls), name, label or (), python, allow_projects)
