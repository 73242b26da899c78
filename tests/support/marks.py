"""Marks that leave part of a slow test's matrix to `make test-full`."""

import pytest


def exhaustive(values):
    return [pytest.param(value, marks=pytest.mark.full) for value in values]


sqlite_only_in_full = pytest.mark.parametrize(
    "database_url", [*exhaustive(["sqlite"]), "postgresql"], indirect=True
)
postgresql_only_in_full = pytest.mark.parametrize(
    "database_url", ["sqlite", *exhaustive(["postgresql"])], indirect=True
)
