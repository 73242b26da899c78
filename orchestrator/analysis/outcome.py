"""From each case's verdict to the verdict on the whole. pass_rules.py has the rules for a case."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import fmean

from benchfleet.agent.errors import BenchfleetError, NothingToCompare
from benchfleet.agent.metrics import ALL, FIRST, METRICS, Metric
from benchfleet.orchestrator.analysis import pass_rules
from benchfleet.orchestrator.analysis.paired import log_ratio_of
from benchfleet.orchestrator.model.options import Unmatched, no_match
from benchfleet.orchestrator.model.results import severity
from benchfleet.orchestrator.model.runs import Run, RunState
from benchfleet.orchestrator.model.sides import Period
from benchfleet.orchestrator.model.verdicts import CaseVerdict, Comparison, SuiteMean, Verdict
from benchfleet.orchestrator.model.wording import joined

# Some inconclusive cases are to be expected; they decide only if nothing else was judged.
_DECIDING = ("broken", "regressed", "unmeasured", "improved", "unchanged")


def conclude(
    cases: Sequence[CaseVerdict],
    run: Run | None = None,
    unmatched: Unmatched | None = None,
    *,
    strict: bool = False,
    unreached: int = 0,
    is_within_noise: Callable[[CaseVerdict], bool] = lambda _: False,
) -> Comparison:
    """Return a comparison of these cases. One that did not measure all it was asked to fails.

    An inconclusive case that `is_within_noise` counts as judged.
    """

    def counts_as(case: CaseVerdict) -> Verdict:
        """Return a case's verdict for the whole. An allowed one passes, if head still has it."""
        is_allowed = case.allowed and case.verdict != Verdict.REMOVED
        return Verdict.UNCHANGED if is_allowed or is_within_noise(case) else case.verdict

    periods = []
    if run:
        periods.append(Period(f"run {run.id}", run.created_at, run.finished_at or run.created_at))
        cases = [replace(case, project=case.project or run.project) for case in cases]
    cases = sorted(cases, key=_rank)
    found = {counts_as(case) for case in cases}
    if unreached and Verdict.INCONCLUSIVE not in found:  # Those cases cannot have changed.
        found.add(Verdict.UNCHANGED)
    error = unfinished(run) if run else None
    if error or unmatched:
        found.add(Verdict.BROKEN if run and run.state == RunState.FAILED else Verdict.UNMEASURED)
    if unjudged := _of_unjudged_metric(cases, counts_as):
        found -= {Verdict.IMPROVED, Verdict.UNCHANGED}
    verdict = next((Verdict(name) for name in _DECIDING if name in found), Verdict.INCONCLUSIVE)
    error = error or (no_match(unmatched) if unmatched else None)
    worst = next((case for case in (*unjudged, *cases) if counts_as(case) == verdict), None)
    if not (error or worst) and verdict == Verdict.INCONCLUSIVE:
        cause = "no case has a baseline" if cases else "it has no case to judge"
        error = NothingToCompare(f"{cause}, so the gate does not pass")
    judged = verdict in (Verdict.IMPROVED, Verdict.UNCHANGED)
    if judged and strict and (refused := next(filter(pass_rules.fails_strict, cases), None)):
        what = f"{refused.title} is {refused.verdict}"
        error = NothingToCompare(f"{what}, which --strict does not let pass")
    problem = str(error) if error else None
    if not error and worst and verdict == Verdict.BROKEN:
        what = f"{worst.title} is broken on {worst.node}: {worst.reason}"
        error = BenchfleetError(joined(what, worst.output.rstrip(), by="\n"))
    elif not error and worst and verdict in (Verdict.UNMEASURED, Verdict.INCONCLUSIVE):
        what = f"{worst.title} is {verdict}: {worst.reason}"
        error = NothingToCompare(f"the gate does not pass: {what}")
        problem = f"no case's {worst.metric.name} could be judged" if worst in unjudged else None
    return Comparison(cases, verdict, suite_means(cases), error, problem, periods=periods)


def _of_unjudged_metric(
    cases: Sequence[CaseVerdict], counts_as: Callable[[CaseVerdict], Verdict]
) -> list[CaseVerdict]:
    """Return the inconclusive cases of each metric in which no case was judged.

    Memory is nearly always steady, and must not pass a gate whose times were all too noisy.
    """

    def kind(case: CaseVerdict) -> str:
        return FIRST if case.metric.is_first else case.metric.name

    judged = {kind(case) for case in cases if counts_as(case) in _DECIDING}
    undecided = (case for case in cases if case.verdict == Verdict.INCONCLUSIVE)
    return [case for case in undecided if kind(case) not in judged]


def of_metrics(cases: Sequence[CaseVerdict], asked: Sequence[str]) -> list[CaseVerdict]:
    """Return a stored run's verdicts on these metrics. A case that lacks one is unmeasured."""
    if not asked or ALL in asked:
        return list(cases)
    by_case = defaultdict[tuple[str | None, str, str], dict[str, CaseVerdict]](dict)
    for case in cases:
        by_case[case.project, case.node, case.case][case.metric.name] = case
    chosen = []
    for verdicts in by_case.values():
        first = min(verdicts.values(), key=lambda case: not case.metric.is_first)
        aliases = {case.metric.short_name: name for name, case in verdicts.items()}
        aliases |= {FIRST: first.metric.name} if first.metric.is_first else {}
        for name in (aliases.get(word, word) for word in asked):
            if name in verdicts or first.verdict in (Verdict.BROKEN, Verdict.REMOVED):
                chosen.append(verdicts.get(name, first))
                continue
            metric, reason = METRICS.get(name, Metric(name, "")), f"the run did not measure {name}"
            lacking = CaseVerdict(first.case, first.suite, metric, Verdict.UNMEASURED, reason)
            lacking = replace(lacking, project=first.project, node=first.node)
            chosen.append(replace(lacking, cpu=first.cpu, cpu_name=first.cpu_name))
    return list(dict.fromkeys(chosen))


def unfinished(run: Run) -> BenchfleetError | None:
    """Return the error for a run that did not get to its end."""
    if run.state == RunState.FAILED:
        return BenchfleetError(f"run {run.id} failed: {run.reason}")
    if run.state != RunState.DONE:
        return NothingToCompare(f"run {run.id} is {run.state}, so not all of it is measured")
    return None


def _rank(case: CaseVerdict) -> tuple[int, bool, bool, float]:
    routine = case.verdict == Verdict.UNCHANGED and not case.reason  # Reports fold these away.
    size = round(severity(case.change), 9)  # So that equal changes stay in order of name.
    return list(Verdict).index(case.verdict), case.allowed, routine, -size


def suite_means(cases: Sequence[CaseVerdict]) -> list[SuiteMean]:
    """Return each suite's mean, over the first metric of the cases that are alike on both sides."""
    suites = defaultdict(list)
    for case in cases:
        if case.metric.is_first:
            suites[case.project or "", case.suite].append(case)
    means = []
    for (project, suite), members in sorted(suites.items()):
        logs = [
            case.metric.harm(log_ratio_of(case.change))
            for case in members
            if case.change is not None and not case.edited and case.basis == "samples"
            if case.metric.has_direction
        ]
        mean = math.expm1(fmean(logs)) if logs else None
        means.append(SuiteMean(suite, mean, len(logs), len(members) - len(logs), project or None))
    return means
