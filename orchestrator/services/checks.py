"""Stored checks: their verdicts, and what follows from them for Slurm."""

import json
import os
from typing import Any

from benchfleet.agent.errors import BadInput, BenchfleetError, NothingToCompare
from benchfleet.agent.parts.messages import Kind
from benchfleet.orchestrator.analysis.grouping import grouped
from benchfleet.orchestrator.analysis.outcome import unfinished
from benchfleet.orchestrator.analysis.part_verdicts import standings
from benchfleet.orchestrator.fleet.enrolling import slurm
from benchfleet.orchestrator.model.checks import (
    CHECKS,
    CheckReport,
    CheckVerdict,
    Finding,
    NodeCheck,
)
from benchfleet.orchestrator.model.enrolments import SLURM
from benchfleet.orchestrator.model.runs import CHECK, RunState
from benchfleet.orchestrator.model.wording import joined
from benchfleet.orchestrator.services import Service
from benchfleet.orchestrator.store import checks, jobs, nodes, results, runs


class Checks(Service):
    def of_run(self, number: int) -> CheckReport:
        with self._database.reading() as transaction:
            if (run := runs.get(transaction, number)).kind != CHECK:
                raise BadInput(f"run {number} is of kind {run.kind}, and no check")
            found = checks.findings(transaction, number)
            actions = {
                job.node: jobs.plan_of(transaction, job.id).get("action") for job in run.jobs
            }
        for job in run.jobs if run.state.ended else ():
            if job.state != RunState.DONE:
                reason = f"its check did not end: {job.reason}"
                where = {"node": job.node, "part": Kind.CORES, "test": "count", "is_hindered": True}
                found.append(Finding(**where, verdict=CheckVerdict.UNKNOWN, reason=reason))  # type: ignore[arg-type]
        by_node = grouped(found, lambda finding: finding.node)
        summaries = {
            node: NodeCheck(number, run.created_at, standings(by_node[node], number), actions[node])
            for node in sorted(by_node)
        }
        findings = [finding for node in summaries for finding in by_node[node]]
        return CheckReport(number, findings, summaries, unfinished(run) or _shortfall(findings))

    def of_node(self, node: str, summary: NodeCheck) -> list[Finding]:
        """Return each part's finding, from the check by which its kind stands."""
        with self._database.reading() as transaction:
            return [
                finding
                for run in sorted(
                    {standing.run for standing in summary.kinds.values()}, reverse=True
                )
                for finding in checks.findings(transaction, run, node)
                if summary.kinds[finding.kind].run == run
            ]

    def latest(self) -> dict[str, NodeCheck]:
        with self._database.reading() as transaction:
            return checks.latest(transaction)

    def attached(self, node: str, case: str, name: str) -> Any:
        """Return a JSON file of a node's latest result, or None."""
        with self._database.reading() as transaction:
            found = results.find(transaction, [case], nodes=[node], project=CHECKS)
            content = found and results.attachments(transaction, found[-1].id).get(name)
        return json.loads(content) if content else None

    def after_run(self, number: int) -> None:
        """Take the nodes that a check is to drain out of Slurm too."""
        with self._database.reading() as transaction:
            run = runs.get(transaction, number)
            plans = {
                job: jobs.plan_of(transaction, job.id) for job in run.jobs if run.kind == CHECK
            }
            due = {job: nodes.get(transaction, job.node) for job in plans if "fault" in plans[job]}
        for job, node in due.items():
            name = node.name if (node.added_as or "").startswith(SLURM) else None
            # slurmd gives this variable to its health check.
            if name := (run.local and os.environ.get("SLURMD_NODENAME")) or name:
                action = joined(
                    plans[job].get("action"), _drain_in_slurm(name, plans[job]["fault"])
                )
                with self._database.writing() as transaction:
                    jobs.add_to_plan(transaction, job.id, {"action": action})


def _drain_in_slurm(node: str, fault: str) -> str:
    try:
        if slurm.drain(node, fault):
            return "drained in Slurm"
    except BenchfleetError as error:
        return f"Slurm refused to drain it: {error}"
    return "left in Slurm, where checks have drained as many as they may"


def _shortfall(findings: list[Finding]) -> BenchfleetError | None:
    if failed := next((finding for finding in findings if finding.has_failed), None):
        return BenchfleetError(
            f"the test of {failed.part} on {failed.node} failed: {failed.reason}"
        )
    if any(finding.verdict != CheckVerdict.UNKNOWN for finding in findings):
        return None
    reason = findings[0].reason if findings else "these nodes have no such part"
    return NothingToCompare(f"no part could be judged: {reason}")
