"""Chooses between a database and a server."""

import os

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.model.access import URL_VARIABLE
from benchfleet.orchestrator.services import Lab


def open_lab(url: str | None = None, token: str | None = None) -> Lab:
    """Return the lab at a database's or a server's URL. By default, BENCHFLEET_URL goes first."""
    address = url or os.environ.get(URL_VARIABLE)
    if not address or (url and not url.lower().startswith(("http://", "https://"))):
        return Lab(url)
    from benchfleet.orchestrator.services.remote import RemoteLab

    return RemoteLab(address, token)


def require_database(url: str | None) -> None:
    """Refuse to fall back on this machine's own database, where the user means a server's."""
    if os.environ.get(URL_VARIABLE) and not (url or os.environ.get("BENCHFLEET_DB")):
        raise BadInput(
            f"this command needs the database itself: give --db, or unset {URL_VARIABLE}"
        )
