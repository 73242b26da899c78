"""Ends requests that stop halfway, so that they cannot use up the server's connections."""

import asyncio
import time

import anyio
from starlette.exceptions import HTTPException
from starlette.types import Message, Receive
from uvicorn.protocols.http.h11_impl import H11Protocol

PATIENCE = 30  # Seconds for a request's headers, and for a pause in its body.
LEAST_RATE = 1 << 10  # Bytes a second, at which a body must go on arriving.


class ImpatientProtocol(H11Protocol):
    """Closes a connection that takes too long to bring its next request's headers.

    Uvicorn's own timer starts only after the first answer, and any byte stops it.
    """

    _timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_timer()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._start_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._stop_timer()

    def _start_timer(self) -> None:
        self._stop_timer()
        self._timer = self.loop.call_later(PATIENCE, self._close_unless_answering)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _close_unless_answering(self) -> None:
        if self.cycle is None or self.cycle.response_complete:
            self.transport.close()


def impatient(receive: Receive) -> Receive:
    """Return a `receive` that gives up on a body that stops, or only trickles."""
    seconds_left: float | None = PATIENCE

    async def receive_in_time() -> Message:
        nonlocal seconds_left
        if seconds_left is None:  # The body is whole, and the caller waits for a disconnection.
            return await receive()
        started = time.monotonic()
        try:
            with anyio.fail_after(seconds_left):
                message = await receive()
        except TimeoutError:
            reason = "the request's body did not arrive in time"
            raise HTTPException(408, reason, {"Connection": "close"}) from None
        earned = len(message.get("body", b"")) / LEAST_RATE - (time.monotonic() - started)
        seconds_left = min(seconds_left + earned, PATIENCE) if message.get("more_body") else None
        return message

    return receive_in_time
