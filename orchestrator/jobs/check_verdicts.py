"""Judges the nodes of a check by what is stored, and drains those that stay faulty."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

from benchfleet.agent.measure.messages import Status
from benchfleet.agent.parts.messages import Kind, PartReading
from benchfleet.orchestrator.analysis import part_bases, part_verdicts
from benchfleet.orchestrator.analysis.grouping import grouped
from benchfleet.orchestrator.analysis.part_bases import Bases
from benchfleet.orchestrator.model.checks import (
    CheckVerdict,
    Figures,
    Finding,
    Standing,
    most_drained,
)
from benchfleet.orchestrator.model.nodes import NodeMode
from benchfleet.orchestrator.model.options import CheckSettings
from benchfleet.orchestrator.model.runs import ActiveJob, Job, Run
from benchfleet.orchestrator.store import checks, jobs, nodes
from benchfleet.orchestrator.store.database import Transaction


def keep(transaction: Transaction, job: ActiveJob, new: Sequence[PartReading]) -> None:
    """Add to a job's readings, where its twins can be judged by them."""
    earlier = checks.readings(transaction, job.id, {reading.kind for reading in new})
    every = part_verdicts.merged(earlier, new)
    every += part_verdicts.of_the_network(every)
    for kind, readings in grouped(every, lambda reading: reading.kind).items():
        checks.set_readings(transaction, job.id, readings, part_bases.typical_of(readings))
        # A wrong answer needs no basis, and counts even if the check is then cancelled.
        if wrong := [reading for reading in readings if reading.status == Status.WRONG]:
            found = part_verdicts.findings(wrong, Bases(job.node))
            checks.set_verdicts(transaction, job.id, kind, found, part_verdicts.standing(found))


def suspects(transaction: Transaction, job: ActiveJob, asked: CheckSettings) -> list[Kind]:
    if asked.accept:
        return []
    readings = checks.readings(transaction, job.id, part_verdicts.LOOKED_AT_AGAIN)
    twins = checks.twins(transaction, job.plan["cpu"])
    bases = _bases(transaction, job.node, job.plan, asked, twins)
    bases.siblings = {job.node: part_bases.sibling_groups(readings)}
    return part_verdicts.suspects(part_verdicts.findings(readings, bases))


def _bases(
    transaction: Transaction,
    node: str,
    plan: Mapping[str, object],
    asked: CheckSettings,
    twins: Mapping[str, Mapping[str, Figures]],
) -> Bases:
    others = [typical for name, typical in twins.items() if name != node]
    past = checks.past(transaction, node)
    return Bases(node, bool(plan.get("is_virtual")), past, others, asked.specification)


def conclude(transaction: Transaction, run: Run, asked: CheckSettings) -> None:
    measured = {job: checks.readings(transaction, job.id) for job in run.jobs}
    siblings = {job.node: part_bases.sibling_groups(of_job) for job, of_job in measured.items()}
    by_test = {
        job.node: {(reading.part, reading.test): reading for reading in of_job}
        for job, of_job in measured.items()
    }
    twins_with, due = cache(partial(checks.twins, transaction)), dict[Job, str]()
    for job in filter(measured.get, measured):
        plan = jobs.plan_of(transaction, job.id)
        bases = _bases(transaction, job.node, plan, asked, twins_with(plan["cpu"]))
        bases.siblings, bases.readings = siblings, by_test
        if faults := _judge(transaction, job, measured[job], bases, accept=asked.accept):
            due[job] = "; ".join(faults)
    if asked.drain and due:
        _drain(transaction, due)


def _judge(
    transaction: Transaction,
    job: Job,
    readings: Sequence[PartReading],
    bases: Bases,
    *,
    accept: bool,
) -> list[str]:
    """Store a node's verdicts, and return the faults that its last check found too."""
    if accept:
        bases = replace(bases, past=part_verdicts.accepted_past(readings, bases))
    summary = checks.latest(transaction, job.node, but_run=job.run).get(job.node)
    by_kind, repeated = grouped(readings, lambda reading: reading.kind), []
    for kind, of_kind in by_kind.items():
        found = part_verdicts.findings(of_kind, bases)
        new, old = part_verdicts.standing(found), summary.kinds.get(kind) if summary else None
        if old and old.verdict == CheckVerdict.FAULTY:
            # A slow link does not count, since the fault may be at its other end or in between.
            repeated += (
                [new.fault] if new.verdict == CheckVerdict.FAULTY and kind != Kind.LINK else []
            )
            if (
                new.verdict == CheckVerdict.OK
                and not accept
                and _leaves_untested(transaction, old, found)
            ):
                new = old
        past = {case: was for case, was in bases.past.items() if case.split("/")[0] == kind}
        past = past if accept else part_verdicts.later_past(past, of_kind, found)
        checks.set_verdicts(transaction, job.id, kind, found, new, past)
    return repeated


def _leaves_untested(transaction: Transaction, old: Standing, found: Sequence[Finding]) -> bool:
    """Return whether a faulty part was not judged again. A link to a retired node is gone."""
    untested = {*old.faulty} - {
        finding.part for finding in found if finding.verdict == CheckVerdict.OK
    }
    untested -= {Kind.MEMORY}  # It has a finding only while it is faulty.
    retired = (
        name for name, mode in nodes.inactive(transaction).items() if mode == NodeMode.RETIRED
    )
    return bool(untested - {f"{Kind.LINK} to {name}" for name in retired})


def _drain(transaction: Transaction, due: Mapping[Job, str]) -> None:
    """Each job's plan gets what was done, and the `fault` if Slurm is to drain the node too."""
    known = nodes.list_nodes(transaction)
    fleet = {node.name: node for node in known if node.in_fleet and node.mode != NodeMode.RETIRED}
    room = most_drained(len(fleet)) - sum(bool(node.drained_for) for node in fleet.values())
    for job, fault in due.items():
        done = {"fault": fault}
        if job.node in fleet and fleet[job.node].mode == NodeMode.ACTIVE:
            if (room := room - 1) >= 0:
                nodes.set_mode(transaction, job.node, NodeMode.DRAINED, fault)
                done["action"] = "drained"
            else:
                done = {"action": "not drained, as checks have drained as many as they may"}
        jobs.add_to_plan(transaction, job.id, done)
