"""Keeps Valgrind's counts honest: it may run another code path than the CPU itself would."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from benchfleet.agent.engine.messages import Batch, CaseRequest, CaseTiming, Failure
from benchfleet.agent.engine.rules import StoppingRule
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.profilers import valgrind_level
from benchfleet.agent.projects import programs
from benchfleet.agent.suites.runner import Runner


class ValgrindChecks:
    """Wraps a stopping rule. It refuses counts that would miss a change, and labels the others."""

    def __init__(self, rule: StoppingRule, variants: Sequence[Mapping[str, Runner[Any]]]) -> None:
        self._rule, self._variants = rule, variants
        self.cases, self.seconds = rule.cases, rule.seconds
        self.facts: dict[str, str] = {}  # Of the results.

    def next_wave(self, lanes: int, elapsed: float) -> Sequence[Batch]:
        while wave := self._rule.next_wave(lanes, elapsed):
            requests = (request for batch in wave for request in batch.requests)
            refused = [
                CaseTiming(request, failure=Failure(head, Status.SKIPPED, why, unmeasured=True))
                for request in requests
                if self._uses_valgrind(request) and (why := self._why_not(request))
                for head in [len(request.sides) - 1]
            ]
            if not refused:
                break
            self._rule.record(refused)
        return wave

    def record(self, timings: Sequence[CaseTiming]) -> None:
        for timing in timings:
            if self._uses_valgrind(timing.request):
                self._name_level(timing)
        self._rule.record(timings)

    @cached_property
    def _level(self) -> valgrind_level.Level:
        tree = next(iter(self._variants[-1].values())).tree
        return valgrind_level.of(tree.node, tree.machine)

    def _level_of(self, request: CaseRequest) -> valgrind_level.Level:
        """Valgrind asks the CPU too, and shows no more than it finds there."""
        lowered = self._variants[-1][request.case.runner].lowered
        return self._level.without(lowered.hidden if lowered else ())

    def _uses_valgrind(self, request: CaseRequest) -> bool:
        return self._variants[-1][request.case.runner].uses_valgrind(request.metric)

    def _why_not(self, request: CaseRequest) -> str | None:
        sides = zip(self._variants, request.sides, strict=True)
        base, *others = (variant[case.runner] for variant, case in sides if case)
        try:
            level = self._level_of(request)
            reason = programs.hidden_from_valgrind(base, others[0], level) if others else None
        except Refused as error:
            reason = str(error)
        return reason and f"cannot measure {request.metric.short_name}: {reason}"

    def _name_level(self, timing: CaseTiming) -> None:
        """Say in a case's counts which of the program's code paths they are of."""
        self.facts["valgrind"], level = self._level.name, self._level_of(timing.request)
        for replicate in timing.replicates:
            for number, side in enumerate(replicate):
                reason = "; ".join(filter(None, (side.reason, level.note))) or None
                replicate[number] = replace(side, reason=reason)
