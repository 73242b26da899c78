"""Logging in and out with OpenID Connect, and the check of a login before a download.

Streamlit's own login cannot work under a path that a proxy strips, forgets the link that was
opened, and is silent when it fails. So these routes call Authlib themselves.
"""

import logging
import re
import secrets
from collections import deque
from urllib.parse import urlsplit

from authlib.common.urls import add_params_to_uri
from authlib.integrations.starlette_client import OAuth, StarletteOAuth2App
from starlette.applications import Starlette
from starlette.middleware.sessions import SessionMiddleware
from starlette.requests import HTTPConnection, Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from benchfleet.agent.errors import BenchfleetError
from benchfleet.dashboard.login_addresses import FAILURE, LINK, LOG_IN, LOG_OUT, Failure
from benchfleet.dashboard.login_sessions import LIFETIME_SECONDS, Sessions
from benchfleet.orchestrator.model.login import CALLBACK

_DOWNLOADS = "/media/"
_PAGE_LINK = re.compile(r"[a-z]*(\?[^#]*)?")  # It cannot leave the dashboard's address.
_LINKS_KEPT = 1000
_CLIENT_DEFAULTS = {
    "scope": "openid email profile",
    "prompt": "select_account",
    "code_challenge_method": "S256",
}

_log = logging.getLogger(__name__)


class LoginRoutes:
    """ASGI middleware, in front of Streamlit."""

    def __init__(self, app: ASGIApp, sessions: Sessions) -> None:
        self._streamlit, self._sessions, self._provider = app, sessions, sessions.provider
        home = urlsplit(self._provider.home)
        self._cookie_path, self._is_https = home.path, home.scheme == "https"
        # The link of each login under way, by its state. A long link would not fit in a cookie.
        self._links: deque[tuple[str, str]] = deque(maxlen=_LINKS_KEPT)
        routes = [
            Route(f"/{LOG_IN}", self._log_in),
            Route(f"/{CALLBACK}", self._come_back),
            Route(f"/{LOG_OUT}", self._log_out, methods=["POST"]),
        ]
        self._paths = {route.path for route in routes}
        self._routes = SessionMiddleware(
            Starlette(routes=routes),
            self._provider.cookie_secret,
            session_cookie=f"{sessions.cookie}_pending",
            max_age=None,
            path=self._cookie_path,
            https_only=self._is_https,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"] if scope["type"] == "http" else ""
        answer = self._routes if path in self._paths else self._streamlit
        if path.startswith(_DOWNLOADS):
            try:
                self._sessions.caller(self._key(HTTPConnection(scope)))
            except BenchfleetError as error:
                answer = PlainTextResponse(str(error), status_code=403)
        await answer(scope, receive, send)

    def _key(self, request: HTTPConnection) -> str:
        return request.cookies.get(self._sessions.cookie, "")

    def _client(self) -> StarletteOAuth2App:
        return OAuth().register(
            "provider",
            client_id=self._provider.client_id,
            client_secret=self._provider.client_secret,
            server_metadata_url=self._provider.server_metadata_url,
            client_kwargs=_CLIENT_DEFAULTS | self._provider.client_kwargs,
        )

    def _to_page(self, link: str = "", failure: Failure | None = None) -> Response:
        if failure:
            link += f"{'&' if '?' in link else '?'}{FAILURE}={failure}"
        return RedirectResponse(self._provider.home + link, status_code=303)

    async def _log_in(self, request: Request) -> Response:
        asked, state = request.query_params.get(LINK, ""), secrets.token_urlsafe(24)
        link = asked if _PAGE_LINK.fullmatch(asked) else ""
        if self._sessions.find(self._key(request)):  # They have since logged in, in another tab.
            return self._to_page(link)
        try:
            to_provider: Response = await self._client().authorize_redirect(
                request, self._provider.redirect_uri, state=state
            )
        except Exception as error:  # Authlib passes on the errors of several libraries.
            _log.error("A login failed: cannot use the provider's server_metadata_url: %r", error)
            return self._to_page(link, Failure.PROVIDER)
        request.session["state"] = state
        self._links.append((state, link))
        return to_provider

    async def _come_back(self, request: Request) -> Response:
        given, client = request.query_params, self._client()
        state = given.get("state") or request.session.get("state", "")  # A refusal may lack it.
        link = dict(self._links).get(state, "")
        if "error" in given:
            reason = given["error"], given.get("error_description")
            _log.warning("The provider refused a login: %r, %r", *reason)
            return self._to_page(link, Failure.REFUSED)
        if "code" not in given:  # The provider also sends a visitor here after a logout.
            return self._to_page()
        if not await client.framework.get_state_data(request.session, state):
            return self._to_page(link, Failure.EXPIRED)
        try:
            issuer = (await client.load_server_metadata())["issuer"]
            # Authlib always checks the signature, the nonce and the expiry.
            expected = {"iss": {"value": issuer}, "aud": {"value": self._provider.client_id}}
            token = await client.authorize_access_token(request, claims_options=expected)
            key = self._sessions.start(token["userinfo"], token["id_token"])
        except Exception as error:
            _log.error("A login failed: the provider gave no valid ID token: %r", error)
            return self._to_page(link, Failure.PROVIDER)
        self._sessions.end(self._key(request))  # Other tabs may still show an earlier person.
        response = self._to_page(link)
        response.set_cookie(
            self._sessions.cookie,
            key,
            max_age=LIFETIME_SECONDS,
            path=self._cookie_path,
            secure=self._is_https,
            httponly=True,
            samesite="lax",
        )
        return response

    async def _log_out(self, request: Request) -> Response:
        if not (session := self._sessions.end(self._key(request))):
            return self._to_page()
        try:
            metadata = await self._client().load_server_metadata()
        except Exception as error:
            _log.error("A visitor has logged out here, but not at the provider: %r", error)
            return self._to_page()
        if not (endpoint := metadata.get("end_session_endpoint")):
            return self._to_page()
        parameters = {
            "client_id": self._provider.client_id,
            "id_token_hint": session.id_token,
            "post_logout_redirect_uri": self._provider.redirect_uri,
        }
        return RedirectResponse(add_params_to_uri(endpoint, parameters), status_code=303)
