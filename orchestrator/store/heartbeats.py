"""Renewals of leases on SQLite, which are kept beside the database.

SQLite has one writer, so a renewal in the table would wait behind a large import, and the lease
would run out. A heartbeat is an empty file whose modification time is when its lease ends.
"""

import hashlib
import os
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from sqlalchemy import URL

from benchfleet.orchestrator.store import sqlite_file


def extend(url: URL, lease: str, holder: str, until: datetime) -> None:
    sqlite_file.create_companion(path := _path(url, lease, holder), sqlite_file.file_of(url))
    os.utime(path, (until.timestamp(), until.timestamp()))


def expiry(url: URL, lease: str, holder: str, stored: datetime) -> datetime:
    """Return when a lease ends, given the time that its row has."""
    if url.get_backend_name() != "sqlite":
        return stored
    try:
        # NFS asks the server when a file is opened. Otherwise its times may be a minute old.
        with _path(url, lease, holder).open("rb") as file:
            renewed = os.fstat(file.fileno()).st_mtime
    except FileNotFoundError:
        return stored
    except PermissionError:  # Another user's, whose group is not ours.
        renewed = _path(url, lease, holder).stat().st_mtime
    return max(stored, datetime.fromtimestamp(renewed, UTC))


def remove(url: URL, lease: str, holder: str) -> None:
    if url.get_backend_name() == "sqlite":
        with suppress(OSError):  # There is none, or it is another user's in a sticky folder.
            _path(url, lease, holder).unlink()


def _path(url: URL, lease: str, holder: str) -> Path:
    file = sqlite_file.file_of(url)
    key = hashlib.sha256(repr((lease, holder)).encode()).hexdigest()[:16]
    return file.with_name(f"{file.name}.lease-{key}")
