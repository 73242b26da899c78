"""Finds the commit behind a change, with the gate's paired test."""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from benchfleet.agent.errors import BadInput, BenchfleetError, NothingToCompare
from benchfleet.agent.metrics import ALL, FIRST, METRICS, TIME
from benchfleet.orchestrator.analysis.outcome import unfinished
from benchfleet.orchestrator.analysis.paired import log_ratio_of
from benchfleet.orchestrator.jobs.gate import BisectionStep
from benchfleet.orchestrator.model.options import BisectOptions, Place, no_match
from benchfleet.orchestrator.model.runs import RunState, Tell, Watch
from benchfleet.orchestrator.model.verdicts import (
    CaseVerdict,
    Commit,
    Culprit,
    GateSettings,
    Verdict,
)
from benchfleet.orchestrator.services import Service
from benchfleet.orchestrator.services.gates import settings_of
from benchfleet.orchestrator.services.sources.checkout import Checkout
from benchfleet.orchestrator.services.sources.git import Repository

# Of a base, a head and a threshold. Text in place of a verdict says why there is none.
Test = Callable[[str, str, float], CaseVerdict | str]
Skipped = dict[str, str]  # Why each commit was stepped over.

_DECIDED = (Verdict.REGRESSED, Verdict.UNCHANGED, Verdict.IMPROVED)


class Bisection(Service):
    def find(
        self, folder: Path, asked: BisectOptions, place: Place, watch: Watch, tell: Tell
    ) -> Culprit:
        if asked.alert is not None:
            asked = self._with_alert(asked, asked.alert, place, tell)
        if not (asked.patterns and asked.good and asked.bad):
            raise BadInput("give CASE --good REV --bad REV, or --alert ID")
        if ALL in asked.metrics:
            raise BadInput("a bisection follows one metric: name it with --metric")
        checkout, (case,) = Checkout(folder), asked.patterns
        ends = checkout.repository.commit(asked.good), checkout.repository.commit(asked.bad)
        usual = settings_of(checkout.pack(ends[1]).source, asked)
        settings = GateSettings(on=asked.on, budget=usual.budget, bisecting=True)
        options, first = replace(asked, metrics=asked.metrics or (FIRST,)), True

        def test(base: str, head: str, threshold: float) -> CaseVerdict | str:
            """Gate one case. Each test is on the node of the first, which also settles the name."""
            nonlocal options, first
            try:
                sides = checkout.pack(base), checkout.pack(head)
            except BadInput as error:
                if first:
                    raise
                return str(error)
            tell(f"Measuring {head[:12]} against {base[:12]}.")
            own = settings.with_threshold(threshold, options.metrics)
            request = self._lab.gates.request(BisectionStep, checkout, sides, options, own, place)
            if (run := self._lab.runs.carry_out(request, place, watch)).state == RunState.FAILED:
                return str(run.reason)
            if cancelled := unfinished(run):
                raise cancelled
            cases, (name,) = self._lab.gates.judge(run.id).cases, options.patterns
            cases = [case for case in cases if case.case == name] or cases
            if first and not cases:
                raise no_match([name])
            if first and sum(case.change is not None for case in cases) > 1:
                example = cases[0].case
                raise BadInput(f"{name} matches {len(cases)} cases: name one, such as {example}")
            if not (found := max(cases, key=lambda case: case.change is not None, default=None)):
                return "it has no such case"
            patterns = (found.case,) if first else options.patterns
            options, first = replace(options, patterns=patterns, only_nodes=(found.node,)), False
            return found

        usual_threshold = usual.threshold_of(case, METRICS.get(options.metrics[0], TIME))
        threshold = usual_threshold if asked.threshold is None else asked.threshold
        return _search(checkout.repository, ends, threshold, test, tell)

    def _with_alert(
        self, asked: BisectOptions, number: int, place: Place, tell: Tell
    ) -> BisectOptions:
        """Take from an alert's worst change whatever the user has not given."""
        if not (alert := self._lab.alerts.get(number)).can_be_bisected:
            hint = f"see: benchfleet alerts show {number}"
            raise BadInput(f"alert {number} does not lie between two revisions ({hint})")
        worst, on_fleet = alert.changes[0], self._lab.runs.on_fleet()
        if place.local or not on_fleet:
            tell(f"Alert {number} is worst on {worst.node}. This measures the machine at hand.")
        return replace(
            asked,
            patterns=asked.patterns or (worst.case,),
            metrics=asked.metrics or (worst.metric.name,),
            good=asked.good or worst.before.revision,
            bad=asked.bad or worst.after.revision,
            on=asked.on or ((f"node={worst.node}",) if on_fleet else ()),
        )


