"""The two processes of a fleet, which run until they are stopped: its server and its agents."""

import hashlib
import logging
import re
import shutil
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NoReturn

from benchfleet.agent.cluster.access import Access
from benchfleet.agent.cluster.supervisor import supervise
from benchfleet.agent.errors import BadInput, BenchfleetError
from benchfleet.agent.folders import cache_folder
from benchfleet.agent.machine.probe import host_name
from benchfleet.agent.node import NodeSettings
from benchfleet.orchestrator import jobs
from benchfleet.orchestrator.fleet import lease, schedules, selector, server
from benchfleet.orchestrator.fleet.coordinator import Coordinator
from benchfleet.orchestrator.model.runs import Tell
from benchfleet.orchestrator.services import Service, webhook
from benchfleet.orchestrator.services.sources.checkout import Checkout
from benchfleet.orchestrator.services.sources.git import Repository
from benchfleet.orchestrator.store import runs
from benchfleet.orchestrator.store.database import DatabaseUnavailable
from benchfleet.orchestrator.store.waiting import open_when_up

_log = logging.getLogger(__name__)
_CHORES_EVERY = 2  # Seconds; each takes the write lock, so not at every step.
_REJOINING = 45  # Seconds that agents may take to find a head that has restarted.
_NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?")  # What Ray takes as a label.


class Serving(Service):
    def serve(
        self, access: Access, listen: tuple[str, int], attach_to: str | None, announce: Tell
    ) -> NoReturn:
        """Start a Ray head, or join the cluster at `attach_to`. `announce` gets its address."""
        webhook.configured()
        self._lab._database = database = open_when_up(self._lab.url)
        with server.fleet(database, access, listen, attach_to) as (held, cluster, address):
            announce(address)
            self._coordinate(Coordinator(database, cluster, jobs.load, grace=_REJOINING), held)

    def _coordinate(self, coordinator: Coordinator, held: lease.Lease) -> NoReturn:
        chores_due, away = 0.0, False
        detector, fetcher = ThreadPoolExecutor(1), ThreadPoolExecutor(1)  # No round waits for them.
        fetch = partial(_logging_errors, "fetch sources", self.fetch_waiting)
        detect = partial(_logging_errors, "look for changes", self._lab.detection.after_run)
        fetching = fetcher.submit(fetch)
        while not held.lost:
            try:
                if time.monotonic() >= chores_due:
                    schedules.fire_due(self._database, jobs.load)
                    with self._database.writing() as transaction:
                        runs.end_abandoned(transaction)
                    if fetching.done():
                        fetching = fetcher.submit(fetch)
                    chores_due = time.monotonic() + _CHORES_EVERY
                for run in coordinator.step():  # If this fails, the series' next run looks again.
                    detector.submit(detect, run)
            except DatabaseUnavailable as error:
                if not away:
                    _log.info("%s. Finished rounds are held until it is back.", error)
                # No gate could renew its lease meanwhile, so none is taken for abandoned at once.
                away, chores_due = True, time.monotonic() + lease.SECONDS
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
        key = hashlib.sha256(request.repository.encode()).hexdigest()[:16]
        folder = cache_folder() / "clones" / key
        try:
            Repository(folder).follow(request.repository, request.branch or "HEAD")
            checkout = Checkout(folder)
            packed = checkout.on_branch(checkout.repository.commit("HEAD"), request.branch)
        except (BenchfleetError, OSError) as error:
            raise BenchfleetError(f"{request.repository}: {error}") from None
        if not request.branch:  # The clone is detached, but a remote's HEAD is its main branch.
            packed = replace(packed, source=replace(packed.source, feeds_history=True))
        return checkout.request(self._database, jobs.ProjectRun, request, [packed])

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
        supervise(head, access, replace(node, allow_projects=allow_projects))


def _label(text: str) -> tuple[str, str]:
    key, _, value = (part.strip() for part in text.partition("="))
    if not (_NAME.fullmatch(key) and value and "," not in value):
        raise BadInput(f'--label "{text}" is not KEY=VALUE, with no comma')
    if key.lower() in selector.BUILT_IN_KEYS:
        raise BadInput(f'--label "{text}": selectors already know every node\'s {key}')
    return key, value


def _logging_errors(what: str, function: Callable[..., object], *arguments: object) -> None:
    try:
        function(*arguments)
    except Exception as error:
        unexpected = not isinstance(error, BenchfleetError)
        _log.warning("could not %s: %s", what, error, exc_info=unexpected)
