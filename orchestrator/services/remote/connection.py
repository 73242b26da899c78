"""Requests to one server, which are tried again while it is away."""

import os
import socket
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import urlsplit

import httpx2
from pydantic_core import ValidationError

from benchfleet.agent import VERSION
from benchfleet.agent.errors import BadInput, BenchfleetError, Unavailable
from benchfleet.orchestrator.model import public
from benchfleet.orchestrator.model.access import TOKEN_VARIABLE, URL_VARIABLE
from benchfleet.orchestrator.model.answers import KEY_HEADER, MOST_IN_A_PAGE, VERSION_HEADER, Page
from benchfleet.orchestrator.model.parameters import bad_input
from benchfleet.orchestrator.model.problems import Problem

T = TypeVar("T")
Query = Mapping[str, Any]

# Seconds of trying again. A server that has never answered is more likely a wrong address.
_PATIENCE, _FIRST_PATIENCE = 120, 3
_USUAL, _POLLED = httpx2.Timeout(1800, connect=10), httpx2.Timeout(15, connect=5)
_TRY_AGAIN = (429, 502, 503, 504)
# Without these, a request to a server that has vanished would wait out its whole timeout.
_KEEP_ALIVE = {"TCP_KEEPIDLE": 10, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}


class Connection:
    def __init__(self, address: str, token: str | None) -> None:
        self.address = _checked(address)
        token = (token or os.environ.get(TOKEN_VARIABLE, "")).strip()
        if not (token and token.isascii() and token.isprintable()):
            raise BadInput(f"set {TOKEN_VARIABLE} to a token of {self.address}")
        known = ((name, value) for name, value in _KEEP_ALIVE.items() if hasattr(socket, name))
        options = [(socket.IPPROTO_TCP, getattr(socket, name), value) for name, value in known]
        options.append((socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1))
        # Loading the system's certificates takes a tenth of a short command.
        verify = self.address.startswith("https") and ssl.create_default_context()
        # No redirect and no proxy is followed: the token goes to this address alone.
        self._client = httpx2.Client(
            base_url=f"{self.address}/v1/",
            headers={"Authorization": f"Bearer {token}"},
            transport=httpx2.HTTPTransport(verify=verify, socket_options=options),
            trust_env=False,
        )
        self._patience = _FIRST_PATIENCE

    def close(self) -> None:
        self._client.close()

    def get(
        self, kind: type[T], path: str, query: Query | None = None, *, polled: bool = False
    ) -> T:
        return self.ask(kind, "GET", path, params=query, polled=polled)

    def pages(self, kind: type[T], path: str, query: Query, most: int | None = None) -> Iterator[T]:
        """Yield the items of a list, or the first so many."""
        query, left = dict(query), most or float("inf")
        while left > 0:
            query["limit"] = min(left, MOST_IN_A_PAGE)
            page = self.get(Page[kind], path, query)  # type: ignore[valid-type]
            yield from page.items
            query["after"], left = page.next, left - len(page.items) if page.next else 0

    def send(
        self, kind: type[T], path: str, body: object, method: str = "POST", *, polled: bool = False
    ) -> T:
        """Send a dataclass. What is at its default is left out, to spare an older server."""
        content = public.adapter(type(body)).dump_json(body, by_alias=True, exclude_defaults=True)
        headers = {"Content-Type": "application/json"}
        return self.ask(kind, method, path, headers, content=content, polled=polled)

    def ask(
        self,
        kind: type[T],
        method: str,
        path: str,
        headers: Mapping[str, str] = {},
        *,
        polled: bool = False,
        **parts: Any,
    ) -> T:
        """Make a request. Each try has the same key, so the server carries it out once.

        One that is `polled` is tried only once, since its caller repeats it anyway.
        """
        headers = {**headers, KEY_HEADER: os.urandom(16).hex()}
        timeout, pause, started = _POLLED if polled else _USUAL, 0.25, time.monotonic()
        request = self._client.build_request(
            method, path, headers=headers, timeout=timeout, **parts
        )
        while True:
            try:
                return self._read(kind, self._send(request))
            except Unavailable:
                if polled or time.monotonic() + pause > started + self._patience:
                    raise
            time.sleep(pause)
            pause = min(2 * pause, 4)

    def _send(self, request: httpx2.Request) -> httpx2.Response:
        try:
            response = self._client.send(request)
        except httpx2.RequestError as error:
            cause = _first_cause(error)
            if isinstance(cause, ssl.SSLError) and isinstance(error, httpx2.ConnectError):
                hint = "if a CA of your own signed its certificate, name that in SSL_CERT_FILE"
                raise BenchfleetError(f"TLS with {self.address} failed: {cause}; {hint}") from None
            if not isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
                self._patience = _PATIENCE  # The request may have arrived.
            why = getattr(cause, "strerror", None) or "the connection broke"
            raise Unavailable(f"cannot reach {self.address}: {why}") from None
        self._patience = _PATIENCE
        return response

    def _read(self, kind: type[T], response: httpx2.Response) -> T:
        if not (version := response.headers.get(VERSION_HEADER)):
            raise self._not_from_benchfleet(response)
        versions = f"the server has benchfleet {version}, and this machine has {VERSION}"
        try:
            if response.is_success:
                return public.from_json(kind, response.content)
            error = public.from_json(Problem, response.content).as_error()
        except ValidationError as fault:
            cause = bad_input(fault.errors())
            raise BenchfleetError(f"cannot read the answer ({cause}): {versions}") from None
        # Every route that a client asks for and a server lacks is newer than that server.
        if response.status_code in (404, 405) and type(error) is BadInput:
            raise BadInput(f"{versions}: upgrade the server, which has no {response.url.path}")
        raise error

    def _not_from_benchfleet(self, response: httpx2.Response) -> BenchfleetError:
        answer = f"{self.address} answered {response.status_code} {response.reason_phrase}"
        if response.status_code in _TRY_AGAIN:
            return Unavailable(answer)
        if response.has_redirect_location:
            location = response.headers["Location"]
            return BadInput(f"{answer}, to {location}: give the final address in {URL_VARIABLE}")
        return BadInput(f"{answer}, and not as benchfleet: check {URL_VARIABLE}, and any proxy")


def _first_cause(error: BaseException) -> BaseException:
    earlier = error.__cause__ or error.__context__
    return _first_cause(earlier) if earlier else error


def _checked(address: str) -> str:
    with suppress(ValueError, httpx2.InvalidURL):
        parts = urlsplit(address.strip())
        plain = not (parts.username or parts.query or parts.fragment) and parts.port != 0
        if parts.scheme in ("http", "https") and httpx2.URL(parts.geturl()).host and plain:
            return parts.geturl().rstrip("/")
    raise BadInput(f"{URL_VARIABLE} must be a URL like https://bench.example.com, with no password")
