"""`dashboard`."""

import os
import socket
import sys
from importlib import resources
from ipaddress import ip_address
from typing import Annotated

import typer

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.cli.options import Db, say
from benchfleet.orchestrator.views.links import READ_ONLY


def dashboard(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port.")] = 8501,
    browser: Annotated[bool, typer.Option(help="Open a browser.")] = True,
    allow_writes: Annotated[
        bool,
        typer.Option(
            "--allow-writes", help="Off loopback too, let visitors start runs and decide alerts."
        ),
    ] = False,
    db: Db = None,
) -> None:
    """Browse the results."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        with socket.create_server((host, port), family=family) as trial:
            read_only = not (allow_writes or ip_address(trial.getsockname()[0]).is_loopback)
    except OSError as error:
        raise BadInput(f"cannot listen on {host}:{port}: {error.strerror}") from None
    settings = {
        "server.address": host,  # Without it, Streamlit looks up this machine's public address.
        "server.port": port,
        "server.headless": not browser,
        "server.showEmailPrompt": False,
        "server.fileWatcherType": "none",
        "browser.gatherUsageStats": False,
        "browser.serverAddress": host,
        "client.toolbarMode": "viewer",
        "theme.light.primaryColor": "#0072B2",
        "theme.dark.primaryColor": "#2F8FCB",
        "logger.hideWelcomeMessage": True,
    }
    script = resources.files("benchfleet.dashboard") / "app.py"
    flags = [f"--{name}={value}" for name, value in settings.items()]
    if db:
        os.environ["BENCHFLEET_DB"] = db  # Not an argument, which other users could read.
    os.environ[READ_ONLY] = "1" * read_only
    shown = f"[{host}]" if family == socket.AF_INET6 else host
    say(f"The dashboard is at http://{shown}:{port}{', read-only' * read_only} (Ctrl-C stops it)")
    os.execv(sys.executable, [sys.executable, "-P", "-m", "streamlit", "run", *flags, str(script)])
