"""Profiling a case, to say which functions a change is due to."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from benchfleet.agent.errors import BadInput, BenchfleetError, NothingToCompare
from benchfleet.agent.metrics import ALL, COUNTER, FIRST, MEAN, P99
from benchfleet.agent.projects import config
from benchfleet.agent.projects.messages import SuiteCase
from benchfleet.agent.suites import RUNNERS
from benchfleet.orchestrator.analysis.outcome import unfinished
from benchfleet.orchestrator.jobs.gate import Gate, GateToExplain
from benchfleet.orchestrator.jobs.profiles import ProfileBoth, ProfileOne, Subject
from benchfleet.orchestrator.model.explanations import Explanation
from benchfleet.orchestrator.model.options import (
    GateOptions,
    Place,
    is_wanted,
    the_one_case,
)
from benchfleet.orchestrator.model.runs import Tell, Watch
from benchfleet.orchestrator.model.verdicts import CaseVerdict, Comparison, Verdict
from benchfleet.orchestrator.model.wording import counted
from benchfleet.orchestrator.services import Lab, Service
from benchfleet.orchestrator.services.gates import settings_of
from benchfleet.orchestrator.services.sources.checkout import Checkout
from benchfleet.orchestrator.store import explanations, trials

# Seconds of profiling, and the most that slow cases may take. With the start of the run, that adds
# under 30 s to a failed gate.
_IN_A_GATE = 18, 22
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
        (own,) = self._profile(found, [case], (seconds, seconds * _PATIENCE), place, watch)
        return own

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
        seconds: tuple[float, float],
        place: Place,
        watch: Watch,
    ) -> list[Explanation]:
        """Return an explanation for each case. Whatever goes wrong becomes its `problem`."""
        assert found.run is not None
        stored, problem = [], "there was no time left to profile it"
        try:
            request = profile_request(self._lab, found.run, cases, seconds)
            problem = self._lab.runs.carry_out(request, place, watch).reason or problem
            stored = self.stored(found.run)
        except Exception as error:
            problem = str(error) or type(error).__name__
        by_key = {(own.node, own.case, own.metric.name): own for own in stored}
        return [
            by_key.get((own.node, own.case, own.metric.name))
            or replace(own, problem=problem, run=found.run)
            for own in map(_measured, cases)
        ]

    def sides(
        self, run: int, node: str, case: str, metric: str
    ) -> tuple[int, tuple[SuiteCase, SuiteCase]]:
        """Return a gate's job on a node, and a case as its base and its head have it."""
        (job,) = (job.id for job in self._lab.runs.get(run).jobs if job.node == node)
        with self._database.reading() as transaction:
            trial = trials.one(transaction, job, case, metric)
        assert trial.base and trial.head
        return job, (trial.base, trial.head)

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
        for found in self.stored(run):
            named = not options.metrics or any(map(found.metric.is_named, options.metrics))
            if named and is_wanted(options.patterns, found.case):
                return found
        raise NothingToCompare(f"run {run} has no such profile")


def profile_request(
    lab: Lab, run: int, cases: Sequence[CaseVerdict], seconds: tuple[float, float]
) -> ProfileBoth:
    """Return the request that profiles some of a gate's cases, for a usual and a longest time."""
    subjects = tuple(
        Subject(*lab.explanations.sides(run, own.node, own.case, own.metric.name), _measured(own))
        for own in cases
    )
    times = {"seconds": seconds[0], "limit": seconds[1], "offline_wait": _NODE_WAIT}
    return ProfileBoth.of(lab.runs.request_of(run), subjects=subjects, metrics=(), **times)


def _the_verdict(found: Comparison, options: GateOptions) -> CaseVerdict:
    """Return the verdict on the one case that was asked for: its worst, if it has several."""
    if found.error and not any(case.change is not None for case in found.cases):
        raise found.error
    name = the_one_case(options.patterns[0], [case.case for case in found.cases])
    own = [case for case in found.cases if case.case == name]
    first = [case for case in own if case.metric.is_first and options.metrics in ((), (FIRST,))]
    case = own[0] if own[0].verdict == Verdict.REGRESSED else (first or own)[0]
    if case.verdict == Verdict.BROKEN:
        raise BenchfleetError(f"{case.title} is broken: {case.reason}\n{case.output}".strip())
    if case.change is None:
        raise NothingToCompare(f"{case.title} is {case.verdict}: {case.reason}")
    return case


def why_not(gate: Gate, case: CaseVerdict) -> str | None:
    """Return why a verdict cannot be explained by any profile."""
    suites = config.parse(gate.sources[-1].config).suite
    kind = next(suite.kind for suite in suites if suite.name == case.suite)
    if not RUNNERS[kind].can_profile:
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
    own = Explanation(case.case, metric, case.node, case.base, case.head, note=note)
    return replace(own, change=case.change, low=case.low, high=case.high)
