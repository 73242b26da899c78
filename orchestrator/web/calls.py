"""Carries a request's work out of the event loop, on the lab as its token may use it."""

import asyncio
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from anyio import CapacityLimiter, to_thread
from fastapi import Depends, Header, Request, Security
from fastapi.security import HTTPBearer

from benchfleet.orchestrator.services import Lab
from benchfleet.orchestrator.services.guarded import GuardedLab
from benchfleet.orchestrator.services.operations import OPERATIONS, Operation

T = TypeVar("T")
_BEARER = HTTPBearer(auto_error=False)  # For the description. The doorkeeper does the checking.
_KEY = Header(
    max_length=200,
    pattern="^[ -~]+$",
    description="Any unique text. If a request comes again with it, it is carried out only once.",
)


class Threads:
    """Each kind of work has threads of its own, so that slow imports hold up no waiting gate."""

    def __init__(self) -> None:
        self._polls, self._reads = CapacityLimiter(2), CapacityLimiter(2)
        self._changes, self._uploads = CapacityLimiter(2), CapacityLimiter(2)

    def of(self, operation: Operation) -> CapacityLimiter:
        if operation.upload:
            return self._uploads
        return (
            self._polls if operation.polled else self._changes if operation.summary else self._reads
        )


@dataclass(frozen=True)
class Call:
    request: Request
    lab: Lab
    threads: CapacityLimiter

    async def run(self, work: Callable[[Lab], T]) -> T:
        return await to_thread.run_sync(work, self.lab, limiter=self.threads)

    async def run_shared(self, read: Callable[[Lab], T]) -> T:
        """Let equal reads share one answer while it waits for a thread, so that none is stale."""
        waiting: dict[object, asyncio.Future[T]] = self.request.app.state.waiting_reads
        key = (
            self.request.scope["path"],
            self.request.scope["query_string"],
            self.request.state.caller.projects,
        )

        def begin(lab: Lab) -> T:
            del waiting[key]
            return read(lab)

        if not (answer := waiting.get(key)):
            answer = waiting[key] = asyncio.ensure_future(self.run(begin))
        return await asyncio.shield(answer)

    async def run_on_body(self, work: Callable[[Lab, bytes], T]) -> T:
        """A large body waits on disk until a thread is free, so memory holds only a few."""
        with tempfile.SpooledTemporaryFile(1 << 20) as spool:
            async for chunk in self.request.stream():
                spool.write(chunk)
            spool.seek(0)
            return await self.run(lambda lab: work(lab, spool.read()))


def needing(name: str) -> Any:
    """Return the dependency of a route that needs the rights of this operation."""
    operation = OPERATIONS[name]

    async def call(request: Request, _: Annotated[object, Security(_BEARER)]) -> Call:
        return _call(request, operation, None)

    async def change(
        request: Request,
        _: Annotated[object, Security(_BEARER)],
        idempotency_key: Annotated[str | None, _KEY] = None,
    ) -> Call:
        return _call(request, operation, idempotency_key)

    return Depends(change if operation.summary else call)


def _call(request: Request, operation: Operation, key: str | None) -> Call:
    operation.require_of(caller := request.state.caller)
    shared = request.app.state
    return Call(request, GuardedLab(shared.lab, caller, key), shared.threads.of(operation))
