"""Stored checks: their verdicts, and what follows from them for Slurm."""

import json
import os
from dataclasses import replace
from typing import Any

from benchfleet.agent.errors import BadInput, BenchfleetError, NothingToCompare
from benchfleet.agent.parts.messages import Kind
from benchfleet.orchestrator.analysis.grouping import grouped
from benchfleet.orchestrator.analysis.outcome import unfinished
from benchfleet.orchestrator.analysis.part_verdicts import standings
from benchfleet.orchestrator.fleet.enrolling import slurm
from benchfleet.orchestrator.model.checks import CHECKS, CheckReport, Finding, Health, NodeCheck
from benchfleet.orchestrator.model.enrolments import SLURM
from benchfleet.orchestrator.model.runs import CHECK, RunState
from benchfleet.orchestrator.model.wording import joined
from benchfleet.orchestrator.services import Service
from benchfleet.orchestrator.store import checks, nodes, results, runs


class Checks(Service):
    def of_run(self, number: int) -> CheckReport:
        with self._database.reading() as transaction:
            if (run := runs.get(transaction, number)).kind != CHECK:
                raise BadInput(f"run {number} is of kind {run.kind}, and no check")
            found, stored = (
                checks.findings(transaction, number),
                checks.summaries(transaction, number),
            )
        for job in run.jobs if run.state.ended else ():
            if job.state != RunState.DONE:
                reason = f"its check did not end: {job.reason}"
                where = {"node": job.node, "part": Kind.CORES, "test": "count", "is_hindered": True}
                found.append(Finding(**where, verdict=Health.UNKNOWN, reason=reason))  # type: ignore[arg-type]
        by_node = grouped(found, lambda finding: finding.node)
        summaries = {
            node: replace(
                stored.get(node) or NodeCheck(number, run.created_at),
                kinds=standings(by_node[node], number),
            )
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
            summaries, run = checks.summaries(transaction, number), runs.get(transaction, number)
            due = [
                job
                for job in run.jobs
                if job.node in summaries and summaries[job.node].is_to_be_drained
            ]
            added_as = {job.node: nodes.get(transaction, job.node).added_as or "" for job in due}
        for job in due:
            name = job.node if added_as[job.node].startswith(SLURM) else None
            # slurmd gives this variable to its health check.
            if not (name := (run.local and os.environ.get("SLURMD_NODENAME")) or name):
                continue
            summary = summaries[job.node]
            try:
                is_drained = slurm.drain(name, "; ".join(summary.faults))
                done = (
                    "drained in Slurm"
                    if is_drained
                    else "left in Slurm, where checks have drained as many as they may"
                )
            except BenchfleetError as error:
                done = f"Slurm refused to drain it: {error}"
            with self._database.writing() as transaction:
                checks.set_summary(
                    transaction, job.id, replace(summary, action=joined(summary.action, done))
                )


def _shortfall(findings: list[Finding]) -> BenchfleetError | None:
    if any(finding.verdict != Health.UNKNOWN for finding in findings):
        return None
    reasons = (finding.reason for finding in findings)
    return NothingToCompare(
        f"no part could be judged: {next(reasons, 'these nodes have no such part')}"
    )
