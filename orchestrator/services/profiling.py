"""The user's side of profiling a case, to say which functions a change is due to."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from benchfleet.agent.errors import BadInput, BenchfleetError, NothingToCompare
from benchfleet.agent.metrics import ALL, COUNTER, FIRST
from benchfleet.agent.projects import config
from benchfleet.agent.suites import runner_for
from benchfleet.orchestrator.analysis.outcome import unfinished
from benchfleet.orchestrator.analysis.step_verdicts import in_clearest_setups
from benchfleet.orchestrator.model.explanations import Explanation
from benchfleet.orchestrator.model.options import (
    GateOptions,
    Place,
    ProfileOptions,
    advice_on,
    is_wanted,
    the_one_case,
    unmatched,
)
from benchfleet.orchestrator.model.orders import GateCase, NewExplanations, NewGate, NewProfile
from benchfleet.orchestrator.model.runs import Source, Tell, Watch
from benchfleet.orchestrator.model.verdicts import (
    FIRST_CALL,
    REAL_TIME,
    CaseVerdict,
    Comparison,
    Verdict,
)
from benchfleet.orchestrator.model.wording import counted
from benchfleet.orchestrator.services import Service
from benchfleet.orchestrator.services.gate_settings import settings_of
from benchfleet.orchestrator.services.sources.checkout import Checkout

_SECONDS_WHEN_ASKED = 20


class Profiling(Service):
    def explain(
        self,
        folder: Path,
        ends: tuple[str, str | None],
        options: ProfileOptions,
        place: Place,
        watch: Watch,
    ) -> Explanation:
        """Measure one case in pairs, and then profile both sides."""
        if ALL in options.metrics:
            raise BadInput("an explanation is of one metric: name it with --metric")
        checkout, measuring = Checkout(folder), self._lab.measuring
        of_the_case = GateOptions(
            patterns=options.patterns,
            metrics=options.metrics,
            on=options.on,
            isa=options.isa,
            variants=options.variants,
            case_timeout=options.case_timeout,
        )
        order = measuring.order_gate(checkout, checkout.fork_and_head(*ends), of_the_case)
        run = measuring.carry_out(replace(order, kind="explain"), place, watch)
        case = _the_verdict(self._lab.gates.judge(run.id), options)
        if reason := why_not(order.head, case):
            raise NothingToCompare(f"cannot explain {case.title}: {reason}")
        return self._profile(run.id, [case], options.budget or _SECONDS_WHEN_ASKED, place, watch)[0]

    def of_regressions(
        self, gate: NewGate, found: Comparison, place: Place, watch: Watch, tell: Tell
    ) -> Comparison:
        """Return a gate's verdicts, with explanations of its worst regressions."""
        regressed = (case for case in found.cases if case.verdict == Verdict.REGRESSED)
        worst = [case for case in regressed if not (case.allowed or why_not(gate.head, case))]
        worst = _distinct(worst)[: settings_of(gate.base, gate).explain]
        if found.verdict != Verdict.REGRESSED or place.target or not (worst and found.run):
            return found
        tell(f"Profiling {counted(len(worst), 'regression')}. The verdict is already stored.")
        return found.copy_with(explanations=self._profile(found.run, worst, None, place, watch))

    def _profile(
        self,
        gate: int,
        cases: Sequence[CaseVerdict],
        budget: float | None,
        place: Place,
        watch: Watch,
    ) -> list[Explanation]:
        """Return an explanation for each case. Whatever goes wrong becomes its `problem`."""
        named = (
            GateCase(case.case, case.metric.short_name, case.node, case.metric.source)
            for case in cases
        )
        order = NewExplanations(gate=gate, cases=tuple(named), budget=budget)
        stored, problem = [], "there was no time left to profile it"
        try:
            problem = self._lab.measuring.carry_out(order, place, watch).reason or problem
            stored = self._lab.explanations.of_run(gate)
        except Exception as error:
            problem = str(error) or type(error).__name__
        by_key = {_key(explanation): explanation for explanation in stored}
        unexplained = (case.to_explain() for case in cases)
        return [
            by_key.get(_key(measured)) or replace(measured, problem=problem, run=gate)
            for measured in unexplained
        ]

    def profile(
        self,
        folder: Path,
        revision: str | None,
        options: ProfileOptions,
        place: Place,
        watch: Watch,
    ) -> Explanation:
        """Profile one case of a revision, or of the working tree."""
        checkout = Checkout(folder)
        packed = checkout.pack(checkout.repository.commit(revision) if revision else None)
        (source,) = checkout.upload(self._lab, [packed])
        order = NewProfile(**vars(options), **vars(checkout.origin()), source=source)
        if error := unfinished(run := self._lab.measuring.carry_out(order, place, watch)):
            raise error
        return self._lab.explanations.of_run(run.id)[0]

    def one_stored(self, run: int, options: ProfileOptions) -> Explanation:
        """Return a run's worst explanation among those of the patterns and metrics."""
        for found in (stored := self._lab.explanations.of_run(run)):
            named = not options.metrics or any(map(found.metric.is_named, options.metrics))
            if named and is_wanted(options.patterns, found.case):
                return found
        lacking = unmatched(options.patterns, [found.case for found in stored])
        advice = f" {advice_on(lacking, f'explain --run {run}')}" if stored and lacking else ""
        raise NothingToCompare(f"run {run} has no such profile{advice}")


def _key(explanation: Explanation) -> tuple[str, str, str]:
    return explanation.node, explanation.case, explanation.metric.name


def _the_verdict(found: Comparison, options: ProfileOptions) -> CaseVerdict:
    """Return the verdict on the one case that was asked for: its worst, if it has several."""
    if found.error and not any(case.change is not None for case in found.cases):
        raise found.error
    cases = found.cases
    if options.isa or options.variants:
        cases = in_clearest_setups(cases, options.patterns[0])
    name = the_one_case(options.patterns[0], [case.case for case in cases])
    named = [case for case in found.cases if case.case == name]
    first = [case for case in named if case.metric.is_first and options.metrics in ((), (FIRST,))]
    case = named[0] if named[0].verdict == Verdict.REGRESSED else (first or named)[0]
    if case.verdict == Verdict.BROKEN:
        raise BenchfleetError(f"{case.title} is broken: {case.reason}\n{case.output}".strip())
    if case.change is None:
        raise NothingToCompare(f"{case.title} is {case.verdict}: {case.reason}")
    return case


def why_not(head: Source, case: CaseVerdict) -> str | None:
    """Return why a verdict cannot be explained by any profile."""
    suites = config.parse(head.config).suite
    kind = next(suite.kind for suite in suites if suite.name == case.suite)
    if not runner_for(kind).can_profile:
        return f"a {kind} suite cannot be profiled case by case"
    if case.metric.source == COUNTER:
        return "a profile does not show a benchmark's own counters"
    if case.basis == FIRST_CALL:
        return "its first call has changed, and a profile shows the later ones"
    if case.basis == REAL_TIME:
        return "it waits longer, or works more on other threads, and a profile cannot weigh that"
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
