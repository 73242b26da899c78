"""Profiling a case, to say which functions a change is due to."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from benchfleet.agent.errors import BadInput, BenchfleetError, NothingToCompare
from benchfleet.agent.metrics import ALL, COUNTER, FIRST, MEAN, P99
from benchfleet.agent.projects import config
from benchfleet.agent.projects.profiling import MIN_PAIRS, Habits
from benchfleet.agent.suites import runner_for
from benchfleet.orchestrator.analysis.lanes import is_slowed_by_lanes
from benchfleet.orchestrator.analysis.outcome import unfinished
from benchfleet.orchestrator.analysis.trials import has_typical_first_calls
from benchfleet.orchestrator.jobs.gate import Gate, GateToExplain
from benchfleet.orchestrator.jobs.profiles import ProfileBoth, ProfileOne, Subject
from benchfleet.orchestrator.model.explanations import Explanation
from benchfleet.orchestrator.model.options import (
    GateOptions,
    Place,
    advice_on,
    is_wanted,
    the_one_case,
    unmatched,
)
from benchfleet.orchestrator.model.runs import Tell, Watch
from benchfleet.orchestrator.model.verdicts import (
    BASE,
    HEAD,
    CaseVerdict,
    Comparison,
    Trial,
    Verdict,
)
from benchfleet.orchestrator.model.wording import counted
from benchfleet.orchestrator.services import Lab, Service
from benchfleet.orchestrator.services.gates import settings_of
from benchfleet.orchestrator.services.sources.checkout import Checkout
from benchfleet.orchestrator.store import explanations, trials


class Allowance(NamedTuple):
    """The time for profiling all of a request's cases."""

    seconds: float
    limit: float  # The seconds that cases may take, to reach their fewest pairs.
    fewest_slow_pairs: int = MIN_PAIRS


_IN_A_GATE = Allowance(9, limit=22, fewest_slow_pairs=1)
_WHEN_ASKED, _OF_ONE_REVISION = 20, 5
_PATIENCE = 20  # A user who asks for a profile waits this many times as long, for a slow case.
_NODE_WAIT = 20  # Seconds. A gate's verdict does not wait long for a node that has gone.


class Explanations(Service):
    def explain(
        self,
        folder: Path,
        ends: tuple[str, str | None],
        options: GateOptions,
        place: Place,
        watch: Watch,
    ) -> Explanation:
        """Measure one case in pairs, and then profile both sides."""
        if ALL in options.metrics:
            raise BadInput("an explanation is of one metric: name it with --metric")
        checkout = Checkout(folder)
        sides = checkout.fork_and_head(*ends)
        settings = replace(
            settings_of(sides[0].source, replace(options, budget=None)), on=options.on
        )
        request = self._lab.gates.request(GateToExplain, checkout, sides, options, settings, place)
        found = self._lab.gates.judge(self._lab.runs.carry_out(request, place, watch).id)
        case = _the_verdict(found, options)
        if reason := why_not(request, case):
            raise NothingToCompare(f"cannot explain {case.title}: {reason}")
        seconds = options.budget or _WHEN_ASKED
        allowance = Allowance(seconds, seconds * _PATIENCE)
        return self._profile(found, [case], allowance, place, watch)[0]

    def of_regressions(
        self, gate: Gate, found: Comparison, place: Place, watch: Watch, tell: Tell
    ) -> Comparison:
        """Return a gate's verdicts, with explanations of its worst regressions."""
        regressed = (case for case in found.cases if case.verdict == Verdict.REGRESSED)
        worst = [case for case in regressed if not (case.allowed or why_not(gate, case))]
        if found.verdict != Verdict.REGRESSED or not (
            worst := _distinct(worst)[: gate.gate.explain]
        ):
            return found
        tell(f"Profiling {counted(len(worst), 'regression')}. The verdict is already stored.")
        return replace(found, explanations=self._profile(found, worst, _IN_A_GATE, place, watch))

    def _profile(
        self,
        found: Comparison,
        cases: Sequence[CaseVerdict],
        allowance: Allowance,
        place: Place,
        watch: Watch,
    ) -> list[Explanation]:
        """Return an explanation for each case. Whatever goes wrong becomes its `problem`."""
        assert found.run is not None
        stored, problem = [], "there was no time left to profile it"
        try:
            request = profile_request(self._lab, found.run, cases, allowance)
            problem = self._lab.runs.carry_out(request, place, watch).reason or problem
            stored = self.stored(found.run)
        except Exception as error:
            problem = str(error) or type(error).__name__
        by_key = {_key(explanation): explanation for explanation in stored}
        return [
            by_key.get(_key(measured)) or replace(measured, problem=problem, run=found.run)
            for measured in map(_measured, cases)
        ]

    def subject(self, run: int, case: CaseVerdict) -> Subject:
        """Return what profiling has to know of a case that a gate has measured."""
        (job,) = (job.id for job in self._lab.runs.get(run).jobs if job.node == case.node)
        with self._database.reading() as transaction:
            trial = trials.one(transaction, job, case.case, case.metric.name)
        assert trial.base and trial.head
        return Subject(job, (trial.base, trial.head), _measured(case), _habits(trial))

    def profile(
        self, folder: Path, revision: str | None, options: GateOptions, place: Place, watch: Watch
    ) -> Explanation:
        """Profile one case of a revision, or of the working tree."""
        checkout, seconds = Checkout(folder), options.budget or _OF_ONE_REVISION
        packed = checkout.pack(checkout.repository.commit(revision) if revision else None)
        times = {"seconds": seconds, "limit": max(seconds * _PATIENCE, options.case_timeout)}
        request = checkout.request(self._lab, ProfileOne, options, [packed], **times)
        if error := unfinished(run := self._lab.runs.carry_out(request, place, watch)):
            raise error
        if refusal := self._lab.runs.refusal(run.id):
            raise BadInput(refusal)
        return self.stored(run.id)[0]

    def stored(self, run: int) -> list[Explanation]:
        """Return a run's explanations. Those that a gate's profile run made are the gate's."""
        found = self._lab.runs.get(run)
        with self._database.reading() as transaction:
            return explanations.of_run(transaction, found.profile_of or found.id)

    def one_stored(self, run: int, options: GateOptions) -> Explanation:
        """Return a run's worst explanation among those of the patterns and metrics."""
        for found in (stored := self.stored(run)):
            named = not options.metrics or any(map(found.metric.is_named, options.metrics))
            if named and is_wanted(options.patterns, found.case):
                return found
        lacking = unmatched(options.patterns, [found.case for found in stored])
        advice = f" {advice_on(lacking, f'explain --run {run}')}" if stored and lacking else ""
        raise NothingToCompare(f"run {run} has no such profile{advice}")


