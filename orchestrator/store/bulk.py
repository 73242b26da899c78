"""Inserts many rows quickly, since on SQLite every other writer waits meanwhile."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Table, insert

from benchfleet.orchestrator.store.database import Transaction


def insert_columns(
    transaction: Transaction, table: Table, columns: Mapping[str, Sequence[Any]]
) -> None:
    """Insert rows that are given as a list of values for each column's key.

    It sets no default that only Python knows.
    """
    filled = {key: cells for key, cells in columns.items() if cells.count(None) < len(cells)}
    connection = transaction.connection()
    if connection.dialect.name != "sqlite":
        rows = zip(*filled.values(), strict=True)
        connection.execute(insert(table), [dict(zip(filled, row, strict=True)) for row in rows])
        return
    # SQLAlchemy's work for each row would take several times as long as SQLite's.
    dialect, stored = connection.dialect, []
    for key, cells in filled.items():
        if convert := table.c[key].type.dialect_impl(dialect).bind_processor(dialect):
            distinct = {id(cell): cell for cell in cells}
            converted = {identity: convert(cell) for identity, cell in distinct.items()}
            cells = [converted[id(cell)] for cell in cells]
        stored.append(cells)
    names, places = ", ".join(table.c[key].name for key in filled), ", ".join("?" * len(filled))
    statement = f"INSERT INTO {table.name} ({names}) VALUES ({places})"
    connection.exec_driver_sql(statement, list(zip(*stored, strict=True)))
