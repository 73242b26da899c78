"""A lab that is reached over HTTP, with a token. It imports little, so that commands start fast."""

import json
import os
import socket
import time
import uuid
from contextlib import suppress
from typing import Any, NoReturn
from urllib.parse import urlsplit

import urllib3
from pydantic_core import to_json

from benchfleet.agent import VERSION, errors
from benchfleet.agent.errors import BadInput, BenchfleetError, Unavailable
from benchfleet.orchestrator.model import wire
from benchfleet.orchestrator.model.access import TOKEN_VARIABLE, URL_VARIABLE
from benchfleet.orchestrator.services.operations import OPERATIONS, DelegatingLab

VERSION_HEADER, KEY_HEADER = "Benchfleet-Version", "Idempotency-Key"

# Seconds of trying again. A server that has never answered is more likely a wrong address.
_PATIENCE, _FIRST_PATIENCE = 120, 3
_USUAL, _POLLED = urllib3.Timeout(connect=10, read=1800), urllib3.Timeout(connect=5, read=15)
_TRY_AGAIN = (429, 502, 503, 504)
# Without these, a request to a server that has vanished would wait out its whole timeout.
_KEEP_ALIVE = {"TCP_NODELAY": 1, "TCP_KEEPIDLE": 10, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}


class RemoteLab(DelegatingLab):
    is_remote = True

    def __init__(self, address: str, token: str | None = None) -> None:
        super().__init__()
        self.address = _checked(address)
        self._token = (token or os.environ.get(TOKEN_VARIABLE, "")).strip()
        if not (self._token and self._token.isascii() and self._token.isprintable()):
            raise BadInput(f"set {TOKEN_VARIABLE} to a token of {self.address}")
        known = ((name, value) for name, value in _KEEP_ALIVE.items() if hasattr(socket, name))
        options = [(socket.IPPROTO_TCP, getattr(socket, name), value) for name, value in known]
        options.append((socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1))
        # No redirect and no proxy is followed: the token goes to this address alone.
        self._pool = urllib3.PoolManager(retries=False, socket_options=options)
        self._patience = _FIRST_PATIENCE

    def __exit__(self, *_: object) -> None:
        self._pool.clear()

    @property
    def _database(self) -> NoReturn:
        raise BadInput(f"this needs the database itself: give --db, or unset {URL_VARIABLE}")

    def perform(self, operation: str, /, *arguments: Any, **keywords: Any) -> Any:
        """Call an operation. Each try has the same key, so the server carries it out once."""
        rules, content = OPERATIONS[operation], b""
        if rules.upload:
            content, arguments = arguments[0], arguments[1:]
        body = b"\n".join([to_json({"arguments": arguments, "keywords": keywords}), content])
        key, pause, started = uuid.uuid4().hex, 0.25, time.monotonic()
        while True:
            try:
                return self._post(operation, body, key, _POLLED if rules.polled else _USUAL)
            except Unavailable:
                if rules.polled or time.monotonic() + pause > started + self._patience:
                    raise
            time.sleep(pause)
            pause = min(2 * pause, 4)

    def _post(self, operation: str, body: bytes, key: str, timeout: urllib3.Timeout) -> Any:
        headers = {"Authorization": f"Bearer {self._token}", VERSION_HEADER: VERSION}
        url, headers = f"{self.address}/client/{operation}", headers | {KEY_HEADER: key}
        try:
            response = self._pool.request("POST", url, body=body, headers=headers, timeout=timeout)
        except urllib3.exceptions.SSLError as error:
            hint = "if a CA of your own signed its certificate, name that in SSL_CERT_FILE"
            raise BenchfleetError(f"TLS with {self.address} failed: {error}; {hint}") from None
        except urllib3.exceptions.HTTPError as error:
            if not isinstance(error, urllib3.exceptions.ConnectTimeoutError):
                self._patience = _PATIENCE  # The request may have arrived.
            cause = getattr(error.__cause__, "strerror", None) or "the connection broke"
            raise Unavailable(f"cannot reach {self.address}: {cause}") from None
        self._patience = _PATIENCE
        if response.status == 200 and VERSION_HEADER in response.headers:
            return wire.decode(response.data)
        raise self._error(response)

    def _error(self, response: urllib3.BaseHTTPResponse) -> BenchfleetError:
        if VERSION_HEADER in response.headers:
            problem = json.loads(response.data)
            kind: type[BenchfleetError] = getattr(errors, problem["kind"], BenchfleetError)
            return kind(problem["error"])
        answer = f"{self.address} answered {response.status} {response.reason}"
        if response.status in _TRY_AGAIN:
            return Unavailable(answer)
        if location := response.get_redirect_location():
            return BadInput(f"{answer}, to {location}: give the final address in {URL_VARIABLE}")
        return BadInput(f"{answer}, and not as benchfleet: check {URL_VARIABLE}, and any proxy")


def _checked(address: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(address.strip())
        plain = not (parts.username or parts.query or parts.fragment) and parts.port != 0
        if parts.scheme in ("http", "https") and parts.hostname and plain:
            return parts.geturl().rstrip("/")
    raise BadInput(f"{URL_VARIABLE} must be a URL like https://bench.example.com, with no password")
