"""Carries out queued runs, a round at a time on each node, whatever their kind.

All that matters is in the database, so a new coordinator goes on where a dead one stopped.
In memory there are only the rounds that are running, and a lost one is simply run again.
"""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from benchfleet.agent import tasks
from benchfleet.agent.errors import BenchfleetError
from benchfleet.agent.measure.messages import RoundReport
from benchfleet.orchestrator.analysis import noise
from benchfleet.orchestrator.fleet.cluster import Cluster, Lost, Ticket
from benchfleet.orchestrator.fleet.decisions import decide, postponed_until, priority_delay
from benchfleet.orchestrator.fleet.membership import Membership
from benchfleet.orchestrator.fleet.request import Loader, Request, Round
from benchfleet.orchestrator.model.enrolments import Absence
from benchfleet.orchestrator.model.runs import ActiveJob, OpenJob, Run, RunState
from benchfleet.orchestrator.model.wording import joined
from benchfleet.orchestrator.store import enrolments, jobs, leases, nodes, runs, series, variants
from benchfleet.orchestrator.store.database import Database, DatabaseUnavailable, Transaction, now

_log = logging.getLogger(__name__)
_FAILURES_SHOWN = 3  # In a run's reason; its jobs have them all.
_BACKGROUND_ROUND = 20  # Seconds. A round of timing ends by itself within that.
_BEING_INSTALLED = Absence("its agent is being installed")
_Requests = dict[int, tuple[Run, Request]]  # The open runs, by id.
_Fail = Callable[[Transaction, int, str], None]  # Fails a run or a job, with the reason.


@dataclass(frozen=True)
class RunningRound:
    job: ActiveJob
    request: Request
    member: str
    started: float
    deadline: float
    may_postpone: bool