def _search(
    repository: Repository, ends: tuple[str, str], threshold: float, test: Test, tell: Tell
) -> Culprit:
    good, bad = ends
    if good == bad or repository.maybe("merge-base", "--is-ancestor", good, bad) is None:
        raise BadInput(f"--good ({good[:12]}) must be an ancestor of --bad ({bad[:12]})")
    whole = _require_change(test(good, bad, threshold))
    tell(f"The ends differ by {whole.change:+.1%}.")
    # A commit has the change if it has more than half of it.
    half_way = log_ratio_of(whole.change or 0) / 2
    half = abs(math.expm1(half_way if whole.verdict == Verdict.REGRESSED else -half_way))
    goods, skipped, in_a_row = [good], Skipped(), 0
    while untried := _untried(repository, bad, goods, skipped):
        # Commits that do not build come in stretches, so each one sends the search further off.
        commit = untried[min(2**in_a_row - 1, len(untried) - 1)]
        # The gate looks for what is worse, so for an improvement the two change places.
        base, head = (good, commit) if whole.verdict == Verdict.REGRESSED else (commit, good)
        found = test(base, head, half)
        if isinstance(found, str) or found.verdict not in _DECIDED:
            why = found if isinstance(found, str) else f"{found.verdict}: {found.reason}"
            skipped[commit], in_a_row = why.partition("\n")[0], in_a_row + 1
            tell(f"{commit[:12]} is stepped over: {skipped[commit]}")
            continue
        has_it, in_a_row = found.verdict == Verdict.REGRESSED, 0
        bad, goods = (commit, goods) if has_it else (bad, [*goods, commit])
        tell(f"{commit[:12]} {'has' if has_it else 'does not have'} the change.")
    left = repository.git("rev-list", "--reverse", "--topo-order", bad, "--not", *goods).split()
    before = repository.find(f"{left[0]}^") or good
    step = whole if (before, bad) == ends else test(before, bad, threshold)
    if isinstance(step, str) or step.verdict != whole.verdict:
        raise NothingToCompare(
            f"the change is half done by {bad[:12]}, but that commit makes no clear step: it came "
            f"bit by bit, within {ends[0][:12]}..{ends[1][:12]}"
        )
    subjects = {commit: repository.git("log", "-1", "--format=%s", commit, "--") for commit in left}
    commits = [Commit(commit, subject, skipped.get(commit)) for commit, subject in subjects.items()]
    return Culprit(commits, before, step, whole, skipped)


def _require_change(found: CaseVerdict | str) -> CaseVerdict:
    if isinstance(found, str):
        raise BenchfleetError(f"the ends cannot be compared: {found}")
    if found.verdict == Verdict.BROKEN:
        details = f"{found.reason}\n{found.output}".strip()
        raise BenchfleetError(f"the case is broken at --bad: {details}")
    if found.verdict not in (Verdict.REGRESSED, Verdict.IMPROVED):
        seen = found.reason or found.verdict
        if found.low is not None:
            seen = f"{found.change:+.1%}, from {found.low:+.1%} to {found.high:+.1%}"
        raise NothingToCompare(f"the ends do not clearly differ ({seen}): there is nothing to find")
    return found


def _untried(repository: Repository, bad: str, goods: list[str], skipped: Skipped) -> list[str]:
    """Return the commits still in question, first those that part them most evenly."""
    lines = repository.git("rev-list", "--bisect-all", bad, "--not", *goods).splitlines()
    commits = (line.split()[0] for line in lines)
    return [commit for commit in commits if commit not in (bad, *skipped)]
