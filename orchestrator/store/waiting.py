"""Opening a database whose server may still be starting, as at boot."""

import logging
import os
import time

from psycopg import OperationalError, pq
from psycopg.conninfo import conninfo_attempts, make_conninfo
from sqlalchemy import make_url
from sqlalchemy.dialects.postgresql.psycopg import dialect

from benchfleet.orchestrator.store.database import Database, DatabaseUnavailable

_log = logging.getLogger(__name__)
_ASK_EVERY = 1  # Seconds.
# Only these say where the server is. With the rest, a wrong TLS setting would look like silence.
_ADDRESS_PARTS = ("host", "hostaddr", "port", "service", "user", "dbname")


def open_when_up(url: str | None) -> Database:
    """Open a database, waiting for as long as its server does not answer or is starting.

    What waiting cannot cure is raised at once: a wrong password, role, database or host name.
    """
    try:
        return Database(url)
    except DatabaseUnavailable as error:
        given = url or os.environ.get("BENCHFLEET_DB")
        if not given or make_url(given).get_backend_name() == "sqlite":
            raise
        if _server_is_down(given):
            _log.info("%s. Waiting for its server to come up.", str(error).rstrip("."))
    while _server_is_down(given):
        time.sleep(_ASK_EVERY)
    return Database(url)


def _server_is_down(url: str) -> bool:
    """Return whether PostgreSQL is silent or starting, by the check that pg_isready makes."""
    _, settings = dialect().create_connect_args(make_url(url))  # type: ignore[no-untyped-call]
    address = {part: settings[part] for part in _ADDRESS_PARTS if part in settings}
    try:
        attempts = conninfo_attempts(address | {"sslmode": "prefer", "connect_timeout": 5})
    except OperationalError:  # The host's name is unknown.
        return False
    answers = (pq.PGconn.ping(make_conninfo("", **attempt).encode()) for attempt in attempts)
    return all(answer in (pq.Ping.NO_RESPONSE, pq.Ping.REJECT) for answer in answers)
