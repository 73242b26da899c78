"""The commands `serve` and `agent`, which run until they are stopped."""

import logging
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated

from benchfleet.agent.cluster.access import Access
from benchfleet.agent.cluster.addresses import DEFAULT_PORT, LOOPBACK
from benchfleet.agent.errors import BadInput
from benchfleet.agent.folders import data_folder
from benchfleet.agent.spans import seconds
from benchfleet.orchestrator.cli.commands import Group
from benchfleet.orchestrator.cli.options import AllowProjects, Labels, ServedDb, Target, option
from benchfleet.orchestrator.cli.output import say
from benchfleet.orchestrator.services import Lab

Tls = Annotated[Path | None, option("FOLDER", "Your own ca.crt, node.crt and node.key.")]

DEFAULT_HTTP_PORT = 6391


def _http_api(
    http_host: Annotated[str, option(None, "The HTTP API's address.")] = LOOPBACK,
    http_port: Annotated[
        int | None, option(None, f"Default: {DEFAULT_HTTP_PORT}, if it is free.", min=1, max=65535)
    ] = None,
    http_cert: Annotated[Path | None, option("FILE", "Serve HTTPS, with this certificate.")] = None,
    http_key: Annotated[Path | None, option("FILE", "Its key, unless that file has it.")] = None,
) -> Callable[[Lab], AbstractContextManager[None]]:
    """Return what serves the API. Its port is taken now, so that a mistake shows at once."""
    from benchfleet.orchestrator.web import process

    process.check_certificate(http_cert, http_key)
    try:
        listener = process.listen(http_host, http_port or DEFAULT_HTTP_PORT)
    except BadInput as error:
        if http_port or http_cert or http_host != LOOPBACK:
            raise
        say(f"There is no HTTP API, as it {error}. Give it another port with --http-port.")
        return lambda _: nullcontext()

    @contextmanager
    def serving(lab: Lab) -> Iterator[None]:
        is_private = http_cert or ip_address(listener.getsockname()[0]).is_loopback
        address = process.address_of(listener, tls=bool(http_cert))
        with process.serving(lab.url, listener, http_cert, http_key):
            say(f"The HTTP API is at {address} (see: benchfleet token create)")
            if not is_private:
                say("Without --http-cert, tokens cross the network in plain text.")
            yield

    return serving


def serve(
    lab: ServedDb,
    api: Annotated[Callable[[Lab], AbstractContextManager[None]], Group(_http_api)],
    host: Annotated[str, option(None, "The address by which nodes reach this machine.")] = LOOPBACK,
    port: Annotated[int, option(None, "The head's port.", min=1, max=65535)] = DEFAULT_PORT,
    token_file: Annotated[
        Path | None, option(None, "Written if there is none. Default: in your data folder.")
    ] = None,
    ray_address: Annotated[str | None, option("HOST:PORT", "Attach to this Ray cluster.")] = None,
    tls: Tls = None,
    investigate: Annotated[
        str, option("TIME", "Node time a day for finding alerts' culprits. 0 turns that off.")
    ] = "2h",
) -> None:
    """Start a fleet: the Ray head, the coordinator of runs and schedules, and the HTTP API."""
    access = Access((token_file or data_folder() / "token").absolute(), tls)

    @contextmanager
    def while_up(address: str) -> Iterator[None]:
        with api(lab):
            if address.startswith(LOOPBACK):
                say("Listening on loopback, so only this machine can join; --host lets others.")
            database, token = lab.maintenance.open(), str(access.token_file)
            say(f"Serving {database}. Add machines with `benchfleet nodes add ssh://HOST`,")
            say("or run this on each, with a copy of the token file:")
            join = ["benchfleet", "agent", "--join", address, "--token-file", token]
            print(shlex.join([*join, *(["--tls", str(tls)] if tls else [])]), flush=True)
            yield

    logging.getLogger("benchfleet").setLevel(logging.INFO)
    with suppress(KeyboardInterrupt):
        lab.serving.serve(access, (host, port), ray_address, seconds(investigate), while_up)


def agent(
    join: Annotated[str, option("HOST:PORT", "The head, as `serve` printed it.")],
    token_file: Annotated[Path, option(None, "A copy of the head's token file.")],
    name: Annotated[str | None, option(None, "This node's name. Default: the host's.")] = None,
    label: Labels = None,
    python: Annotated[
        str, option(None, "The workers' interpreter.", show_default=False)
    ] = sys.executable,
    allow_projects: AllowProjects = False,
    tls: Tls = None,
    target: Target = None,
    leave_after: Annotated[
        str | None, option("TIME", "Exit after so long without work, as in a batch job.")
    ] = None,
) -> None:
    """Join this machine to a fleet, and keep it there through outages."""
    from benchfleet.agent.cluster.settings import AgentSettings
    from benchfleet.agent.cluster.supervisor import supervise
    from benchfleet.agent.node import NodeSettings
    from benchfleet.orchestrator.services.nodes import read_labels

    settings = AgentSettings(
        join,
        str(token_file),
        name or NodeSettings.usual_name(target),
        read_labels(label or ()),
        allow_projects,
        tls=str(tls) if tls else None,
        python=None if python == sys.executable else python,
        target=target,
        leave_after=seconds(leave_after) if leave_after else None,
    )
    logging.getLogger("benchfleet").setLevel(logging.INFO)
    with suppress(KeyboardInterrupt):
        supervise(settings)
