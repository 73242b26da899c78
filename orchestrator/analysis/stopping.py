"""A gate's stopping rule: replicates go on until each case is decided, or the budget ends."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from benchfleet.agent.engine.messages import Batch, CaseRequest, CaseTiming
from benchfleet.agent.metrics import TIME
from benchfleet.orchestrator.analysis import pass_rules
from benchfleet.orchestrator.analysis.budget import budget_left
from benchfleet.orchestrator.analysis.judging import Judgement, is_far_past, judge_trial
from benchfleet.orchestrator.analysis.sequential import FEWEST_REPLICATES
from benchfleet.orchestrator.analysis.trials import add_pairs, first_calls_suffice
from benchfleet.orchestrator.model.verdicts import BASE, GateSettings, Trial, TrialKey, Verdict

_LEAST_TURN_SECONDS = 0.015  # For a case's turns in one replicate.
# The noisy cases of a replicate share so many seconds. Beyond that, more replicates are worth more.
_NOISY_SECONDS = 0.15
_CALLS_IF_NOISY = 4  # Of both sides together, after the first calls.
_MOST_TURNS = 100
# Without a budget, a case that passes either way is left undecided after so many pairs,
_PATIENT_PAIRS = 150
_PATIENCE = 2  # or once all such cases have had this many times what the others took,
_LEAST_PATIENCE = 60  # and at least so many seconds.
# One that may yet be twice its threshold gets more. Its processes may have two speeds, and then
# its interval never narrows.
_MOST_PAIRS = 600


@dataclass
class UntilDecided:
    """The rule for one round of a gate, on one node."""

    trials: dict[TrialKey, Trial]
    settings: GateSettings
    spent: float = 0  # By the earlier rounds.
    round_seconds: float = 1e9  # A round also ends with a conviction, so that it is reported soon.
    _measured: set[TrialKey] = field(default_factory=set, init=False)
    _judgements: dict[TrialKey, Judgement] = field(default_factory=dict, init=False)

    @property
    def cases(self) -> Sequence[CaseRequest]:
        return [request for _, request in self._requests(self._due(self.spent))]

    @property
    def measured(self) -> list[Trial]:
        """The trials that this round has added to."""
        return [self.trials[key] for key in self._measured]

    @property
    def seconds(self) -> float:
        """The round may begin one more wave, in which each replicate has its limit."""
        return min(self.round_seconds, self.settings.most_seconds) + self.settings.most_seconds

    def next_wave(self, lanes: int, elapsed: float) -> Sequence[Batch]:
        is_over = elapsed > self.round_seconds or _has_regressed(self.measured)
        if is_over or not (due := self._due(self.spent + elapsed)):
            return []
        requests = self._requests(due)

        def kind(trial: Trial, request: CaseRequest) -> tuple[object, bool]:
            return request.group, lanes > 1 and not self._judgement(trial).alone

        _, shared = first = kind(*requests[0])
        chosen = [(trial, request) for trial, request in requests if kind(trial, request) == first]
        dealt = _deal(chosen, lanes if shared else 1)
        most_seconds = budget_left(self.trials.values(), self.settings, self.spent + elapsed) / 2
        return [Batch(requests, 2, shared, most_seconds) for requests in dealt]

    def record(self, timings: Sequence[CaseTiming]) -> None:
        measured: dict[TrialKey, Trial] = {}
        for timing in timings:
            key = timing.request.case.name, timing.request.metric.name
            measured[key] = add_pairs(measured.get(key, self.trials[key]), timing)
        for key, trial in measured.items():
            self._judgements[key] = judgement = judge_trial(trial, self.settings)
            self.trials[key] = judgement.applied_to(trial)
        self._measured.update(measured)

    def _judgement(self, trial: Trial) -> Judgement:
        if trial.key not in self._judgements:
            self._judgements[trial.key] = judge_trial(trial, self.settings)
        return self._judgements[trial.key]

    def _due(self, spent: float) -> list[Trial]:
        """Return the trials that are to get more pairs, the most urgent first."""
        undecided = [trial for trial in self.trials.values() if not trial.decided]
        has_begun = any(trial.seconds for trial in self.trials.values())
        seconds_left = budget_left(self.trials.values(), self.settings, spent)
        if has_begun and not seconds_left:
            return self._worth_overrunning(undecided)
        if not (self.settings.budget or self.settings.strict):
            left = {trial.key for trial in self._not_worth_more(undecided, spent)}
            undecided = [trial for trial in undecided if trial.key not in left]
        is_late = seconds_left < self.settings.most_seconds / 2
        return sorted(undecided, key=lambda trial: self._urgency(trial, is_late=is_late))

    def _not_worth_more(self, undecided: Sequence[Trial], spent: float) -> list[Trial]:
        """Return the cases that pass either way, and have had a fair chance to be decided."""
        passing = [trial for trial in undecided if self._passes_either_way(trial)]
        theirs = sum(trial.seconds for trial in passing)
        share = theirs / max(sum(trial.seconds for trial in self.trials.values()), 1e-9)
        if spent * share > max(_LEAST_PATIENCE, _PATIENCE * spent * (1 - share)):
            return passing
        return [trial for trial in passing if len(trial.pairs) >= _PATIENT_PAIRS]

    def _worth_overrunning(self, undecided: Sequence[Trial]) -> list[Trial]:
        """Return a case that is plainly far worse, unless the gate has its verdict already."""
        if _has_regressed(self.trials.values()):
            return []
        return [
            trial
            for trial in undecided
            if trial.pairs
            if all(is_far_past(pair, self._judgement(trial).case) for pair in trial.pairs)
        ][:1]

    def _passes_either_way(self, trial: Trial) -> bool:
        """Return whether a case would pass undecided. One near its threshold never is decided.

        It is known not to be much worse; and if it looks worse, either not to be twice its
        threshold, or not to become any clearer.
        """
        judgement = self._judgement(trial)
        case, threshold = judgement.case, judgement.case.threshold or 0
        if case.verdict == Verdict.IMPROVED:
            return True
        if case.verdict != Verdict.INCONCLUSIVE or pass_rules.may_be_much_worse(case):
            return False
        _, worst = case.metric.harms(case.low or 0, case.high or 0)
        is_small = case.metric.harm(case.change or 0) <= threshold or worst < 2 * threshold
        return is_small or len(trial.pairs) >= _MOST_PAIRS

    def _urgency(self, trial: Trial, *, is_late: bool) -> tuple[bool, int, bool, float]:
        """Those that look worse go first. Each gets its fewest pairs, and then equal time.

        Late in the budget, the time goes first to those that are too unsure to pass. They wait
        until then, so that a hopelessly noisy one cannot keep the others from their verdicts.
        """
        case, pairs = self._judgement(trial).case, len(trial.pairs)
        looks_worse = case.low is not None and case.verdict == Verdict.UNMEASURED
        counts = not self.settings.allows(trial.case, trial.metric)
        blocks = is_late and counts and pass_rules.may_be_much_worse(case)
        seconds = trial.seconds if pairs >= FEWEST_REPLICATES else 0
        return not (counts and looks_worse), min(pairs, FEWEST_REPLICATES), not blocks, seconds

    def _requests(self, due: Sequence[Trial]) -> list[tuple[Trial, CaseRequest]]:
        return [(trial, self._request(trial, _NOISY_SECONDS / len(due))) for trial in due]

    def _request(self, trial: Trial, share: float) -> CaseRequest:
        judgement, seconds = self._judgement(trial), _LEAST_TURN_SECONDS
        if len(trial.pairs) >= FEWEST_REPLICATES:
            calls = _CALLS_IF_NOISY * trial.level(BASE) if trial.metric == TIME else 0
            seconds = max(seconds, share, min(calls, _NOISY_SECONDS))
        return CaseRequest(
            (trial.base, trial.head),
            trial.metric,
            turns=_MOST_TURNS,
            seconds=seconds,
            compared=True,
            isolated=judgement.isolated,
            by_first_call=first_calls_suffice(trial, trial.threshold(self.settings)),
            means=judgement.means,
            budget=self.settings.most_seconds,
        )


def _has_regressed(trials: Iterable[Trial]) -> bool:
    return any(trial.verdict and trial.verdict.verdict == Verdict.REGRESSED for trial in trials)


def _deal(chosen: Sequence[tuple[Trial, CaseRequest]], lanes: int) -> list[list[CaseRequest]]:
    """Give each case to the lanes with the least work: to as many as it is likely to need."""
    dealt: list[list[CaseRequest]] = [[] for _ in range(lanes)]
    seconds = [0.0] * lanes
    for trial, request in chosen:
        twos = len(trial.pairs) // 2
        copies = max(FEWEST_REPLICATES // 2 - twos, (twos + 1) // 2)
        for lane in sorted(range(lanes), key=seconds.__getitem__)[:copies]:
            dealt[lane].append(request)
            seconds[lane] += trial.seconds / max(1, twos) * (1 + request.means)
            if request.means == 1:  # One look is enough.
                request = replace(request, means=0)
    return list(filter(None, dealt))
