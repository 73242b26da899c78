"""A PostgreSQL server of one's own."""

import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import psycopg


def programs():
    """The folder with initdb; Debian keeps it off the PATH."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    return found and Path(found).parent


class Postgres:
    """It listens on a private socket, and on `host` if one is given. `prefix` wraps the server."""

    def __init__(
        self, host="", prefix=(), durable=False, under="/tmp", port=5432, network_login="trust"
    ):
        self.port = port
        self.folder = Path(tempfile.mkdtemp(prefix="bf-pg-", dir=under))
        self._numbers, self._host = itertools.count(), host
        # PostgreSQL refuses to run as root.
        self._prefix = list(prefix)
        if os.getuid() == 0:
            self._prefix += ["runuser", "-u", "postgres", "--"]
            shutil.chown(self.folder, "postgres")
        logins = "--auth-local=trust", f"--auth-host={network_login}"
        self._run("initdb", "--no-sync", *logins, "--username=postgres", "--encoding=UTF8")
        with (self.folder / "data/postgresql.conf").open("a") as settings:
            print(f"listen_addresses = '{host}'\nport = {port}\nfsync = {durable}", file=settings)
            print(f"unix_socket_directories = '{self.folder}'", file=settings)
        with (self.folder / "data/pg_hba.conf").open("a") as rules:
            print(f"host all all samenet {network_login}", file=rules)
        self.start()

    def _run(self, name, *arguments):
        command = [*self._prefix, programs() / name, "-D", self.folder / "data", *arguments]
        subprocess.run(command, check=True, capture_output=True, cwd=self.folder)

    def start(self):
        self._run("pg_ctl", "start", "--wait", "--log", self.folder / "log")

    def stop(self):
        if (self.folder / "data/postmaster.pid").exists():
            self._run("pg_ctl", "stop", "--mode=immediate")

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)

    def execute(self, statement, database="postgres"):
        url = f"postgresql://postgres@/{database}?host={self.folder}"
        with psycopg.connect(url, port=self.port, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def drop(self, url):
        self.execute(f"DROP DATABASE {urlsplit(url).path[1:]} WITH (FORCE)")

    def new_database(self, like="postgresql:///template1"):
        """Its URL, through the socket. It starts as a copy of the database with the URL `like`."""
        name = f"test{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name} TEMPLATE {urlsplit(like).path[1:]}")
        return f"postgresql://postgres@/{name}?host={self.folder}"
