"""The Python API. docs/api.md has an example."""

import math
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Self

from benchfleet.agent.errors import BadInput, BenchfleetError
from benchfleet.orchestrator import api_arguments as arguments
from benchfleet.orchestrator.api_arguments import checked_call
from benchfleet.orchestrator.model.options import Place, Selection
from benchfleet.orchestrator.model.runs import Run as RunRecord
from benchfleet.orchestrator.reports.csv import flatten
from benchfleet.orchestrator.reports.nodes import node_table
from benchfleet.orchestrator.reports.results import result_table
from benchfleet.orchestrator.reports.table import Table
from benchfleet.orchestrator.services import following
from benchfleet.orchestrator.services.opening import open_lab

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["BadInput", "BenchfleetError", "Client", "RunRecord"]


class Client:
    """Starts runs and reads results, through one database or one server."""

    @checked_call
    def __init__(self, db: str | None = None, *, token: str | None = None) -> None:
        """Open a database's URL, or a server's with a token, which is by default BENCHFLEET_TOKEN.

        Without a URL: BENCHFLEET_URL, else BENCHFLEET_DB, else SQLite in the data folder.
        """
        if not isinstance(db, str | None):  # The value is not shown: it may hold a password.
            raise BadInput("db must be a string: sqlite:///FILE or postgresql://USER@HOST/NAME")
        if not isinstance(token, str | None):
            raise BadInput("token must be a string")
        self._lab = open_lab(db, token)
        if self._lab.is_remote:
            self._lab.runs.on_fleet()  # So that a wrong address or token shows here.
        else:
            self._lab.maintenance.open()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._lab.__exit__()

    def submit(self, *patterns: str, **options: Any) -> int:
        """Queue a run on the fleet, and return its id. The options are those of `run`."""
        return self._lab.runs.submit(arguments.run_options(patterns, options))[0].id

    @checked_call
    def wait(self, run: int, timeout: float | str | timedelta | None = None) -> RunRecord:
        """Return the run once it has ended, in whatever state. TimeoutError leaves it running."""
        limit = math.inf if timeout is None else arguments.seconds("timeout", timeout)
        return following.follow(self._lab, arguments.run_id(run), _ignore, limit)

    def run(self, *patterns: str, local: bool = False, **options: Any) -> RunRecord:
        """Submit and wait; with no fleet, or with `local`, measure this machine.

        The options are on, profile, threads, isa, precision, time_limit, one_per_cpu, timeout
        and offline_wait. Each takes what the command line takes, such as threads="1,4,all" or
        timeout="3m". Threads may also be a number or a list, and a time may be a number of
        seconds or a timedelta.
        """
        asked, here = arguments.run_options(patterns, options), arguments.flag("local", local)
        return self._lab.runs.measure(asked, Place(here), _ignore)[0]

    @checked_call
    def cancel(self, run: int) -> bool:
        """Stop a run. Return False if it had already ended."""
        return self._lab.runs.cancel(arguments.run_id(run))

    @checked_call
    def results(
        self,
        *patterns: str,
        on: str = "",
        run: int | None = None,
        all: bool = False,
        metric: str | None = None,
    ) -> "pd.DataFrame":
        """Return a row for each result, with the columns of `benchfleet results --format csv`."""
        metrics = (name,) if (name := arguments.text("metric", metric)) else ()
        cases, selector = arguments.patterns(patterns), arguments.text("on", on)
        asked = Selection(patterns=cases, metrics=metrics, selector=selector)
        run_id = None if run is None else arguments.run_id(run)
        found = self._lab.results.find(asked, run_id, every=arguments.flag("all", all))
        return _frame(result_table(found.rows))

    @checked_call
    def nodes(self) -> "pd.DataFrame":
        """Return a row for each node, with the columns of `benchfleet nodes --format csv`."""
        return _frame(node_table(self._lab.nodes.listing().nodes))


def _ignore(run: RunRecord) -> None:
    pass


def _frame(table: Table[Any]) -> "pd.DataFrame":
    import pandas as pd  # Only here, since it takes half a second.

    empty = list(table.public.model_fields) if table.public and not table.rows else None
    return pd.DataFrame(list(map(flatten, table.records())), columns=empty)
