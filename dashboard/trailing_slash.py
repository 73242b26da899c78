"""Leads from an address such as /runs/ to the page /runs."""

import re

from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

_PAGE_WITH_SLASH = re.compile(r"/(\w+)/")


class DropTrailingSlash:
    """ASGI middleware. Streamlit's own redirect starts at the root, and so loses a proxy's path."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self._app
        if scope["type"] == "http" and (page := _PAGE_WITH_SLASH.fullmatch(scope["path"])):
            query = scope["query_string"].decode("latin-1")
            answer = RedirectResponse(f"../{page[1]}?{query}".removesuffix("?"))
        await answer(scope, receive, send)
