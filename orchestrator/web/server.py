"""Builds the application, and serves it from a thread."""

import gc
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from fastapi.routing import APIRoute

from benchfleet.agent import VERSION
from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.services import Lab
from benchfleet.orchestrator.web.calls import Threads
from benchfleet.orchestrator.web.deadlines import PATIENCE, ImpatientProtocol
from benchfleet.orchestrator.web.doorkeeper import Doorkeeper
from benchfleet.orchestrator.web.errors import handle_errors
from benchfleet.orchestrator.web.routes import (
    UPLOAD_PATHS,
    alerts,
    gates,
    monitoring,
    nodes,
    results,
    runs,
    schedules,
    tokens,
)

ROUTERS = [
    module.router for module in (runs, gates, results, nodes, alerts, schedules, tokens, monitoring)
]
_SUMMARY = "Runs, gates, results, nodes and alerts of a lab. Reading needs the scope read."
_STOPPING_SECONDS = 3  # For the requests under way. Their clients try again.


def application(lab: Lab) -> FastAPI:
    # FastAPI's own description comes with pages that load their scripts from other hosts.
    app = FastAPI(title="benchfleet", summary=_SUMMARY, version=VERSION, openapi_url=None)
    app.state.lab, app.state.threads, app.state.waiting_reads = lab, Threads(), {}
    for router in ROUTERS:
        app.include_router(router)
    routes = (route for router in ROUTERS for route in router.routes)
    handle_errors(app, [route for route in routes if isinstance(route, APIRoute)])
    app.add_middleware(Doorkeeper, lab=lab, upload_paths=UPLOAD_PATHS)
    return app


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        raise BadInput(f"cannot listen on {host}:{port}: {error.strerror}") from None


def check_certificate(certificate: Path | None, key: Path | None) -> None:
    if key and not certificate:
        raise BadInput("--http-key needs --http-cert")
    try:
        if certificate:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise BadInput(f"cannot use the certificate {certificate} and its key: {error}") from None


@contextmanager
def serving(
    lab: Lab, listener: socket.socket, certificate: Path | None = None, key: Path | None = None
) -> Iterator[str]:
    """Answer requests for as long as the block lasts, and yield the API's address."""
    config = uvicorn.Config(
        application(lab),
        ssl_certfile=certificate,
        ssl_keyfile=key,
        http=ImpatientProtocol,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=PATIENCE,
        timeout_graceful_shutdown=_STOPPING_SECONDS,
    )
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Connections inherit it.
    server, (host, port) = uvicorn.Server(config), listener.getsockname()[:2]
    thread = threading.Thread(target=server.run, args=([listener],), name="http", daemon=True)
    gc.freeze()  # Or each full collection would walk all of Ray and SciPy, while requests wait.
    thread.start()
    try:
        yield f"http{'s' if certificate else ''}://{f'[{host}]' if ':' in host else host}:{port}"
    finally:
        server.should_exit = True
        thread.join(2 * _STOPPING_SECONDS)