def profile_request(
    lab: Lab, run: int, cases: Sequence[CaseVerdict], allowance: Allowance
) -> ProfileBoth:
    """Return the request that profiles some of a gate's cases."""
    subjects = tuple(lab.explanations.subject(run, case) for case in cases)
    times = {**allowance._asdict(), "offline_wait": _NODE_WAIT}
    return ProfileBoth.of(lab.runs.request_of(run), subjects=subjects, metrics=(), **times)


def _habits(trial: Trial) -> Habits:
    has_shared = any(pair.shared for pair in trial.pairs) and not trial.exclusive
    shares_machine = has_shared and not is_slowed_by_lanes(trial)
    if not (trial.metric.is_first and trial.metric.unit == "s"):
        return Habits(shares_machine=shares_machine)
    is_typical = has_typical_first_calls(trial)
    return Habits((trial.level(BASE), trial.level(HEAD)), shares_machine, is_typical)


def _key(explanation: Explanation) -> tuple[str, str, str]:
    return explanation.node, explanation.case, explanation.metric.name


def _the_verdict(found: Comparison, options: GateOptions) -> CaseVerdict:
    """Return the verdict on the one case that was asked for: its worst, if it has several."""
    if found.error and not any(case.change is not None for case in found.cases):
        raise found.error
    name = the_one_case(options.patterns[0], [case.case for case in found.cases])
    named = [case for case in found.cases if case.case == name]
    first = [case for case in named if case.metric.is_first and options.metrics in ((), (FIRST,))]
    case = named[0] if named[0].verdict == Verdict.REGRESSED else (first or named)[0]
    if case.verdict == Verdict.BROKEN:
        raise BenchfleetError(f"{case.title} is broken: {case.reason}\n{case.output}".strip())
    if case.change is None:
        raise NothingToCompare(f"{case.title} is {case.verdict}: {case.reason}")
    return case


def why_not(gate: Gate, case: CaseVerdict) -> str | None:
    """Return why a verdict cannot be explained by any profile."""
    suites = config.parse(gate.sources[-1].config).suite
    kind = next(suite.kind for suite in suites if suite.name == case.suite)
    if not runner_for(kind).can_profile:
        return f"a {kind} suite cannot be profiled case by case"
    if case.metric.source == COUNTER:
        return "a profile does not show a benchmark's own counters"
    if case.basis == "first call":
        return "its first call has changed, and a profile shows the later ones"
    return None


def _distinct(cases: Sequence[CaseVerdict]) -> list[CaseVerdict]:
    """Keep one of the verdicts that the same profile would explain, and rather the time's."""
    chosen: dict[tuple[str, bool | str], CaseVerdict] = {}
    for case in cases:
        of_heap = case.metric.short_name in ("memory", "allocations")
        key = case.case, of_heap and case.metric.name
        if key not in chosen or (case.metric.is_first and not chosen[key].metric.is_first):
            chosen[key] = case
    return list(chosen.values())


def _measured(case: CaseVerdict) -> Explanation:
    metric, note = MEAN if case.basis == MEAN.name else case.metric, None
    if metric == P99:
        note = "the profile is of all calls, and is scaled to the slowest"
    measured = Explanation(case.case, metric, case.node, case.base, case.head, note=note)
    return replace(measured, change=case.change, low=case.low, high=case.high)
