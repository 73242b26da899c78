"""Checks that a case kept to its level, so that no other code is timed under that level's name.

Hiding a feature does not stop its instructions. A program may be built with them, and a library
may ignore its variable. So each case is watched once for each build, and the finding is kept.
"""

import json
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from benchfleet.agent.engine.messages import Batch, CaseTiming, Failure, SuiteCase
from benchfleet.agent.engine.rules import StoppingRule
from benchfleet.agent.measure.messages import Measurement, Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.metrics import TIME
from benchfleet.agent.projects import binaries
from benchfleet.agent.projects.python_source import digest
from benchfleet.agent.setups import BY_VARIABLES
from benchfleet.agent.suites.compiled import write_whole
from benchfleet.agent.suites.runner import Runner
from benchfleet.agent.targets.instruction_watch import InstructionWatch, descendants

# Where features are hidden, samples only confirm it. Otherwise they are all the evidence there is.
_SAMPLES, _SAMPLES_AS_EVIDENCE, _FEWEST_AS_EVIDENCE = 30, 200, 20
_SECONDS_FOR_A_SAMPLE = 0.01  # After which a case that hardly computes is left.
_NOTABLE_CPUID, _TOO_MUCH_CPUID = 0.005, 0.1  # Shares of a case's time.
_GO_BASELINE = re.compile(rb"\nbuild\tGOAMD64=v([34])\n")
_NEEDED = {3: "avx2", 4: "avx512f"}  # By x86-64-v3 and x86-64-v4.


@dataclass(frozen=True)
class Finding:
    samples: int = 0
    used: Sequence[str] = ()  # Features that the level lacks.
    at_cpuid: float = 0  # The share of its time for which it waits for the tracer's answers.


class Objection(NamedTuple):
    reason: str
    level_unset: bool = True  # Otherwise the case cannot run at that level on any machine.


class LevelChecks:
    """Wraps a stopping rule, and refuses the timings of a case that left its level."""

    def __init__(self, rule: StoppingRule, sides: Sequence[Mapping[str, Runner[Any]]]) -> None:
        self._rule, self._sides = rule, sides
        self.cases, self.seconds = rule.cases, rule.seconds

    def next_wave(self, lanes: int, elapsed: float) -> Sequence[Batch]:
        return self._rule.next_wave(lanes, elapsed)

    def record(self, timings: Sequence[CaseTiming]) -> None:
        timed = [timing for timing in timings if timing.replicates and not timing.failure]
        for side, runners in enumerate(self._sides):
            cases = [case for timing in timed if (case := timing.request.sides[side]) and case.isa]
            for key in {case.runner for case in cases}:
                _watch(runners[key], [case for case in cases if case.runner == key])
        for timing in timed:
            self._judge(timing)
        self._rule.record(timings)

    def _judge(self, timing: CaseTiming) -> None:
        sides = [
            (side, self._sides[side][case.runner], case)
            for side, case in enumerate(timing.request.sides)
            if case
        ]
        objections = {side: why for side, runner, case in sides if (why := why_not(runner, case))}
        if not objections:
            for replicate in timing.replicates:
                for place, (_, runner, case) in enumerate(sides):
                    replicate[place] = _with_notes(replicate[place], runner, case)
            return
        (first, on_base, base), (last, _, head) = sides[0], sides[-1]
        is_new = last in objections and first not in objections and base.runner == head.runner
        if is_new:  # A few samples may have missed the same on base.
            _watch(on_base, [base], closely=True)
            is_new = not why_not(on_base, base)
        reason, is_unset = objections[blamed := max(objections)]
        failure = Failure(blamed, Status.SKIPPED, f"on head, {reason}" if is_new else reason)
        timing.failure = replace(failure, unmeasured=is_new or is_unset, level_unset=is_unset)
        timing.shared = False  # No other lane has caused it.


def why_not(runner: Runner[Any], case: SuiteCase) -> Objection | None:
    """Return why a case's time is not that of its level, if it is not."""
    _watch(runner, [case])
    if not (finding := _finding(runner, case)):
        return None
    used, unset = " and ".join(finding.used[:2]), f"the level {runner.isa} cannot be set"
    if _is_by_variables(runner):
        unset += ": this node cannot hide CPU features, and"
        if used:
            return Objection(f"{unset} it ran {used} instructions despite the libraries' variables")
        if finding.samples < _FEWEST_AS_EVIDENCE:
            return Objection(f"{unset} too few of its instructions could be sampled to check it")
    if used:
        reason = f"it is built for more than {runner.isa}: it ran {used} instructions"
        return Objection(reason, level_unset=False)
    if finding.at_cpuid > _TOO_MUCH_CPUID:
        return Objection(f"{unset} without slowing the case down: {_cost_of_cpuid(finding)}")
    return None


def _cost_of_cpuid(finding: Finding) -> str:
    return f"it keeps running cpuid, and answering takes about {finding.at_cpuid:.0%} of its time"


