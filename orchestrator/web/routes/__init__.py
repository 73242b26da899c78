"""The routes under /v1, which other programs and benchfleet's own commands use alike.

A client of any release must work with every later server. So a route, a parameter or a field is
never removed or given another meaning, and an enum in an answer gains no value.
"""

from collections.abc import Sequence
from typing import Any

from fastapi import APIRouter

from benchfleet.orchestrator.model.answers import Page
from benchfleet.orchestrator.web.errors import PROBLEMS
from benchfleet.orchestrator.web.strictness import StrictRoute

UPLOAD_PATHS = ("/v1/snapshots", "/v1/imports", "/v1/imports/archive")


def router_for(tag: str) -> APIRouter:
    return APIRouter(prefix="/v1", tags=[tag], route_class=StrictRoute, responses=PROBLEMS)


def raw_body(media_type: str = "application/octet-stream") -> dict[str, Any]:
    """Return the description of a body that its route reads by itself."""
    return {"requestBody": {"required": True, "content": {media_type: {}}}}


def page_of(rows: Sequence[Any], limit: int) -> Page[Any]:
    """Return a page, given one row more than it holds if there is a next one."""
    return Page(list(rows[:limit]), str(rows[limit - 1].id) if rows[limit:] else None)
