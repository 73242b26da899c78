"""The Python API. docs/api.md has an example."""

import math
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, Self

import pandas as pd

from benchfleet.agent.errors import BadInput, BenchfleetError
from benchfleet.orchestrator import api_arguments as arguments
from benchfleet.orchestrator.api_arguments import checked_call
from benchfleet.orchestrator.fleet import client
from benchfleet.orchestrator.records import RunRecord
from benchfleet.orchestrator.reports.csv import flatten
from benchfleet.orchestrator.reports.sheet import Row
from benchfleet.orchestrator.store.database import Database
from benchfleet.orchestrator.views import fleet, results

__all__ = ["BadInput", "BenchfleetError", "Client", "RunRecord"]


class Client:
    """Starts runs and reads results, through one database."""

    @checked_call
    def __init__(self, db: str | None = None) -> None:
        """Open the database at a URL. Default: BENCHFLEET_DB, else SQLite in the data folder."""
        if not isinstance(db, str | None):  # The value is not shown: it may hold a password.
            raise BadInput("db must be a string: sqlite:///FILE or postgresql://USER@HOST/NAME")
        self._database = Database(db)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()

    def submit(self, *patterns: str, **options: Any) -> int:
        """Queue a run on the fleet, and return its id. The options are those of `run`."""
        return client.submit(self._database, arguments.request(patterns, options))

    @checked_call
    def wait(self, run: int, timeout: float | str | timedelta | None = None) -> RunRecord:
        """Return the run once it has ended, in whatever state. TimeoutError leaves it running."""
        limit = math.inf if timeout is None else arguments.seconds("timeout", timeout)
        return client.follow(self._database, arguments.run_id(run), _ignore, limit)

    def run(self, *patterns: str, local: bool = False, **options: Any) -> RunRecord:
        """Submit and wait; with no fleet, or with `local`, measure this machine.

        The options are on, profile, threads, isa, one_per_cpu, timeout and offline_wait. Each
        takes what the command line takes, such as threads="1,4,all" or timeout="3m". Threads
        may also be a number or a list, and a time may be a number of seconds or a timedelta.
        """
        request, here = arguments.request(patterns, options), arguments.flag("local", local)
        return client.carry_out(self._database, request, _ignore, local=here)

    @checked_call
    def cancel(self, run: int) -> bool:
        """Stop a run. Return False if it had already ended."""
        return client.cancel(self._database, arguments.run_id(run))

    @checked_call
    def results(
        self, *patterns: str, on: str = "", run: int | None = None, all: bool = False
    ) -> pd.DataFrame:
        """Return a row for each result, with the columns of `benchfleet results --format csv`."""
        cases, selector = arguments.patterns(patterns), arguments.text("on", on)
        run_id = None if run is None else arguments.run_id(run)
        every = arguments.flag("all", all)
        with self._database.reading() as transaction:
            found = results.look_up(transaction, cases, selector, run_id, every=every)
            return _frame(results.result_rows(transaction, found), results.MAIN_FIELDS)

    @checked_call
    def nodes(self) -> pd.DataFrame:
        """Return a row for each node, with the columns of `benchfleet nodes --format csv`."""
        with self._database.reading() as transaction:
            return _frame(fleet.node_sheet(transaction).rows, ("name", "state", "cpu"))


def _ignore(run: RunRecord) -> None:
    pass


def _frame(rows: Sequence[Row], always: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame([flatten(row) for row in rows], columns=None if rows else list(always))
