"""The command `dashboard`."""

import os
import socket
import sys
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated
from urllib.parse import SplitResult, urlsplit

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
    from benchfleet.orchestrator.model.dashboard import WRITABLE_AT, Settings

    require_database(db)
    provider = logins.Login.read(login).auth if login else None
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        with socket.create_server((host, port), family=family) as trial:
            on_loopback = ip_address(trial.getsockname()[0]).is_loopback
    except OSError as error:
        raise BadInput(f"cannot listen on {host}:{port}: {error.strerror}") from None
    is_shared = bool(public_url) or not on_loopback  # A proxy's visitors come through loopback.
    read_only = is_shared and not (allow_writes or login)
    address = f"http://[{host}]:{port}" if family == socket.AF_INET6 else f"http://{host}:{port}"
    public = _parts(public_url) if public_url else None
    if provider:
        home = urlsplit(provider.home)
        if public and (public.hostname, public.path) != (home.hostname, home.path):
            expected = public.geturl() + logins.CALLBACK
            raise BadInput(
                f'{login}: redirect_uri must be "{expected}", since visitors use that address '
                f"(--public-url, or {VARIABLE}). Register it with the provider too"
            )
        public = home
    settings = Settings(
        host=host,
        port=port,
        public_origins=[f"{public.scheme}://{public.netloc}"] if public else [],
        page_to_open=(provider.home if provider else address) if browser else None,
    )
    if db:
        os.environ["BENCHFLEET_DB"] = db  # Not an argument, which other users could read.
    os.environ[logins.VARIABLE] = str(login.absolute()) if login else ""
    os.environ[READ_ONLY] = "1" if read_only else ""
    os.environ[WRITABLE_AT] = "" if allow_writes else address
    mode = ", read-only" if read_only else f", for logins at {provider.home}" if provider else ""
    say(f"The dashboard is at {address}{mode} (Ctrl-C stops it)")
    launcher = [sys.executable, "-P", "-m", "benchfleet.dashboard.launcher"]
    os.execv(sys.executable, [*launcher, settings.model_dump_json()])


def _parts(url: str) -> SplitResult:
    """Return a URL's scheme, host and path. The path ends with a slash."""
    with suppress(ValueError):
        parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
        if parts.scheme in ("http", "https") and parts.hostname:
            host = parts.netloc.rpartition("@")[2]
            return SplitResult(parts.scheme, host, f"{parts.path.rstrip('/')}/", "", "")
    raise BadInput(f"--public-url, or {VARIABLE}, must be a URL like https://bench.example.com")
