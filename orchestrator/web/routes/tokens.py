"""Tokens and the audit log. These need the scope admin."""

from typing import Annotated

from fastapi import Query

from benchfleet.orchestrator.model import orders
from benchfleet.orchestrator.model.access import Action, Token
from benchfleet.orchestrator.model.answers import Done, Page
from benchfleet.orchestrator.web.calls import Call, needing
from benchfleet.orchestrator.web.routes import router_for

router = router_for("tokens")


@router.get("/tokens")
async def list_tokens(call: Annotated[Call, needing("tokens.every")]) -> Page[Token]:
    """List tokens. Their secrets are not stored."""
    return Page(await call.run(lambda lab: lab.tokens.every()))


@router.post("/tokens", status_code=201)
async def add_token(new: orders.NewToken, call: Annotated[Call, needing("tokens.add")]) -> Token:
    """Accept a new token, of which the server learns only the hash."""
    return await call.run(lambda lab: lab.tokens.add(new))


@router.post("/tokens/revoke")
async def revoke_token(
    token: orders.Named, call: Annotated[Call, needing("tokens.revoke")]
) -> Done:
    """Make a token useless, at once."""
    await call.run(lambda lab: lab.tokens.revoke(token.name))
    return Done()


@router.get("/audit")
async def list_actions(
    call: Annotated[Call, needing("tokens.audit")],
    limit: Annotated[int, Query(ge=1, le=10**6)] = 50,
) -> Page[Action]:
    """List who changed what, newest first."""
    return Page(await call.run(lambda lab: lab.tokens.audit(limit)))
