"""A ranking's stopping rule: each competitor is measured in pairs with its group's leader.

Each is first timed alone, which gives a leader. A trial without a base is that leader's, or has
failed. When the lead changes, the group's pairs are thrown away: those that chose a leader would
flatter it.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from benchfleet.agent.engine.messages import Batch, CaseRequest, CaseTiming, Failure
from benchfleet.agent.measure.messages import Status
from benchfleet.orchestrator.analysis.budget import budget_left
from benchfleet.orchestrator.analysis.findings import tested
from benchfleet.orchestrator.analysis.grouping import grouped
from benchfleet.orchestrator.analysis.paired import log_ratio_of, usual_value
from benchfleet.orchestrator.analysis.sequential import FALSE_FAILURES, FEWEST_REPLICATES
from benchfleet.orchestrator.analysis.trials import add_pairs, first_calls_suffice
from benchfleet.orchestrator.model.verdicts import (
    BASE,
    HEAD,
    CaseVerdict,
    GateSettings,
    Pair,
    Trial,
    Verdict,
)

_TURN_SECONDS, _IF_NOISY = 0.008, 0.025  # For a pair's turns: at first, and if it needs many.
_MOST_TURNS = 100
_MANY_PAIRS, _MOST_PAIRS = 16, 120
_FAR = 0.1
_MOST_LEADERS = 4  # Of one group. With more, it is the order within a pair that decides.


@dataclass
class UntilRanked:
    """The rule for one round of a ranking, on one node."""

    trials: dict[str, Trial]  # By case.
    groups: Mapping[str, str]  # Each case's.
    settings: GateSettings
    leaders: Counter[str] = field(default_factory=Counter)  # How many each group has had.
    spent: float = 0
    round_seconds: float = 1e9

    @property
    def cases(self) -> Sequence[CaseRequest]:
        return list(map(self._request, self._due(self.spent)))

    @property
    def seconds(self) -> float:
        return min(self.round_seconds, self.settings.most_seconds) + self.settings.most_seconds

    def next_wave(self, lanes: int, elapsed: float) -> Sequence[Batch]:
        """Use one lane: what a neighbour costs differs between just such competitors."""
        if elapsed > self.round_seconds or not (due := self._due(self.spent + elapsed)):
            return []
        first, *_ = requests = list(map(self._request, due))
        alike = [
            request
            for request in requests
            if (request.group, bool(request.sides[BASE])) == (first.group, bool(first.sides[BASE]))
        ]
        return [Batch(alike, 2 if first.sides[BASE] else 1)]

    def record(self, timings: Sequence[CaseTiming]) -> None:
        for timing in timings:
            base, trial = timing.request.sides[BASE], self.trials[timing.request.case.name]
            if base and timing.failure and timing.failure.side == BASE:
                self.trials[base.name] = _failed(self.trials[base.name], timing.failure)
            else:
                self.trials[trial.case] = self._with(trial, timing)
        touched = {self.groups[timing.request.case.name] for timing in timings}
        by_group = grouped(self.trials.values(), lambda trial: self.groups[trial.case])
        for group in touched:
            self._elect(group, [trial for trial in by_group[group] if not trial.failure])

    def _with(self, trial: Trial, timing: CaseTiming) -> Trial:
        trial = add_pairs(trial, timing)
        if trial.failure:
            return _failed(trial, trial.failure)
        if not trial.base:
            value = usual_value(timing.replicates[0][0].readings[0])
            return replace(trial, pairs=(Pair(0, (value, value)),), decided=True)
        case = CaseVerdict(trial.case, trial.listed.suite, trial.metric, Verdict.UNMEASURED)
        case = replace(case, threshold=self.settings.threshold)
        case = tested(case, [pair.ratio for pair in trial.pairs], FALSE_FAILURES / trial.tests)
        if _is_far_behind(case):
            case = replace(case, verdict=Verdict.REGRESSED, reason=None)
        return replace(trial, verdict=case, decided=_is_decided(case))

    def _elect(self, group: str, members: Sequence[Trial]) -> None:
        """Choose a group's leader, if it has none or another is faster."""
        if not (members and all(trial.has_run for trial in members)):
            return
        if not any(trial.base for trial in members):
            if zero := next((trial for trial in members if trial.level(HEAD) <= 0), None):
                reason = f"{zero.case} is {zero.level(HEAD):g}, which gives no ratio"
                failure = Failure(HEAD, Status.SKIPPED, reason, unmeasured=True)
                self.trials |= {trial.case: _failed(trial, failure) for trial in members}
                return
            best = min(members, key=lambda trial: trial.metric.harm(trial.level(HEAD)))
        elif not all(trial.pairs for trial in members) and not all(trial.base for trial in members):
            return
        else:
            best = min(members, key=_harm)
            has_leader = not all(trial.base for trial in members)
            if has_leader and not self._should_lead(best, self.leaders[group]):
                return
        self.leaders[group] += 1
        value = best.level(HEAD)
        for trial in members:
            fresh = replace(trial, base=best.head, pairs=(), verdict=None, decided=False)
            leading = replace(fresh, base=None, pairs=(Pair(0, (value, value)),), decided=True)
            self.trials[trial.case] = leading if trial is best else fresh

    def _should_lead(self, trial: Trial, leaders: int) -> bool:
        """The first pairs may correct the first choice. After that it takes evidence."""
        if not (case := trial.verdict) or _harm(trial) > -self.settings.threshold / 2:
            return False
        if leaders == 1 and len(trial.pairs) < FEWEST_REPLICATES:
            return True
        is_shown = case.low is not None and case.metric.harms(case.low, case.high or 0)[1] < 0
        return is_shown and leaders < _MOST_LEADERS

    def _due(self, spent: float) -> list[Trial]:
        has_begun = any(trial.seconds for trial in self.trials.values())
        if has_begun and not budget_left(self.trials.values(), self.settings, spent):
            return []
        undecided = (trial for trial in self.trials.values() if not trial.decided)
        return sorted(undecided, key=lambda trial: (trial.has_run, len(trial.pairs)))

    def _request(self, trial: Trial) -> CaseRequest:
        return CaseRequest(
            (trial.base, trial.head),
            trial.metric,
            turns=_MOST_TURNS,
            seconds=_TURN_SECONDS if len(trial.pairs) < _MANY_PAIRS else _IF_NOISY,
            compared=True,
            by_first_call=first_calls_suffice(trial, self.settings.threshold),
            budget=self.settings.most_seconds,
        )


def _failed(trial: Trial, failure: Failure) -> Trial:
    return replace(trial, failure=failure, base=None, pairs=(), verdict=None, decided=True)


def _harm(trial: Trial) -> float:
    return trial.metric.harm(trial.verdict.change or 0) if trial.verdict else 0


def _is_far_behind(case: CaseVerdict) -> bool:
    """Return whether an interval lies far past the threshold, and by twice its own width.

    Signs alone take over twice the pairs to rule out chance, which hardly explains such a one.
    """
    if case.low is None or case.high is None:
        return False
    least, most = case.metric.harms(log_ratio_of(case.low), log_ratio_of(case.high))
    return least - math.log1p(case.threshold or 0) > max(_FAR, 2 * (most - least))


def _is_decided(case: CaseVerdict) -> bool:
    """An entry that lies right at the threshold never is. It ties, once its interval is narrow."""
    if case.verdict in (Verdict.REGRESSED, Verdict.UNCHANGED, Verdict.IMPROVED):
        return True
    width = math.inf if case.low is None else (case.high or 0) - case.low
    is_narrow = case.verdict == Verdict.INCONCLUSIVE and width < (case.threshold or 0)
    return is_narrow or (case.pairs or 0) >= _MOST_PAIRS