def why_it_cannot_start(runner: Runner[Any]) -> str | None:
    """Return why a suite's programs would refuse to start at its level, as their files show."""
    if not (runner.lowered and runner.lowered.hidden):
        return None
    baselines = list(map(_baseline, filter(binaries.is_elf, runner.programs())))
    if runner.suite.kind == "go":  # An older test program has no record of its build.
        asked = runner.tree.environment(runner.suite.env).get("GOAMD64")
        baselines.append({"v3": 3, "v4": 4}.get(asked or "", 1))
    for baseline in baselines:
        if _NEEDED.get(baseline) in runner.lowered.hidden:
            return f"it is built for more than {runner.isa}: for x86-64-v{baseline}"
    return None


def _baseline(program: Path) -> int:
    """Return the version of x86-64 that a program asks for, as Go and the GNU linker record it."""
    if of_go := _GO_BASELINE.search(program.read_bytes()):
        return int(of_go[1])
    with suppress(ELFError), program.open("rb") as stream:
        section: Any = ELFFile(stream).get_section_by_name(".note.gnu.property")
        for note in section.iter_notes() if section else ():
            for entry in note["n_desc"]:
                if entry["pr_type"] == "GNU_PROPERTY_X86_ISA_1_NEEDED":
                    return int(entry["pr_data"]).bit_length()
    return 1


def _is_by_variables(runner: Runner[Any]) -> bool:
    level = runner.lowered and runner.lowered.level
    return bool(level and level.set_by == BY_VARIABLES)


def _with_notes(measurement: Measurement, runner: Runner[Any], case: SuiteCase) -> Measurement:
    """Say what the tracer adds to a case's time, where that is more than a little."""
    finding, note = _finding(runner, case), None
    if runner.suite.kind == "command" and runner.lowered and runner.lowered.tracing:
        added = 1000 * runner.lowered.start_up_seconds()
        note = f"hiding CPU features adds about {added:.1f} ms to each program that it starts"
    elif finding and finding.at_cpuid > _NOTABLE_CPUID:
        note = _cost_of_cpuid(finding)
    return replace(measurement, reason="; ".join(filter(None, (measurement.reason, note))) or None)


def _record_of(runner: Runner[Any], case: SuiteCase) -> Path:
    assert runner.lowered
    which = runner.suite, case.address, runner.lowered.level
    return runner.tree.scratch / f"level-{digest(ascii(which).encode())}"


def _finding(runner: Runner[Any], case: SuiteCase) -> Finding | None:
    if not (runner.lowered and runner.lowered.hidden):
        return None
    return Finding(**json.loads(_record_of(runner, case).read_text()))


def _watch(runner: Runner[Any], cases: Sequence[SuiteCase], *, closely: bool = False) -> None:
    """Watch those of some cases that have no finding yet; or watch them anew, `closely`."""
    if not (runner.lowered and runner.lowered.hidden):
        return
    due = {case.name: case for case in cases if closely or not _record_of(runner, case).exists()}
    if not (cases := sorted(due.values(), key=runner.position)):
        return
    wanted = _SAMPLES_AS_EVIDENCE if closely or _is_by_variables(runner) else _SAMPLES
    log, target = runner.scratch / "cpuid-repeats", runner.lowered
    if target.tracing:
        target = replace(target, tracing={**target.tracing, "repeats": str(log)})
    with closing(runner.on(target)) as watched:
        watched.is_compared, finding = True, None
        watched.begin_replicate(cases, 0, TIME)
        for case in cases:
            if not (finding and runner.together):
                log.write_text("")
                watch = _sampled(watched, case, wanted)
                seen, shares = watch.features(), list(map(float, log.read_text().split()))
                used = sorted(target.hidden & seen.keys(), key=lambda name: (-seen[name], name))
                finding = Finding(watch.samples, used, median(shares) if shares[1:] else 0)
            write_whole(_record_of(runner, case), json.dumps(asdict(finding)))


def _sampled(runner: Runner[Any], case: SuiteCase, wanted: int) -> InstructionWatch:
    watch, metric = InstructionWatch(lambda: _processes(runner)), case.metrics[0]

    def take_turns() -> None:
        for _ in range(runner.turns_for(metric)):
            runner.sample(case, metric)
            if watch.samples >= wanted:
                break

    try:
        runner.prepare(case, metric)
        deadline = time.monotonic() + wanted * _SECONDS_FOR_A_SAMPLE
        with watch:
            take_turns()
        runner.release()
        while watch.samples < wanted and time.monotonic() < deadline:
            runner.begin_replicate([case], 0, TIME)
            with watch:  # A case that can be called only once is called as it is prepared.
                runner.prepare(case, metric)
                take_turns()
            runner.release()
    except Refused:  # It has just been timed, so this is a failure that its rounds will meet.
        runner.close()
    return watch


def _processes(runner: Runner[Any]) -> Iterator[int]:
    """Yield the processes in which a runner's cases run."""
    for worker in runner.workers():
        ours = worker.is_traced + (not runner.runs_in_worker)
        yield from list(descendants(worker.keeper_pid))[ours:]
