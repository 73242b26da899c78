"""A route for each operation, through which benchfleet's own commands work.

They carry the services' own types, which may change, so a client must be of this version.
A body is one line of JSON with the arguments, and then the bytes of any upload.
"""

import inspect
from functools import cache
from typing import Annotated, Any

from fastapi import APIRouter, Response
from pydantic import BaseModel, TypeAdapter

from benchfleet.agent import VERSION
from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.model import wire
from benchfleet.orchestrator.services import Lab, service_class
from benchfleet.orchestrator.services.operations import OPERATIONS
from benchfleet.orchestrator.services.remote import VERSION_HEADER
from benchfleet.orchestrator.web.calls import Call, needing
from benchfleet.orchestrator.web.strictness import StrictRoute, check_number_of_values

router = APIRouter(include_in_schema=False, route_class=StrictRoute)
UPLOAD_PATHS = [f"/client/{name}" for name, rules in OPERATIONS.items() if rules.upload]


class _Given(BaseModel, extra="forbid"):
    arguments: list[Any]
    keywords: dict[str, Any]


@cache
def _parameters(operation: str) -> tuple[inspect.Signature, dict[str, TypeAdapter[Any]]]:
    service, _, method = operation.partition(".")
    signature = inspect.signature(getattr(service_class(service), method))
    own = list(signature.parameters.values())[1:]
    return signature.replace(parameters=own), {at.name: _adapter(at) for at in own}


def _adapter(parameter: inspect.Parameter) -> TypeAdapter[Any]:
    kind = parameter.annotation
    return TypeAdapter(tuple[kind, ...] if parameter.kind == parameter.VAR_POSITIONAL else kind)  # type: ignore[valid-type]


def _perform(lab: Lab, operation: str, body: bytes) -> str:
    line, _, content = body.partition(b"\n")
    # An import may bring every commit of a clone.
    check_number_of_values(line, may_list_commits=OPERATIONS[operation].upload)
    if content and not OPERATIONS[operation].upload:
        raise BadInput(f"{operation} takes only one line of JSON")
    given, (signature, types) = _Given.model_validate_json(line), _parameters(operation)
    upload = [content] if OPERATIONS[operation].upload else []
    try:
        bound = signature.bind(*upload, *given.arguments, **given.keywords)
    except TypeError as error:
        raise BadInput(f"{operation}: {error}") from None
    for name, value in bound.arguments.items():
        bound.arguments[name] = types[name].validate_python(value, extra="forbid")
    service, _, method = operation.partition(".")
    return wire.encode(getattr(getattr(lab, service), method)(*bound.args, **bound.kwargs))


def _add(operation: str) -> None:
    @router.post(f"/client/{operation}", openapi_extra={"requestBody": {}})
    async def route(call: Annotated[Call, needing(operation)]) -> Response:
        if (version := call.request.headers.get(VERSION_HEADER)) != VERSION:
            raise BadInput(
                f"the server has benchfleet {VERSION}, and this machine has {version}: "
                "install the same"
            )
        answer = await call.run_on_body(lambda lab, body: _perform(lab, operation, body))
        return Response(answer, media_type="application/json")


for _operation in OPERATIONS:
    _add(_operation)
