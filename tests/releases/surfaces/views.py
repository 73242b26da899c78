"""The SQL views' columns, with the rows that they show for the database of 0.1.0."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import psycopg
from releases.databases import FIRST_RELEASE
from releases.promises import PROSE

from support.in_process import benchfleet

VARYING = PROSE
QUERIES = (
    "SELECT * FROM latest_results ORDER BY case_name",
    "SELECT * FROM results_by_feature WHERE feature = 'avx2' AND op = 'sigmoid'",
)


def record_name(url):
    return "views_sqlite" if url.startswith("sqlite") else "views_postgresql"


def observe(url):
    """`url` names an empty database."""
    benchfleet("db", "restore", FIRST_RELEASE, "--db", url)
    with closing(_connect(url)) as connection:
        return {query: _rows(connection.execute(query)) for query in QUERIES}


def _connect(url):
    if url.startswith("sqlite"):
        return sqlite3.connect(url.removeprefix("sqlite:///"))
    return psycopg.connect(url)


def _rows(cursor):
    columns = [column[0] for column in cursor.description]
    return [dict(zip(columns, map(_plain, row), strict=True)) for row in cursor.fetchall()]


def _plain(value):
    if not isinstance(value, datetime):
        return value
    # PostgreSQL gives a time that has a zone in the server's own zone.
    return {"timestamp": (value.astimezone(UTC) if value.tzinfo else value).isoformat()}
