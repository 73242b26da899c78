"""Builds the application, and serves it from a thread."""

import gc
import json
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from fastapi.routing import APIRoute

from benchfleet.agent import VERSION
from benchfleet.agent.errors import BenchfleetError
from benchfleet.orchestrator.model.logs import log_to_stderr
from benchfleet.orchestrator.services import Lab
from benchfleet.orchestrator.web.calls import Threads
from benchfleet.orchestrator.web.deadlines import PATIENCE, ImpatientProtocol
from benchfleet.orchestrator.web.doorkeeper import Doorkeeper
from benchfleet.orchestrator.web.errors import handle_errors
from benchfleet.orchestrator.web.routes import (
    UPLOAD_PATHS,
    alerts,
    checks,
    gates,
    monitoring,
    nodes,
    rankings,
    results,
    runs,
    schedules,
    tokens,
)

ROUTERS = [
    module.router
    for module in (
        runs,
        gates,
        rankings,
        checks,
        results,
        nodes,
        alerts,
        schedules,
        tokens,
        monitoring,
    )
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


@contextmanager
def serving(
    lab: Lab, listener: socket.socket, certificate: Path | None = None, key: Path | None = None
) -> Iterator[None]:
    """Answer requests for as long as the block lasts."""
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
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="http", daemon=True)
    gc.freeze()  # Or each full collection would walk every module, while requests wait.
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(2 * _STOPPING_SECONDS)


def main() -> None:
    """Serve as web/process.py asks, until the standard input ends."""
    database, descriptor, *tls = json.loads(sys.stdin.readline())
    log_to_stderr()
    gc.set_threshold(50_000)
    sys.setswitchinterval(0.001)  # A short request waits that long for a slow one, at each query.
    with Lab(database) as lab:
        with suppress(BenchfleetError):  # Each request then tries again, and says why it fails.
            lab.maintenance.open(create=False)
        with serving(lab, socket.socket(fileno=descriptor), *tls):
            sys.stdin.read()
