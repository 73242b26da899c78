"""A check's job: the node's own parts, its links, another look at any suspect, and the soak."""

import hashlib
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import Any

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats.entry import Entry, KnownCpu, Origin
from benchfleet.agent.measure.messages import RoundReport
from benchfleet.agent.parts import rounds
from benchfleet.agent.parts.inspection import STEP_SECONDS
from benchfleet.agent.parts.messages import Kind, LinkRequest, PartReading, PartsFound, PartsRequest
from benchfleet.kernels.parts import pairings
from benchfleet.orchestrator.analysis.summary import add_round
from benchfleet.orchestrator.fleet import selector
from benchfleet.orchestrator.fleet.request import Later, Request, Round
from benchfleet.orchestrator.jobs import check_verdicts
from benchfleet.orchestrator.model.access import Caller, Scope
from benchfleet.orchestrator.model.checks import CHECKS, TESTS
from benchfleet.orchestrator.model.nodes import Node, NodeMode
from benchfleet.orchestrator.model.options import CheckSettings
from benchfleet.orchestrator.model.runs import CHECK, ActiveJob, Meeting, Run
from benchfleet.orchestrator.model.wording import duration, joined
from benchfleet.orchestrator.store import checks, jobs
from benchfleet.orchestrator.store.database import Transaction, now
from benchfleet.orchestrator.store.writer import Writer

_KINDS_BY_NAME = {
    "cores": (Kind.CORE, Kind.CORES),
    "memory": (Kind.MEMORY,),
    "disk": (Kind.DISK,),
    "links": (),
}
_MOST_PARTNERS = 63  # So up to 64 nodes, every pair meets.
_FURTHER_LOOKS = 2  # Rounds in which a suspect has to stay slow.
_SHORTEST_SOAK, _LONGEST_SOAK = 10, 86_400  # Seconds.
_PAST_ALL_MEETINGS = Meeting(1 << 30)
_LONGEST_ROUND = 6 * STEP_SECONDS


