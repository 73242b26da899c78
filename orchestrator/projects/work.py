"""A job that measures one revision of a project, round by round."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from benchfleet.agent.measure.messages import Outcome, Status
from benchfleet.agent.measure.placement import threads_of
from benchfleet.agent.projects import config
from benchfleet.agent.projects.messages import Listed, Observations, Timings, Wanted
from benchfleet.kernels import catalog
from benchfleet.orchestrator.fleet.planning import PASSES
from benchfleet.orchestrator.gate.hidden_costs import first_call_warning, real_time_warning
from benchfleet.orchestrator.store import results
from benchfleet.orchestrator.store.jobs import Work
from benchfleet.orchestrator.store.series import CaseSpec

_ROUND_CASES = 60


def _kinds(work: Work) -> dict[str, str]:
    return {it.name: it.kind for it in config.parse(work.request.sources[-1].config).suite}


def plan(work: Work, listed: Sequence[Listed]) -> dict[str, Any]:
    """After the round that built, each case is in one round of each pass."""
    patterns, kinds = work.request.patterns, _kinds(work)
    cases = [it for it in listed if it.status == Status.OK and results.wanted(patterns, it.name)]
    groups = defaultdict(list)
    for index, case in enumerate(cases):
        groups[case.suite if kinds[case.suite] == "report" else ""].append(index)
    shuffler, rounds = random.Random(work.run), list[list[int]]([[]])
    for _ in range(PASSES):
        for report, group in groups.items():
            order, size = shuffler.sample(group, len(group)), len(group) if report else _ROUND_CASES
            rounds += [order[start : start + size] for start in range(0, len(order), size)]
    listing = {it.name: asdict(it) for it in (*cases, *_untimed(listed, patterns))}
    return {"cases": [it.name for it in cases], "rounds": rounds, "listed": listing}


def _listed(work: Work, name: str) -> Listed:
    assert work.plan
    return Listed(**work.plan["listed"][name])


def next_cases(work: Work, names: Sequence[str]) -> tuple[Wanted, ...]:
    return tuple(Wanted((_listed(work, name),)) for name in names)


def _reason(reason: str | None, output: str) -> str:
    return "\n".join(filter(None, (reason, output.strip())))


def _untimed(listed: Sequence[Listed], patterns: Sequence[str]) -> list[Listed]:
    """Return the parts of suites that are not timed. A broken one may hide a wanted case."""
    return [
        case
        for case in listed
        if case.status.broken or (case.status != Status.OK and results.wanted(patterns, case.name))
    ]


def unlisted(listed: Sequence[Listed], patterns: Sequence[str]) -> tuple[Outcome, ...]:
    return tuple(
        Outcome(case.name, case.status, _reason(case.reason, case.output))
        for case in _untimed(listed, patterns)
    )


def _warnings(seen: Observations, value: float) -> str | None:
    found = (
        seen.warning,
        first_call_warning(seen.first_call, value) if seen.first_call else None,
        real_time_warning(seen.real_time, value) if seen.real_time else None,
    )
    return "; ".join(filter(None, found)) or None


def outcomes(work: Work, timings: Timings) -> tuple[Outcome, ...]:
    found, kinds = [], _kinds(work)
    for name, timing in timings.cases.items():
        if trouble := timing.trouble:
            output = trouble.output * trouble.status.broken
            found.append(Outcome(name, trouble.status, _reason(trouble.reason, output)))
            continue
        samples = tuple(sample for turn in timing.passes[0][0] for sample in turn)
        if kinds[_listed(work, name).suite] != "built-in":
            (seen,) = timing.observations[0]
            warning = _warnings(seen, min(samples))
            found.append(Outcome(name, Status.OK, warning, samples, seen.work, None, seen.counters))
            continue
        case = catalog.parse(name)
        threads = threads_of(timings.round.machine, case)
        done = catalog.cost(case, threads or 1).work
        found.append(Outcome(name, Status.OK, None, samples, done, threads))
    return tuple(found)


def specs(work: Work, found: Sequence[Outcome]) -> list[CaseSpec]:
    """What is stored of each outcome's case, in any kind of job."""

    def spec(name: str) -> CaseSpec:
        if work.request.sources:
            listed = _listed(work, name)
            if listed.status != Status.OK or _kinds(work)[listed.suite] != "built-in":
                return CaseSpec(name, listed.suite, {}, listed.unit, listed.better)
        case = catalog.parse(name)
        return CaseSpec(name, case.suite, case.params)

    return [spec(outcome.case) for outcome in found]
