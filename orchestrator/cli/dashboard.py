"""The command `dashboard`."""

import os
import socket
import sys
from contextlib import suppress
from importlib import resources
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.cli.options import Url, option, switch
from benchfleet.orchestrator.cli.output import say
from benchfleet.orchestrator.model.links import READ_ONLY, VARIABLE
from benchfleet.orchestrator.services.opening import require_database

Writes = Annotated[bool, switch("--allow-writes", "Let visitors make changes when it is shared.")]
PublicUrl = Annotated[str | None, option("URL", "Its address behind a proxy.", envvar=VARIABLE)]


def dashboard(
    host: Annotated[str, option(None, "The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, option(None, "The port.", min=1, max=65535)] = 8501,
    browser: Annotated[bool, option(None, "Open a browser.")] = True,
    allow_writes: Writes = False,
    public_url: PublicUrl = None,
    login: Annotated[Path | None, option("FILE", "Ask visitors to log in, as it says.")] = None,
    db: Url = None,
) -> None:
    """Browse the results."""
    from benchfleet.orchestrator.model import login as logins

    require_database(db, "dashboard")
    provider = logins.Login.read(login).auth if login else None
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        with socket.create_server((host, port), family=family) as trial:
            on_loopback = ip_address(trial.getsockname()[0]).is_loopback
    except OSError as error:
        raise BadInput(f"cannot listen on {host}:{port}: {error.strerror}") from None
    is_shared = bool(public_url) or not on_loopback  # A proxy's visitors come through loopback.
    read_only = is_shared and not (allow_writes or login)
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
    if public_url := public_url or (provider.redirect_uri if provider else None):
        settings["server.corsAllowedOrigins"] = _origin(public_url)
    if login:
        settings["secrets.files"] = login.absolute()
    os.environ[logins.VARIABLE] = str(login.absolute()) if login else ""
    script = resources.files("benchfleet.dashboard") / "app.py"
    flags = [f"--{name}={value}" for name, value in settings.items()]
    if db:
        os.environ["BENCHFLEET_DB"] = db  # Not an argument, which other users could read.
    os.environ[READ_ONLY] = "1" if read_only else ""
    shown = f"[{host}]" if family == socket.AF_INET6 else host
    mode = ", read-only" if read_only else ""
    say(f"The dashboard is at http://{shown}:{port}{mode} (Ctrl-C stops it)")
    launcher = [sys.executable, "-P", "-m", "benchfleet.dashboard.launcher"]
    os.execv(sys.executable, [*launcher, "run", *flags, str(script)])


def _origin(url: str) -> str:
    """Return a URL's scheme, host and port, which is how a browser says where a page is from."""
    with suppress(ValueError):
        parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
        if parts.scheme in ("http", "https") and parts.hostname:
            return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
    raise BadInput(f"--public-url, or {VARIABLE}, must be a URL like https://bench.example.com")
