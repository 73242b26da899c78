"""Refuses the parts of a request that its route would ignore, or that cost too much to read."""

from collections import Counter
from collections.abc import Callable, Coroutine, Iterator
from typing import Any

from fastapi import Request, Response
from fastapi.dependencies.models import Dependant
from fastapi.routing import APIRoute

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.model.public import adapter

# A value that is wrong takes a kilobyte once parsed, and can be written in two bytes.
_MOST_VALUES = 30_000


def check_number_of_values(json: bytes, *, more: int = 0) -> None:
    """Refuse JSON that would take far more memory than its length, before it is parsed."""
    most = _MOST_VALUES + more
    if sum(map(json.count, (b",", b"[", b"{"))) > most:
        raise BadInput(f"the request's JSON has over {most:,} values")


class StrictRoute(APIRoute):
    """A route that takes only the parameters and the body that it declares.

    A route that reads its body by itself declares it in `openapi_extra`.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle, repeatable = super().get_route_handler(), dict(_parameters(self.dependant))
        reads_own_body = "requestBody" in (self.openapi_extra or {})

        async def handle_strictly(request: Request) -> Response:
            _check_query(request, repeatable)
            if self.body_field:
                _check_body(await request.body(), self.body_field.field_info.annotation)
            elif not reads_own_body and await request.body() not in (b"", b"{}"):
                raise BadInput("this route takes no body")
            return await handle(request)

        return handle_strictly


def _check_body(body: bytes, kind: Any) -> None:
    """Refuse unknown fields, which these types pass over when a client or the store reads."""
    check_number_of_values(body)
    if body:
        adapter(kind).validate_json(body, extra="forbid")


def _parameters(dependant: Dependant) -> Iterator[tuple[str, bool]]:
    """Yield the name of each query parameter, and whether it may be repeated."""
    for field in dependant.query_params:
        yield field.alias, field.field_info.annotation in (list[str] | None, list[int])
    for inner in dependant.dependencies:
        yield from _parameters(inner)


def _check_query(request: Request, repeatable: dict[str, bool]) -> None:
    for name, count in Counter(name for name, _ in request.query_params.multi_items()).items():
        if name not in repeatable:
            known = ", ".join(repeatable) or "none"
            raise BadInput(f'unknown parameter "{name[:100]}": this route takes {known}')
        if count > 1 and not repeatable[name]:
            raise BadInput(f'the parameter "{name}" is given {count} times')
