"""The command that repeats a failed gate on another machine."""

import shlex
from collections.abc import Sequence

from benchfleet.agent.machine.model import REACHED
from benchfleet.agent.projects import config
from benchfleet.orchestrator.analysis.pass_rules import fails_strict
from benchfleet.orchestrator.jobs.gate import Gate
from benchfleet.orchestrator.model.nodes import Node
from benchfleet.orchestrator.model.results import Result
from benchfleet.orchestrator.model.runs import MEASURE, Run
from benchfleet.orchestrator.model.verdicts import CaseVerdict, Comparison, GateSettings, Verdict

_MOST_CASES = 5


def of_gate(
    request: Gate, settings: GateSettings, found: Comparison, of_fleet: Sequence[Node]
) -> str | None:
    """`of_fleet` has the fleet's nodes that it ran on. This machine cannot stand in for a board."""
    base, head = request.sources
    if found.passed or not base.revision:  # An uploaded snapshot need not name its commit.
        return None
    failed_on = {case.node for case in _failing(found)}
    boards = [node for node in of_fleet if REACHED in node.environment and node.name in failed_on]
    where = ["--on", f"node={boards[0].name}"] if boards else ["--local"]
    words = ["benchfleet", "gate", *where, "--base", str(base.revision)]
    words += ["--head", head.revision] if head.revision and not head.dirty else []
    words += [word for name in request.metrics for word in ("--metric", name)]
    usual = config.parse(base.config).gate
    if (settings.threshold, dict(settings.thresholds)) != (usual.threshold, usual.thresholds):
        words += ["--threshold", f"{100 * settings.threshold:g}%"]
    words += ["--strict"] if settings.strict else []
    for option, names in (("--isa", request.isa), ("--variant", request.variants)):
        words += [option, ",".join(names)] if names and not _failing(found) else []
    return shlex.join([*words, *(_names(_failing(found)) or request.patterns)])


def of_run(run: Run, results: Sequence[Result], found: Comparison) -> str | None:
    """Return the command that measures again the cases of a run that failed by their history."""
    if found.passed or run.kind != MEASURE:
        return None
    words, failing = ["benchfleet", "run", "--local"], _failing(found)
    if not run.request.get("sources"):
        words.append("--built-in")
    elif not run.request["sources"][-1]["dirty"] and results[0].revision:
        words += ["--revision", results[0].revision]
    metrics = dict.fromkeys(case.metric.short_name for case in failing)
    if any(not case.metric.is_first for case in failing):
        words += [word for name in metrics for word in ("--metric", name)]
    return shlex.join([*words, *_names(failing)])


def _failing(found: Comparison) -> list[CaseVerdict]:
    if found.verdict in (Verdict.UNCHANGED, Verdict.IMPROVED):  # Then only --strict failed it.
        return list(filter(fails_strict, found.cases))
    return [case for case in found.cases if case.verdict == found.verdict and not case.allowed]


def _names(cases: Sequence[CaseVerdict]) -> list[str]:
    return list(dict.fromkeys(case.case for case in cases))[:_MOST_CASES]
