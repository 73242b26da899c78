"""Runs the dashboard's server. `benchfleet dashboard` starts it, and passes its settings."""

import logging
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import streamlit as st
from starlette.middleware import Middleware
from streamlit import cli_util, net_util, runtime

from benchfleet.dashboard import downloads
from benchfleet.dashboard.login_sessions import sessions
from benchfleet.dashboard.trailing_slash import DropTrailingSlash
from benchfleet.orchestrator.model.dashboard import Settings


def _streamlit_options(settings: Settings) -> dict[str, object]:
    return {
        "server.address": settings.host,  # Without it, Streamlit looks up the public address.
        "server.port": settings.port,
        "server.headless": True,
        "server.fileWatcherType": "none",
        "server.corsAllowedOrigins": settings.public_origins,
        "browser.gatherUsageStats": False,
        "browser.serverAddress": settings.host,
        "client.toolbarMode": "viewer",
        "client.showErrorDetails": "none",  # A traceback goes to the log, and not to visitors.
        "client.showErrorLinks": False,
        "theme.light.primaryColor": "#0072B2",
        "theme.dark.primaryColor": "#2F8FCB",
        "logger.hideWelcomeMessage": True,
    }


def serve(settings: Settings) -> None:
    # When a browser's origin is not one that Streamlit knows, it asks an outside service for the
    # machine's public address, to compare the two. No setting turns that off.
    net_util.get_external_ip = lambda: None  # type: ignore[assignment]
    net_util.get_internal_ip = lambda: None

    @asynccontextmanager
    async def on_start(_: st.App) -> AsyncIterator[None]:
        downloads.sweep_seldom(runtime.get_instance().media_file_mgr)
        if settings.page_to_open:
            cli_util.open_browser(settings.page_to_open)
        yield

    middleware = [Middleware(DropTrailingSlash)]
    if logins := sessions():
        from benchfleet.dashboard.login_routes import LoginRoutes  # Only a login needs Authlib.

        middleware.append(Middleware(LoginRoutes, logins))
    app = st.App(Path(__file__).with_name("app.py"), middleware=middleware, lifespan=on_start)
    app.run(config=_streamlit_options(settings))


if __name__ == "__main__":
    (log := logging.StreamHandler()).setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    logging.getLogger("benchfleet").addHandler(log)
    with suppress(KeyboardInterrupt):
        serve(Settings.model_validate_json(sys.argv[1]))
