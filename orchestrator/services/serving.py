"""The two processes of a fleet, which run until they are stopped: its server and its agents."""

import logging
import re
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from benchfleet.agent.builds.environment import warn_of_withheld
from benchfleet.agent.cluster.access import Access
from benchfleet.agent.cluster.supervisor import supervise
from benchfleet.agent.errors import BadInput, BenchfleetError
from benchfleet.agent.machine.probe import host_name
from benchfleet.agent.node import NodeSettings
from benchfleet.orchestrator import jobs
from benchfleet.orchestrator.fleet import lease, selector, server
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
_NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?")  # What Ray takes as a label.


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
            server.fleet(database, access, listen, attach_to) as (held, cluster, address),
            while_up(address),
        ):
            coordinator = Coordinator(database, cluster, jobs.load, grace=_REJOINING)
            self._coordinate(coordinator, held, Chores(self._lab, daily_investigating))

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

    def join(
        self,
        head: str,
        access: Access,
        name: str | None,
        labels: Sequence[str],
        python: str,
        allow_projects: bool,
    ) -> None:
        """Join this machine to a fleet, and keep it there through outages."""
        if not _NAME.fullmatch(name := name or host_name()):
            raise BadInput(
                f'"{name}" cannot name a node: use up to 63 letters and digits, with . _ - inside'
            )
        if not (interpreter := shutil.which(python)):
            raise BadInput(f"--python: {python} is not a program")
        python = str(Path(interpreter).absolute())
        node = NodeSettings(name, dict(map(_label, labels)), python=python)
        if allow_projects:
            warn_of_withheld(node.variables)
        supervise(head, access, replace(node, allow_projects=allow_projects))


def _label(text: str) -> tuple[str, str]:
    key, _, value = (part.strip() for part in text.partition("="))
    if not (_NAME.fullmatch(key) and value and "," not in value):
        raise BadInput(f'--label "{text}" is not KEY=VALUE, with no comma')
    if key.lower() in selector.BUILT_IN_KEYS:
        raise BadInput(f'--label "{text}": selectors already know every node\'s {key}')
    return key, value
