"""A fleet's server, which runs until it is stopped."""

import logging
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import NoReturn

from benchfleet.agent.cluster.access import Access
from benchfleet.agent.errors import BenchfleetError
from benchfleet.orchestrator import jobs
from benchfleet.orchestrator.fleet import lease, server
from benchfleet.orchestrator.fleet.coordinator import Coordinator
from benchfleet.orchestrator.services import Service, webhook
from benchfleet.orchestrator.services.chores import Chores
from benchfleet.orchestrator.services.run_requests import of_sources
from benchfleet.orchestrator.services.sources import clones
from benchfleet.orchestrator.store import runs
from benchfleet.orchestrator.store.database import DatabaseUnavailable
from benchfleet.orchestrator.store.waiting import open_when_up

_log = logging.getLogger(__name__)
_REJOINING = 45  # Seconds that agents may take to find a head that has restarted.


class Serving(Service):
    def serve(
        self,
        access: Access,
        listen: tuple[str, int],
        attach_to: str | None,
        daily_investigating: float,
        while_up: Callable[[str], AbstractContextManager[object]],
    ) -> NoReturn:
        """Start a Ray head, or join the cluster at `attach_to`.

        `while_up` gets the head's address, and is entered for as long as the fleet is served.
        """
        webhook.configured()
        self._lab._database = database = self._lab._up_to_date(open_when_up(self._lab.url))
        with (
            server.fleet(database, access, listen, attach_to) as (held, cluster, head),
            while_up(head.address),
        ):
            coordinator = Coordinator(database, cluster, jobs.load, grace=_REJOINING)
            self._coordinate(coordinator, held, Chores(self._lab, daily_investigating, head))

    def _coordinate(self, coordinator: Coordinator, held: lease.Lease, chores: Chores) -> NoReturn:
        away = False
        while True:
            try:
                if held.is_lost():
                    break
                chores.do_those_due()
                for run in coordinator.step():
                    chores.after_run(run)
            except DatabaseUnavailable as error:
                if not away:
                    _log.info("%s. Finished rounds are held until it is back.", error)
                away = True
                time.sleep(1)
            else:
                if away:
                    _log.info("the database is back")
                away = False
        raise BenchfleetError(
            "another coordinator took over while this one could not renew its lease"
        )

    def fetch_waiting(self) -> None:
        """Give each queued run of a git URL its sources."""
        with self._database.reading() as transaction:
            waiting = runs.awaiting_jobs(transaction, None)
        for run in waiting:
            try:
                if isinstance(request := jobs.load(run.request), jobs.BranchRun):
                    fetched = self._fetch(request).submission()
                    with self._database.writing() as transaction:
                        runs.set_request(transaction, run.id, fetched)
            except DatabaseUnavailable:
                raise
            except Exception as error:  # One run that cannot be fetched stops no other.
                with self._database.writing() as transaction:
                    runs.fail(transaction, run.id, str(error))

    def _fetch(self, request: jobs.BranchRun) -> jobs.ProjectRun:
        request.check()
        try:
            checkout = clones.fetched(request.repository, request.branch)
            packed = checkout.on_branch(checkout.repository.commit("HEAD"), request.branch)
        except (BenchfleetError, OSError) as error:
            raise BenchfleetError(f"{request.repository}: {error}") from None
        if not request.branch:  # The clone is detached, but a remote's HEAD is its main branch.
            packed = replace(packed, source=replace(packed.source, feeds_history=True))
        sources = checkout.upload(self._lab, [packed])
        return of_sources(jobs.ProjectRun, request, sources, **vars(checkout.origin()))
