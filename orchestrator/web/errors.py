"""How each kind of error is answered."""

import logging
from collections.abc import Sequence
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from benchfleet.agent.errors import (
    BadInput,
    BenchfleetError,
    Forbidden,
    NotFound,
    NothingToCompare,
    Unavailable,
)
from benchfleet.orchestrator.model.parameters import bad_input
from benchfleet.orchestrator.model.problems import Problem

_log = logging.getLogger(__name__)
_MOST_FAULTS_LISTED = 1000  # Pydantic lists all or none, and each takes a kilobyte.
# The first that fits counts.
_STATUSES = {Forbidden: 403, NotFound: 404, BadInput: 400, NothingToCompare: 409, Unavailable: 503}


PROBLEMS: dict[int | str, dict[str, Any]] = {"4XX": {"model": Problem}, "5XX": {"model": Problem}}


def refusal(error: BenchfleetError, status: int | None = None) -> JSONResponse:
    kind = next((kind for kind in _STATUSES if isinstance(error, kind)), BenchfleetError)
    status, text = status or _STATUSES.get(kind, 500), str(error)
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    if status == 503:  # The driver's message names the database's host and role.
        _log.debug("%s", error)
        text = "the server cannot reach its database"
    if kind is Unavailable:
        headers["Retry-After"] = "1"
    return JSONResponse(vars(Problem(text, kind.__name__)), status, headers)


def handle_errors(app: FastAPI, routes: Sequence[APIRoute]) -> None:
    @app.exception_handler(BenchfleetError)
    async def ours(request: Request, error: BenchfleetError) -> JSONResponse:
        return refusal(error)

    @app.exception_handler(HTTPException)
    async def of_routing(request: Request, error: HTTPException) -> JSONResponse:
        response = refusal(BadInput(error.detail), error.status_code)
        response.headers.update(error.headers or {})
        if "Allow" in response.headers:  # Starlette names only the first route of that path.
            fitting = (route for route in routes if route.path_regex.match(request.scope["path"]))
            methods = {method for route in fitting for method in route.methods or ()}
            response.headers["Allow"] = ", ".join(sorted(methods))
        return response

    @app.exception_handler(ClientDisconnect)
    async def of_a_client_that_left(request: Request, error: ClientDisconnect) -> JSONResponse:
        return refusal(BadInput("the request's body ended early"))

    @app.exception_handler(RequestValidationError)
    @app.exception_handler(ValidationError)
    async def of_validation(request: Request, error: ValidationError) -> JSONResponse:
        if isinstance(error, ValidationError) and error.error_count() > _MOST_FAULTS_LISTED:
            return refusal(BadInput(f"{error.error_count():,} values are not valid"))
        return refusal(bad_input(error.errors()))

    @app.exception_handler(Exception)
    async def unexpected(request: Request, error: Exception) -> JSONResponse:
        return refusal(BenchfleetError("the server met an unexpected error, which is in its log"))