class Coordinator:
    def __init__(
        self,
        database: Database,
        cluster: Cluster,
        load: Loader,
        only_run: int | None = None,
        grace: float = 0,
    ) -> None:
        """With `only_run`, it serves that local run and leaves the fleet's alone.

        For `grace` seconds it takes no absent node for gone, since it may be joining again.
        """
        self._database, self._cluster, self._load = database, cluster, load
        self._only_run, self._settled_at = only_run, time.monotonic() + grace
        self.membership = Membership(database, cluster, fleet=only_run is None)
        self._running: dict[Ticket, RunningRound] = {}
        self._answers: dict[Ticket, object] = {}  # Kept while the database is away.
        # A round is late only if it was late then. Waiting for the database may take long since.
        self._collected_at = time.monotonic()

    def step(self, wait: float = 0.1) -> list[int]:
        """Do all that can be done now, and return the runs that ended. If it raises, call again."""
        self._answers |= self._cluster.collect(0 if self._answers else wait)
        self._collected_at = time.monotonic()
        any_lost = any(isinstance(answer, Lost) for answer in self._answers.values())
        self.membership.update(now=any_lost)
        for ticket, answer in list(self._answers.items()):
            if self.membership.expects(ticket):
                self.membership.admit(ticket, answer)
            elif ticket in self._running:
                self._store(self._running[ticket], answer)
                del self._running[ticket]
            del self._answers[ticket]
        with self._database.reading() as transaction:
            open_runs = runs.list_open(transaction, runs.in_scope(self._only_run), with_jobs=False)
        if not (self._running or open_runs):
            return []  # An idle fleet costs one query a step.
        requests: _Requests = {}
        for run in open_runs:
            with self._failing_alone(runs.fail, run.id):
                requests[run.id] = run, self._load(run.request)
        self._add_jobs(requests)
        self._dispatch(requests)
        with self._database.reading() as transaction:
            finished = runs.finished(transaction, self._only_run)
        for run in finished:
            with self._failing_alone(runs.fail, run.id):
                self._conclude(run)
        return [run.id for run in finished]

    @contextmanager
    def _failing_alone(self, fail: _Fail, number: int) -> Iterator[None]:
        """Fail a run or a job that cannot be handled, so that it stops no other."""
        try:
            yield
        except DatabaseUnavailable:
            raise
        except Exception as error:
            reason = str(error)
            if not isinstance(error, BenchfleetError):
                _log.exception("an unexpected error")
                reason = f"{type(error).__name__}: {error}"
            with self._database.writing() as transaction:
                fail(transaction, number, reason)

    def _add_jobs(self, requests: _Requests) -> None:
        with self._database.reading() as transaction:
            if not (new := runs.awaiting_jobs(transaction, self._only_run)):
                return
            load = Counter(job.node for job in jobs.open_jobs(transaction, None))
            known = sorted(nodes.list_nodes(transaction), key=lambda node: load[node.name])
        here = [node for node in known if node.name in self.membership.online]
        fleet = [node for node in known if node.in_fleet]
        rejoining = self._in_grace() and any(node.state == "offline" for node in known)
        for run, request in (requests[run.id] for run in new if run.id in requests):
            # Those that choose among nodes would choose badly while some are still joining.
            if not request.ready or (rejoining and (request.one_per_cpu or request.attended)):
                continue
            with self._failing_alone(runs.fail, run.id), self._database.writing() as transaction:
                request.check()
                if chosen := here if run.local else request.targets(fleet):
                    runs.add_jobs(transaction, run.id, chosen)
                    _log.info("run %d starts on %d nodes", run.id, len(chosen))

    def _in_grace(self) -> bool:
        return time.monotonic() < self._settled_at

    def _dispatch(self, requests: _Requests) -> None:
        with self._database.reading() as transaction:
            found = jobs.open_jobs(transaction, self._only_run)
            inactive = nodes.inactive(transaction) if self._only_run is None else {}
            absences, moment = self._absences(transaction, found), now(transaction)
        open_jobs = [_with_terms(job, *requests[job.run]) for job in found if job.run in requests]
        self._recall({job.id for job in open_jobs})
        busy = {running.job.node for running in self._running.values()}
        decisions = decide(open_jobs, self.membership.online, busy, inactive, moment, absences)
        if self._in_grace():
            decisions.give_up = [pair for pair in decisions.give_up if pair[0].node in inactive]
        if decisions.wait or decisions.stop_waiting or decisions.give_up:
            with self._database.writing() as transaction:
                for job, reason in decisions.wait:
                    jobs.wait_for_node(transaction, job.id, reason)
                for job in decisions.stop_waiting:
                    jobs.stop_waiting(transaction, job.id)
                for job, reason in decisions.give_up:
                    jobs.fail(transaction, job.id, reason)
        self._interrupt_background(decisions.wanted_nodes)
        for job in decisions.start:
            with self._failing_alone(jobs.fail, job.id):
                self._start(job, requests[job.run][1])

    def _absences(self, transaction: Transaction, open_jobs: list[OpenJob]) -> dict[str, Absence]:
        if self._only_run is not None:
            return {}
        away = {job.node for job in open_jobs} - self.membership.online.keys()
        of_slurm = enrolments.of_slurm(transaction) if away else {}
        paused = dict.fromkeys(leases.paused_nodes(transaction), _BEING_INSTALLED)
        return {name: of_slurm[name] for name in away & of_slurm.keys()} | paused

    def _start(self, chosen: OpenJob, request: Request) -> None:
        with self._database.writing() as transaction:
            if not (job := jobs.begin_round(transaction, chosen.id)):
                return
            due = request.next_round(transaction, replace(job, has_company=chosen.has_company))
            if due is None:
                jobs.finish(transaction, job.id)
            if not isinstance(due, Round):
                return
        member, started = self.membership.online[job.node], time.monotonic()
        ticket = self._cluster.start(member, tasks.do_round, due.function, due.request)
        times = started, started + due.longest
        self._running[ticket] = RunningRound(job, request, member, *times, due.may_postpone)

    def _interrupt_background(self, nodes: set[str]) -> None:
        """Stop a long background round, such as a build, where other work waits for it."""
        for ticket, running in list(self._running.items()):
            is_long = self._collected_at > running.started + _BACKGROUND_ROUND
            if running.request.background and running.job.node in nodes and is_long:
                self._store(running, Lost("it gave way to other work"))  # So that this has an end.
                self._cluster.cancel(ticket)
                del self._running[ticket]

    def _recall(self, wanted: set[int]) -> None:
        """Stop the rounds of jobs that have ended, and those that will never answer."""
        for ticket, running in list(self._running.items()):
            if running.job.id in wanted:
                if self.membership.online.get(running.job.node) != running.member:
                    self._store(running, Lost("the node went offline"))
                elif self._collected_at > running.deadline:
                    self._store(running, Lost("the node stopped answering"))
                else:
                    continue
            self._cluster.cancel(ticket)
            del self._running[ticket]

    def _store(self, running: RunningRound, answer: object) -> None:
        """Store a round, unless it is stored already, or was disturbed and can be tried later."""
        number, node = running.job.id, running.job.node
        with self._failing_alone(jobs.fail, number), self._database.writing() as transaction:
            if isinstance(answer, Lost):
                _log.info("%s lost a round: %s", node, answer.cause)
                jobs.lose_round(transaction, number, answer.cause)
                return
            assert isinstance(answer, RoundReport)
            past, seen = jobs.past_noise(transaction, node, noise.PAST_ROUNDS), answer.noise
            warning = noise.warning_for(seen, past) if seen and running.may_postpone else None
            known = self._only_run is None and len(past) >= noise.ENOUGH_PAST
            since = jobs.postponed_since(transaction, number)
            if warning and known and (until := postponed_until(since, now(transaction))):
                jobs.postpone(transaction, number, warning, until)
            else:
                commit_round(transaction, running.request, running.job, answer, warning)

    def _conclude(self, run: Run) -> None:
        failures = [f"{job.node}: {job.reason}" for job in run.jobs if job.state != RunState.DONE]
        rest = len(failures[_FAILURES_SHOWN:])
        reason = joined(*failures[:_FAILURES_SHOWN], rest and f"and {rest} more")
        state = RunState.FAILED if failures else RunState.DONE
        with self._database.writing() as transaction:
            if runs.end(transaction, run.id, state, reason or None):
                self._load(run.request).conclude(transaction, run)
            # Now, or whoever waits for the run could judge it by another toolchain's history.
            variants.separate(transaction, series.of_run(transaction, run.id))
        _log.info("run %d has ended", run.id)


def commit_round(
    transaction: Transaction,
    request: Request,
    job: ActiveJob,
    report: RoundReport[Any],
    warning: str | None,
) -> bool:
    """Store a job's round. Return False if it is stored already, or if the job has ended."""
    if current := jobs.at_round(transaction, job.id, job.round):
        request.store_round(transaction, current, report, warning)
        jobs.add_round(transaction, current, report, warning)
    return current is not None


def _with_terms(job: OpenJob, run: Run, request: Request) -> OpenJob:
    delay = priority_delay(attended=request.attended, scheduled=bool(run.schedule))
    started = job.started or request.takes_drained_nodes
    job = replace(job, background=request.background, started=started)
    return replace(job, priority_delay=delay, offline_wait=request.offline_wait)
