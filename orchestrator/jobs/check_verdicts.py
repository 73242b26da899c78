"""Judges the nodes of a check by what is stored, and drains those that stay faulty."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

from benchfleet.agent.parts.messages import Kind, PartReading
from benchfleet.orchestrator.analysis import part_bases, part_verdicts
from benchfleet.orchestrator.analysis.part_bases import Bases, Figures
from benchfleet.orchestrator.model.checks import Health, NodeCheck, Standing, most_drained
from benchfleet.orchestrator.model.nodes import NodeMode
from benchfleet.orchestrator.model.options import CheckSettings
from benchfleet.orchestrator.model.runs import ActiveJob, Job, Run
from benchfleet.orchestrator.store import checks, jobs, nodes
from benchfleet.orchestrator.store.database import Transaction, now


def keep(transaction: Transaction, job: ActiveJob, readings: Sequence[PartReading]) -> None:
    """Store a job's readings so far, where its twins can be judged by them."""
    typical = part_bases.typical_of(part_verdicts.with_network(readings))
    earlier = checks.earlier(transaction, job.node).typical
    checks.set_readings(transaction, job.id, readings, earlier | typical)


def suspects(transaction: Transaction, job: ActiveJob, asked: CheckSettings) -> list[Kind]:
    readings = checks.readings(transaction, job.id)
    past = checks.earlier(transaction, job.node).past
    bases = _bases(job.node, job.plan, asked, past, checks.twins(transaction, job.plan["cpu"]))
    bases.siblings = {job.node: part_bases.sibling_groups(readings)}
    return part_verdicts.suspects(part_verdicts.findings(readings, bases))


def _bases(
    node: str,
    plan: Mapping[str, object],
    asked: CheckSettings,
    past: Figures,
    twins: Mapping[str, Figures],
) -> Bases:
    others = [typical for name, typical in twins.items() if name != node]
    past = {} if asked.accept else past
    return Bases(node, bool(plan.get("is_virtual")), past, others, asked.specification)


def conclude(transaction: Transaction, run: Run, asked: CheckSettings) -> None:
    measured = {
        job: part_verdicts.with_network(readings)
        for job in run.jobs
        if (readings := checks.readings(transaction, job.id))
    }
    siblings = {job.node: part_bases.sibling_groups(of_job) for job, of_job in measured.items()}
    by_test = {
        job.node: {(reading.part, reading.test): reading for reading in of_job}
        for job, of_job in measured.items()
    }
    twins_with, summaries = cache(partial(checks.twins, transaction)), dict[Job, NodeCheck]()
    for job, readings in measured.items():
        plan, earlier = jobs.plan_of(transaction, job.id), checks.earlier(transaction, job.node)
        bases = _bases(job.node, plan, asked, earlier.past, twins_with(plan["cpu"]))
        bases.siblings, bases.readings = siblings, by_test
        found = part_verdicts.findings(readings, bases)
        new = part_verdicts.standings(found, run.id)
        old = earlier.summary.kinds if earlier.summary else {}
        past = earlier.past
        if asked.accept:  # For the parts that it could measure.
            measured_kinds = {reading.kind for reading in filter(part_bases.is_sound, readings)}
            past = {
                case: was for case, was in past.items() if case.split("/")[0] not in measured_kinds
            }
            old = {kind: was for kind, was in old.items() if kind not in measured_kinds}
        is_due = asked.drain and _is_faulty_again(old, new)
        summary = NodeCheck(
            run.id, now(transaction), part_verdicts.carried_on(old, new), None, is_due
        )
        past = dict(part_verdicts.later_past(past, readings, found))
        checks.set_verdicts(transaction, job.id, found, summaries.setdefault(job, summary), past)
    _drain(
        transaction,
        {job: summary for job, summary in summaries.items() if summary.is_to_be_drained},
    )


def _is_faulty_again(old: Mapping[str, Standing], new: Mapping[str, Standing]) -> bool:
    """A slow link does not count, since the fault may be at its other end or in between."""
    return any(
        old[kind].verdict == new[kind].verdict == Health.FAULTY
        for kind in old.keys() & new.keys() - {Kind.LINK}
    )


def _drain(transaction: Transaction, due: Mapping[Job, NodeCheck]) -> None:
    if not due:
        return
    fleet = [
        node
        for node in nodes.list_nodes(transaction)
        if node.in_fleet and node.mode != NodeMode.RETIRED
    ]
    modes = {node.name: node.mode for node in fleet}
    room = most_drained(len(fleet)) - sum(bool(node.drained_for) for node in fleet)
    for job, summary in due.items():
        if modes.get(job.node) != NodeMode.ACTIVE:
            continue
        if has_room := room > 0:
            nodes.set_mode(transaction, job.node, NodeMode.DRAINED, "; ".join(summary.faults))
            room -= 1
        action = (
            "drained" if has_room else "not drained, as checks have drained as many as they may"
        )
        checks.set_summary(
            transaction, job.id, replace(summary, action=action, is_to_be_drained=has_room)
        )
