"""What every request passes before its body is read: its token, rate, size and pace."""

import time
from collections.abc import Collection

from anyio import CapacityLimiter, to_thread
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from benchfleet.agent import VERSION
from benchfleet.agent.errors import BadInput, BenchfleetError, Forbidden, Unavailable
from benchfleet.orchestrator.model.answers import VERSION_HEADER
from benchfleet.orchestrator.services import Lab
from benchfleet.orchestrator.web.deadlines import impatient
from benchfleet.orchestrator.web.errors import refusal

OPEN_PATHS = ("/health", "/openapi.json")  # Any other needs a token, even one that does not exist.
MAX_BODY, MAX_UPLOAD = 8 << 20, 300 << 20  # An upload is a file of 256 MiB, and what goes with it.
RATE, BURST = 200, 1000  # Requests a second for each token, and how many it may make at once.


class Allowance:
    """A token bucket for each caller."""

    def __init__(self) -> None:
        self._left: dict[str, tuple[float, float]] = {}  # Requests, and when that was.

    def take(self, caller: str) -> bool:
        now = time.monotonic()
        left, then = self._left.get(caller, (BURST, now))
        left = min(BURST, left + (now - then) * RATE)
        self._left[caller] = (left - 1 if left >= 1 else left), now
        return left >= 1


class Doorkeeper:
    def __init__(self, app: ASGIApp, lab: Lab, upload_paths: Collection[str]) -> None:
        self._app, self._lab, self._upload_paths = app, lab, upload_paths
        self._allowance, self._threads = Allowance(), CapacityLimiter(1)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        limit, received = MAX_UPLOAD if scope["path"] in self._upload_paths else MAX_BODY, 0
        too_large = f"the request's body is over the limit of {limit >> 20} MiB"
        if scope["path"] in OPEN_PATHS:  # Or anyone could make the server hold a body.
            limit, too_large = 0, "this route takes no body"

        async def counting() -> Message:
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > limit:
                raise HTTPException(413, too_large)
            return message

        async def with_version(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)[VERSION_HEADER] = VERSION
            await send(message)

        headers = Headers(scope=scope)
        refused = None if scope["path"] in OPEN_PATHS else await self._admit(scope, headers)
        if not refused and int(headers.get("content-length", 0)) > limit:
            refused = refusal(BadInput(too_large), 413)
        if not refused and b"%00" in scope["query_string"]:
            refused = refusal(BadInput("the query has a NUL"))
        await (refused or self._app)(scope, impatient(counting), with_version)

    async def _admit(self, scope: Scope, headers: Headers) -> Response | None:
        """Note who is asking, or return why they are refused."""
        scheme, _, secret = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not secret.strip():
            return refusal(Forbidden('this needs a header "Authorization: Bearer TOKEN"'), 401)
        try:
            identify = self._lab.tokens.identify
            caller = await to_thread.run_sync(identify, secret.strip(), limiter=self._threads)
        except BenchfleetError as error:
            return refusal(error, 401 if isinstance(error, Forbidden) else None)
        if not self._allowance.take(caller.name):
            return refusal(Unavailable(f"{caller.name} is over {RATE} requests a second"), 429)
        scope.setdefault("state", {})["caller"] = caller
        return None
