"""Carries out queued runs, a round at a time on each node.

All that matters is in the database, so a new coordinator goes on where a dead one stopped.
In memory there are only the rounds in flight, and a lost one is simply run again.
"""

import logging
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from benchfleet.agent.errors import BadInput, BenchfleetError
from benchfleet.orchestrator.analysis import noise
from benchfleet.orchestrator.fleet import planning, work
from benchfleet.orchestrator.fleet.cluster import Cluster, Lost, Ticket
from benchfleet.orchestrator.fleet.decisions import decide, put_off_until
from benchfleet.orchestrator.fleet.roster import Roster
from benchfleet.orchestrator.records import NodeRecord, OpenJob, RunRecord, State
from benchfleet.orchestrator.store import jobs, nodes, rounds, runs
from benchfleet.orchestrator.store.database import Database, DatabaseUnavailable, Transaction, now

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Flight:
    node: str
    member: str
    assignment: work.Assignment
    deadline: float


class Coordinator:
    def __init__(
        self, database: Database, cluster: Cluster, only_run: int | None = None, grace: float = 0
    ) -> None:
        """With `only_run`, it serves that local run and leaves the fleet's alone.

        For `grace` seconds it takes no absent node for gone, since it may be joining again.
        """
        self._settled_at = time.monotonic() + grace
        self._database, self._cluster, self._only_run = database, cluster, only_run
        self.roster = Roster(database, cluster, fleet=only_run is None)
        self._flights: dict[Ticket, Flight] = {}
        self._answers: dict[Ticket, object] = {}  # Kept while the database is away.

    def step(self, wait: float = 0.1) -> list[int]:
        """Do all that can be done now, and return the runs that ended. If it raises, call again."""
        self._answers |= self._cluster.collect(0 if self._answers else wait)
        self.roster.look(now=any(isinstance(one, Lost) for one in self._answers.values()))
        for ticket, answer in list(self._answers.items()):
            if self.roster.expects(ticket):
                self.roster.hear(ticket, answer)
            elif ticket in self._flights:
                with self._costing_only(self._flights[ticket].assignment.job):
                    self._land(self._flights[ticket], answer)
                del self._flights[ticket]
            del self._answers[ticket]
        with self._database.reading() as transaction:
            if not (self._flights or runs.any_open(transaction, self._only_run)):
                return []  # An idle fleet costs one query a step.
        self._admit()
        self._dispatch()
        with self._database.reading() as transaction:
            finished = runs.finished(transaction, self._only_run)
        for run in finished:
            with self._database.writing() as transaction:
                runs.conclude(transaction, run)
            _log.info("run %d has ended", run.id)
        return [run.id for run in finished]

    def _admit(self) -> None:
        """Give each new run its jobs."""
        with self._database.reading() as transaction:
            new = runs.awaiting_jobs(transaction, self._only_run)
            waiting = [run for run in new if not run.request.unfetched]
            known = nodes.list_nodes(transaction) if waiting else []
            load = Counter(job.node for job in jobs.open_jobs(transaction, None)) if waiting else {}
        known.sort(key=lambda node: load.get(node.name, 0))
        absent = any(node.state == "offline" for node in known)
        for run in waiting:
            if (
                (run.request.one_per_cpu or run.request.gate)
                and absent
                and time.monotonic() < self._settled_at
            ):
                continue
            try:
                with self._database.writing() as transaction:
                    if chosen := self._targets(run, known):
                        runs.add_jobs(transaction, run.id, chosen)
                        _log.info("run %d starts on %d nodes", run.id, len(chosen))
            except DatabaseUnavailable:
                raise
            except Exception as error:  # One run that cannot be handled stops no other.
                with self._database.writing() as transaction:
                    runs.end(transaction, run.id, State.FAILED, _cause(error))

    def _targets(self, run: RunRecord, known: list[NodeRecord]) -> list[NodeRecord]:
        if run.unreadable:
            raise BadInput(run.unreadable)
        planning.check(run.request)
        if run.local:
            return [node for node in known if node.name in self.roster.online]
        return planning.targets(run.request, [node for node in known if node.in_fleet])

    def _dispatch(self) -> None:
        with self._database.reading() as transaction:
            open_jobs = jobs.open_jobs(transaction, self._only_run)
            resting = nodes.resting(transaction) if self._only_run is None else {}
            moment = now(transaction)
        self._recall({job.id for job in open_jobs})
        busy = {flight.node for flight in self._flights.values()}
        decisions = decide(open_jobs, self.roster.online, busy, resting, moment)
        if time.monotonic() < self._settled_at:
            decisions.give_up = [it for it in decisions.give_up if it[0].node in resting]
        if decisions.wait or decisions.stop_waiting or decisions.give_up:
            with self._database.writing() as transaction:
                for job, reason in decisions.wait:
                    jobs.wait_for_node(transaction, job.id, reason)
                for job in decisions.stop_waiting:
                    jobs.stop_waiting(transaction, job.id)
                for job, reason in decisions.give_up:
                    jobs.fail(transaction, job.id, reason)
        for job in decisions.start:
            with self._costing_only(job.id):
                self._start(job)

    @contextmanager
    def _costing_only(self, job: int) -> Iterator[None]:
        """A job that cannot be handled, such as one planned by another version, stops no other."""
        try:
            yield
        except DatabaseUnavailable:
            raise
        except Exception as error:
            with self._database.writing() as transaction:
                jobs.fail(transaction, job, _cause(error))

    def _start(self, job: OpenJob) -> None:
        with self._database.writing() as transaction:
            assignment = work.next_round(transaction, job.id)
        if assignment:
            deadline = time.monotonic() + assignment.longest
            member = self.roster.online[job.node]
            ticket = self._cluster.start(member, assignment.task, assignment.request)
            self._flights[ticket] = Flight(job.node, member, assignment, deadline)

    def _recall(self, wanted: set[int]) -> None:
        """Stop the rounds of jobs that have ended, and those that will never answer."""
        for ticket, flight in list(self._flights.items()):
            if flight.assignment.job in wanted:
                if self.roster.online.get(flight.node) != flight.member:
                    self._land(flight, Lost("the node went offline"))
                elif time.monotonic() > flight.deadline:
                    self._land(flight, Lost("the node stopped answering"))
                else:
                    continue
            self._cluster.cancel(ticket)
            del self._flights[ticket]

    def _land(self, flight: Flight, answer: object) -> None:
        job, number = flight.assignment.job, flight.assignment.number
        with self._database.writing() as transaction:
            if isinstance(answer, Lost):
                _log.info("%s lost a round: %s", flight.node, answer.cause)
                jobs.lose_round(transaction, job, answer.cause)
                return
            past, seen = rounds.past_noise(transaction, flight.node), work.report_of(answer).noise
            doubt = noise.doubt(seen, past) if seen and flight.assignment.may_put_off else None
            by_habit = self._only_run is None and len(past) >= noise.ENOUGH_PAST
            if not (doubt and by_habit and self._put_off(transaction, job, doubt)):
                work.commit(transaction, job, number, answer, doubt)

    def _put_off(self, transaction: Transaction, job: int, doubt: str) -> bool:
        """Drop a disturbed round and try it later, unless the job has waited long enough."""
        if until := put_off_until(jobs.put_off_since(transaction, job), now(transaction)):
            jobs.put_off(transaction, job, doubt, until)
        return until is not None


def _cause(error: Exception) -> str:
    """Return the reason to store for an error. An unexpected one is logged with its traceback."""
    if isinstance(error, BenchfleetError):
        return str(error)
    _log.error("an unexpected error", exc_info=error)
    return f"{type(error).__name__}: {error}"
