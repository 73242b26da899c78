"""The Python API. docs/api.md has an example."""

import math
from collections.abc import Sequence
from typing import Any, Self

import pandas as pd

from benchfleet.agent.errors import BadInput, BenchfleetError
from benchfleet.kernels.case import Threads
from benchfleet.orchestrator.fleet import client
from benchfleet.orchestrator.records import Profile, Request, RunRecord
from benchfleet.orchestrator.reports.csv import flatten
from benchfleet.orchestrator.reports.sheet import Row
from benchfleet.orchestrator.store.database import Database
from benchfleet.orchestrator.views import fleet, results

__all__ = ["BadInput", "BenchfleetError", "Client", "RunRecord"]


class Client:
    def __init__(self, db: str | None = None) -> None:
        """`db` is a URL. Default: BENCHFLEET_DB, else SQLite in the data folder."""
        self._database = Database(db)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()

    def submit(self, *patterns: str, **options: Any) -> int:
        """Queue a run on the fleet, and return its id. The options are those of `run`."""
        return client.submit(self._database, _request(patterns, **options))

    def wait(self, run: int, timeout: float | None = None) -> RunRecord:
        """The run once it has ended, in whatever state. TimeoutError leaves it running."""
        return client.follow(self._database, run, _ignore, math.inf if timeout is None else timeout)

    def run(self, *patterns: str, local: bool = False, **options: Any) -> RunRecord:
        """Submit and wait; with no fleet, or with `local`, measure this machine.

        Options: on (a selector), profile, threads (a list), isa, one_per_cpu, and in seconds,
        timeout and offline_wait.
        """
        return client.carry_out(self._database, _request(patterns, **options), _ignore, local=local)

    def cancel(self, run: int) -> bool:
        """False if it had ended."""
        return client.cancel(self._database, run)

    def results(
        self, *patterns: str, on: str = "", run: int | None = None, all: bool = False
    ) -> pd.DataFrame:
        """A row for each result, with the columns of `benchfleet results --format csv`."""
        with self._database.reading() as transaction:
            found = results.look_up(transaction, patterns, on, run, every=all)
            return _frame(results.result_rows(transaction, found), results.MAIN_FIELDS)

    def nodes(self) -> pd.DataFrame:
        with self._database.reading() as transaction:
            return _frame(fleet.node_sheet(transaction).rows, ("name", "state", "cpu"))


def _request(
    patterns: Sequence[str],
    *,
    on: str = "",
    profile: str = "quick",
    threads: Sequence[Threads] = (),
    isa: str | None = None,
    one_per_cpu: bool = False,
    timeout: float = Request.case_timeout,
    offline_wait: float = Request.offline_wait,
) -> Request:
    if profile not in tuple(Profile):
        raise BadInput(f'unknown profile "{profile}": use {" or ".join(Profile)}')
    what = tuple(patterns), Profile(profile), tuple(threads), isa
    return Request(*what, on, one_per_cpu, case_timeout=timeout, offline_wait=offline_wait)


def _ignore(run: RunRecord) -> None:
    pass


def _frame(rows: Sequence[Row], always: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame([flatten(row) for row in rows], columns=None if rows else list(always))
