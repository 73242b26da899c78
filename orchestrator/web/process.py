"""The API's port, and its process: one of its own, so that no request holds up the coordinator."""

import json
import logging
import socket
import ssl
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from benchfleet.agent.errors import BadInput

_log = logging.getLogger(__name__)
_SERVE = "from benchfleet.orchestrator.web.server import main; main()"
_STOPPING_SECONDS = 8


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        raise BadInput(f"cannot listen on {host}:{port}: {error.strerror}") from None


def check_certificate(certificate: Path | None, key: Path | None) -> None:
    if key and not certificate:
        raise BadInput("--http-key needs --http-cert")
    try:
        if certificate:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise BadInput(f"cannot use the certificate {certificate} and its key: {error}") from None


def address_of(listener: socket.socket, *, tls: bool) -> str:
    host, port = listener.getsockname()[:2]
    return f"http{'s' if tls else ''}://{f'[{host}]' if ':' in host else host}:{port}"


@contextmanager
def serving(
    database: str | None, listener: socket.socket, certificate: Path | None, key: Path | None
) -> Iterator[None]:
    """Keep the process up for as long as the block lasts. Meanwhile, `listener` queues requests."""
    tls = [file and str(file) for file in (certificate, key)]
    settings, stopping = json.dumps([database, listener.fileno(), *tls]), threading.Event()
    keeper = threading.Thread(target=_keep_up, args=(settings, listener, stopping), daemon=True)
    keeper.start()
    try:
        yield
    finally:
        stopping.set()
        keeper.join()


def _keep_up(settings: str, listener: socket.socket, stopping: threading.Event) -> None:
    while not stopping.is_set():
        # It ends when its input does, and so with this process, however that ends. The settings
        # go the same way, since other users can read a command line.
        process = subprocess.Popen(
            [sys.executable, "-Pc", _SERVE],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
            start_new_session=True,
            bufsize=0,
        )
        assert process.stdin
        with suppress(BrokenPipeError), process.stdin:
            process.stdin.write(f"{settings}\n".encode())
            while not stopping.wait(1) and process.poll() is None:
                pass
        try:
            process.wait(_STOPPING_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
        if not stopping.is_set():
            _log.warning("the HTTP API ended with status %d, and starts again", process.wait())