@dataclass(frozen=True, kw_only=True)
class Check(CheckSettings, Request):
    """Its plan has what is `due` next, with the node's `address` and `secret` for its links."""

    type, kind = "check", CHECK
    takes_drained_nodes = True

    project: str = CHECKS

    def describe(self) -> str:
        soak = self.soak and f"a soak of {duration(self.soak)}"
        marks = self.specification and "by a specification", self.drain and "draining"
        parts = " and ".join(self.parts) or "every part"
        return joined(parts, soak, *marks, self.accept and "accepting", by=", ")

    def check(self) -> None:
        super().check()
        if unknown := [name for name in self.parts if name not in _KINDS_BY_NAME]:
            raise BadInput(f'there is no part "{unknown[0]}": use {", ".join(_KINDS_BY_NAME)}')
        if self.soak and not _SHORTEST_SOAK <= self.soak <= _LONGEST_SOAK:
            raise BadInput(f"a soak takes from {_SHORTEST_SOAK}s to 24h")
        if self.disk is not None and not (self.disk.startswith("/") and self._tests("disk")):
            raise BadInput("--disk needs a folder's whole path, and the disk among the parts")

    def require_of(self, transaction: Transaction, caller: Caller) -> None:
        caller.require_whole_lab("check nodes")
        if self.drain or self.accept or self.disk:
            caller.require(Scope.ADMIN, "check with --drain, --accept or --disk")

    def targets(self, nodes: Sequence[Node]) -> list[Node]:
        """Drained nodes are checked where only such match, as after a repair."""
        serving = [node for node in nodes if node.mode != NodeMode.RETIRED]
        matching = selector.choose(self.selector, serving) if self.selector and serving else []
        if matching and all(node.mode == NodeMode.DRAINED for node in matching):
            return matching
        return super().targets(nodes)

    def _tests(self, name: str) -> bool:
        return not self.parts or name in self.parts

    def next_round(self, transaction: Transaction, job: ActiveJob) -> Round | Later | None:
        if not job.plan:
            kinds = [
                kind for name, of in _KINDS_BY_NAME.items() if self._tests(name) for kind in of
            ]
            job = jobs.set_plan(
                transaction, job, {"due": {"kinds": kinds}, "secret": secrets.token_hex(16)}
            )
            jobs.expect_rounds(transaction, job.id, 1)
        if not (due := job.plan["due"]):
            return None
        if "kinds" in due:
            asked = PartsRequest(list(map(Kind, due["kinds"])), self.disk, self.soak or 0)
            return Round(
                rounds.test_parts, asked, _LONGEST_ROUND + asked.soak_seconds, may_postpone=False
            )
        if link := self._link(transaction, job, due["partner"]):
            return Round(rounds.test_link, link, _LONGEST_ROUND, may_postpone=False)
        self._plan_next(transaction, job, job.round)
        return Later()

    def _link(self, transaction: Transaction, job: ActiveJob, partner: str) -> LinkRequest | None:
        """Return this node's half of a link's test. Two nodes on one host have no link."""
        theirs = jobs.plan_on(transaction, job.run, partner)
        ours, address = job.plan["address"], theirs.get("address")
        if "address" in theirs and (not address or address[0] == ours[0]):
            return None
        if not (job.has_company and address):
            missed = rounds.not_measured(partner, f"{partner} was not there to take part")
            check_verdicts.keep(transaction, job, missed)
            return None
        both = "".join(sorted((job.plan["secret"], theirs["secret"])))
        secret = hashlib.sha256(both.encode()).hexdigest()
        return LinkRequest(partner, (address[0], address[1]), secret, listens=job.node < partner)

    def store_round(
        self,
        transaction: Transaction,
        job: ActiveJob,
        report: RoundReport[PartsFound],
        warning: str | None,
    ) -> None:
        found = report.content
        if job.round == 0:
            facts = {
                "address": found.address,
                "is_virtual": found.is_virtual,
                "cpu": report.machine.cpu.key,
            }
            job = jobs.set_plan(transaction, job, facts)
        broken = {
            reading.case
            for reading in checks.readings(
                transaction, job.id, {one.kind for one in found.readings}
            )
            if reading.status.broken
        }
        check_verdicts.keep(transaction, job, found.readings)
        fresh = [reading for reading in found.readings if reading.case not in broken]
        _store_results(transaction, job, report, fresh)
        self._plan_next(transaction, job, job.round + 1)

    def _plan_next(self, transaction: Transaction, job: ActiveJob, rounds_done: int) -> None:
        meetings = self._meetings_left(transaction, job)
        soaks = bool(
            self.soak
            and not job.plan.get("has_soaked")
            and job.plan["due"] != {"kinds": [Kind.COOLING]}
        )
        plan: dict[str, Any] = {"due": None, "has_soaked": bool(self.soak) and not soaks}
        if meetings:
            plan |= {"due": {"partner": meetings[0].nodes[0]}, "meeting": meetings[0].number}
        elif (
            (looks := job.plan.get("looks", 0)) < _FURTHER_LOOKS
            and not plan["has_soaked"]
            and (kinds := check_verdicts.suspects(transaction, job, self))
        ):
            plan |= {"due": {"kinds": kinds}, "looks": looks + 1}
        elif soaks:
            plan["due"], soaks = {"kinds": [Kind.COOLING]}, False
        jobs.set_plan(transaction, job, plan)
        jobs.set_meeting(transaction, job.id, meetings[0] if meetings else _PAST_ALL_MEETINGS)
        left = (len(meetings) or bool(plan["due"])) + soaks
        jobs.expect_rounds(transaction, job.id, rounds_done + left)

    def _meetings_left(self, transaction: Transaction, job: ActiveJob) -> list[Meeting]:
        if not (self._tests("links") and job.plan["address"]):
            return []
        names = jobs.nodes_of_run(transaction, job.run)
        place, count = names.index(job.node), min(pairings.rounds_for(len(names)), _MOST_PARTNERS)
        later = range(job.plan.get("meeting", 0), count)
        partners = ((number, pairings.partner(place, number, len(names))) for number in later)
        return [Meeting(number + 1, (names[at],)) for number, at in partners if at is not None]

    def conclude(self, transaction: Transaction, run: Run) -> None:
        check_verdicts.conclude(transaction, run, self)


def _store_results(
    transaction: Transaction,
    job: ActiveJob,
    report: RoundReport[PartsFound],
    readings: Sequence[PartReading],
) -> None:
    cpu, entries = report.machine.cpu, []
    known = KnownCpu(cpu.key, cpu.arch, cpu.name, cpu.features)
    origin = Origin(CHECKS, job.node, now(transaction), cpu=known)
    origin = replace(origin, environment=report.machine.environment)
    attachments: Mapping[str, Mapping[str, bytes]] = report.content.attachments
    for reading in readings:
        metric = TESTS[reading.kind, reading.test].metric
        entry = Entry(reading.case, origin, None, metric, reading.status, reading.reason)
        entry.suite, entry.attachments = reading.kind, attachments.get(reading.case)
        if reading.samples:
            entry.value, entry.samples = median(reading.samples), reading.samples
            entry.warning = reading.doubt
        entries.append(entry)
    if entries:
        Writer(transaction, job.run).add_round(entries, job.round, add_round)
