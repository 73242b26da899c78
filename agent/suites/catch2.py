"""`kind = "catch2"`. A process runs whole tests, in their own order, and reports each case's mean.

For a stored value, the program runs as it is, and tests the clock for a second as it starts. In a
gate it gets benchfleet's clock, which shortens that test and lets the sides take turns.
"""

import json
import math
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from benchfleet.agent.builds.tree import Tree
from benchfleet.agent.engine.messages import SuiteCase
from benchfleet.agent.formats import catch2
from benchfleet.agent.measure.messages import Measurement, Status
from benchfleet.agent.measure.process import Refused, Worker
from benchfleet.agent.metrics import ALLOCATIONS, INSTRUCTIONS, MEAN, MEMORY, P99, VALGRIND, Metric
from benchfleet.agent.profilers import perf, preload
from benchfleet.agent.profilers.stacks import Profile
from benchfleet.agent.projects import inventory
from benchfleet.agent.projects.config import Catch2Suite
from benchfleet.agent.projects.inventory import Declared
from benchfleet.agent.projects.native_source import C_SUFFIXES, Source
from benchfleet.agent.projects.python_source import digest
from benchfleet.agent.suites import catch2_source, offers
from benchfleet.agent.suites.catch2_address import (
    LONG_WARM_UP_MS,
    SAMPLES,
    SHORTEST_SAMPLE,
    Address,
    addresses,
)
from benchfleet.agent.suites.catch2_probes import Probes
from benchfleet.agent.suites.catch2_program import Arguments, Program, Report, checked, escaped
from benchfleet.agent.suites.catch2_turns import CLOCK_SOURCE, HeldTest
from benchfleet.agent.suites.compiled import Prebuilt, programs_matching, write_whole
from benchfleet.agent.suites.offers import Offers
from benchfleet.agent.suites.runner import Found
from benchfleet.agent.suites.slow_start import is_far_faster
from benchfleet.agent.targets.on_board import OnBoard

_COLD_CALLS = (1e-4, 0.1)  # Seconds. Such calls may be faster after a long warm-up.
_MOST_NAMED = 200  # Tests in one command, whose length the system limits.


class Catch2(Prebuilt[Catch2Suite]):
    together = takes_all_turns = True
    why_not_listed = "no test of the suite's programs ran it"

    def __init__(self, tree: Tree, suite: Catch2Suite, lane: int = 0) -> None:
        super().__init__(tree, suite, lane)
        self._due: list[Address] = []
        self._results: dict[tuple[str, str], catch2.Result] = {}
        self._first_calls: dict[tuple[str, str], float] = {}
        self._holder: Worker | None = None  # Runs `_held`, so that the usual worker stays free.
        self._held: HeldTest | None = None
        self._prepared: Address | None = None  # If it takes turns.
        self._turns_taken = 0
        self._filtered_out: list[str] = []  # Tests.
        self._skipping: dict[str, str] = {}  # Each test that skips itself, with its message.

    def _program(self, path: str, *, with_clock: bool = False, output: str = "report") -> Program:
        under = self._clock if with_clock else []
        return Program(self, path, Arguments.of(self.arguments), under, f"catch2-{output}.xml")

    @cached_property
    def _clock(self) -> list[str]:
        """The start of a command that gives a program benchfleet's clock, where a node can."""
        setting, target = f"BENCHFLEET_MARK={self._clock_mark}", self.tree.target
        if isinstance(target, OnBoard):
            if target.board.emulator:  # The library would be loaded into qemu too.
                return []
            return preload.loading(Path(target.mirror.place_library(CLOCK_SOURCE)), setting)
        if sys.platform != "linux" or offers.without(self.tree.node, "cc"):
            return []
        return preload.prefix(self.tree.node, CLOCK_SOURCE, setting)

    @property
    def _clock_mark(self) -> Path:
        """The clock creates this in a program that uses it, as one linked statically cannot."""
        return self.scratch / "catch2-has-clock"

    @cached_property
    def _sources(self) -> list[Source]:
        return list(inventory.sources(self.tree, C_SUFFIXES))

    def declared(self) -> Iterable[Declared]:
        return catch2_source.declared(self._sources)

    def is_left_to_others(self, declared: Declared) -> bool:
        chosen_sections = any(word.startswith(("-c", "--section")) for word in self.arguments)
        test = declared.name.partition("/")[0]
        filtered = (
            declared.name.startswith(f"{name}/")
            or name.startswith((f"{test} - ", f"Scenario: {test}"))
            for name in self._filtered_out
        )
        return chosen_sections or any(filtered) or self.in_another_suite(test)

    def explain_absence(self, declared: Declared) -> str:
        skipping = (
            why for test, why in self._skipping.items() if declared.name.startswith(f"{test}/")
        )
        return next(skipping, self.why_not_listed)

    def listed(self) -> tuple[list[Found], list[SuiteCase]]:
        """Run the tests that may hold benchmarks, since no list shows those."""
        found, others = list[Found](), list[SuiteCase]()
        stems = catch2_source.stems_to_run(self._sources)
        tags = ["[!benchmark]", "[benchmark]", *(f"[#{escaped(stem)}]" for stem in stems)]
        for label, path in programs_matching(self.tree.folder, self.glob).items():
            program, before = self._program(path, with_clock=True), len(found) + len(others)
            self._clock_mark.unlink(missing_ok=True)
            try:
                tests, filtered_out = program.tests(tags)
                self._filtered_out += filtered_out
                for start in range(0, len(tests), _MOST_NAMED):
                    for report in self._reports(program, tests[start : start + _MOST_NAMED]):
                        found += self._found(label, program, report)
                        others += self._failures(report)
            except Refused as error:
                others.append(self.unlisted(label, error))
                continue
            if len(found) + len(others) == before and not filtered_out:
                others.append(self.skipped(label, "its tests ran no benchmark"))
        named = [declared.name for declared in self.declared()] if self._skipping else []
        for test, reason in self._skipping.items():
            if not any(name.startswith(f"{test}/") for name in named):
                others.append(self.skipped(test, reason))
        return found, others

    def _reports(self, program: Program, tests: list[str]) -> Iterator[Report]:
        """Run tests until each is in a report, however many of them end their process."""
        while tests:
            try:
                report = program.run(program.command(tests, 1), self.timeout)
            except Refused as error:
                if error.status == Status.TIMEOUT:
                    raise
                if tests[1:]:
                    yield from self._reports(program, tests[: len(tests) // 2])
                    yield from self._reports(program, tests[len(tests) // 2 :])
                else:
                    failure = catch2.Result(
                        tests[0], "", tests[0], None, f"its test failed: {error}"
                    )
                    yield Report([failure], {}, [])
                return
            yield report
            left = [test for test in tests if test.strip() not in report.tests]
            tests = left if len(left) < len(tests) else []

    def _found(self, label: str, program: Program, report: Report) -> Iterator[Found]:
        cold = self._faster_when_warm(program, report)
        for test, message in report.tests.items():
            if message is not None:
                self._skipping[test] = f"its test skips itself: {message.strip()}".rstrip(": ")
        tests = defaultdict[str, list[catch2.Result]](list)
        for result in report.results:
            tests[result.test].append(result)
        has_clock = self._clock_mark.exists()
        for test, results in tests.items():
            # The test's file is named as the compiler saw it, which may be from another folder.
            files = [
                source
                for source in self._sources
                if Path(source.file).name == Path(results[0].file).name
            ]
            file = max(
                files, key=lambda source: results[0].file.endswith(source.file), default=None
            )
            every = addresses(
                program.path, results, report, is_cold=test in cold, has_clock=has_clock
            )
            sources = file.fingerprint if file else {}
            for result, address in zip(results, every, strict=True):
                if not result.failure:
                    yield Found(label, result.name, json.dumps(address), sources)

    def _faster_when_warm(self, program: Program, report: Report) -> set[str]:
        """Return the tests with a case whose later calls are far faster than its first few."""
        least, most = _COLD_CALLS
        cold = {
            result.name: result for result in report.results if least < (result.seconds or 0) < most
        }
        with suppress(Refused):
            command = program.command((result.test for result in cold.values()), 1, LONG_WARM_UP_MS)
            return {
                warm.test
                for warm in (program.run(command, self.timeout).results if cold else ())
                if warm.name in cold
                and is_far_faster(warm.seconds or math.inf, cold[warm.name].seconds or 0)
            }
        return set()

    def _failures(self, report: Report) -> Iterator[SuiteCase]:
        for result in report.results:
            if result.failure:
                self.inventory.account_for("", result.name)
                yield self.unlisted(result.name, Refused(Status.FAILED, result.failure))

    def offers(self) -> Offers:
        no_valgrind = offers.without(self.tree.node, "valgrind")
        counted = INSTRUCTIONS if no_valgrind else INSTRUCTIONS.taken_from(VALGRIND)
        no_memory = "Catch2's test of the clock takes more than most benchmarks, and varies"
        plain = {MEAN: None, P99: "Catch2 does not report single calls", MEMORY: no_memory}
        return {**plain, ALLOCATIONS: no_valgrind, counted: no_valgrind}

    def watches_mean(self, case: SuiteCase) -> bool:
        """Turns are compared by their median, which a rare stall does not move."""
        address = Address.of(case) if case.address else None
        return bool(address and address.plan and address.sampling.samples == SAMPLES)

    def position(self, case: SuiteCase) -> tuple[str | int, ...]:
        address = Address.of(case)
        return address.program, address.test, address.index_in_test

    def begin_replicate(self, cases: Sequence[SuiteCase], seed: int, metric: Metric) -> None:
        self.end_replicate()
        self._due, self._results, self._first_calls = list(map(Address.of, cases)), {}, {}

    def prepare(self, case: SuiteCase, metric: Metric) -> None:
        address, self._prepared, self._turns_taken = Address.of(case), None, 0
        if self._due.count(address) > 1:  # A ranking sets it against several, and a test runs once.
            self.end_replicate()
            self._results = {}
        can_share = self.is_compared and metric.is_first and self._can_share(address)
        self.observed = Measurement(can_share=can_share)
        if can_share:  # Only then may both sides' processes be there at once.
            self._prepared = address
            self._held_test(address).turn(address.index_in_test, 0)

    def _can_share(self, address: Address) -> bool:
        """Watch a case's test, once for each build."""
        if not (plan := address.plan):
            return False
        name = digest(ascii((self.suite.name, address.program, address.test)).encode())
        if not (answer := self.tree.scratch / f"catch2-can-share-{name}").exists():
            program, printed = self._program(address.program, with_clock=True), self.scratch / "out"
            command = program.writing(program.command([address.test], plan.samples_in_turn, 1))
            files = {"stdout": str(printed), "ours": [str(program.output), str(self._clock_mark)]}
            try:
                seen = self.worker.ask(
                    "observe", self.timeout, command=command, cpus=self.cpus, **files
                )
            except Refused:  # Timing it will show what is wrong.
                return False
            write_whole(answer, json.dumps(seen["can_share"]))
        return bool(json.loads(answer.read_text()))

    def _held_test(self, address: Address) -> HeldTest:
        if not (self._held and self._held.is_of(address.program, address.test)):
            self.end_replicate()
            assert address.plan
            program = self._program(address.program, with_clock=True, output="held")
            self._held = HeldTest(program, address.test, address.plan, self.cpus, self._ask_holder)
        return self._held

    def _ask_holder(self, action: str, **arguments: object) -> dict[str, Any]:
        if not self._holder or self._holder.closed:
            self._holder = self._start_holder()
        self._holder.deadline = self._deadline
        return self._holder.ask(action, self.timeout, **arguments)

    def _start_holder(self) -> Worker:
        tree, variables = self.tree, self.tree.environment(self.suite.env)
        return tree.target.start(sys.executable, ["turns"], variables, tree.node.cpus, tree.folder)

    def turns_for(self, metric: Metric) -> int:
        plan = self._prepared and self._prepared.plan
        return plan.turns if plan and metric.is_first else 1

    def sample(self, case: SuiteCase, metric: Metric) -> list[float]:
        if metric == ALLOCATIONS:
            return [self.profile(case, metric, 0).total]
        if metric.source == VALGRIND:
            return [self._probes(case).instructions()]
        address = Address.of(case)
        if metric == MEAN:
            has_all = self._prepared and address.plan and address.plan.samples == SAMPLES
            mean = self._held_test(address).mean(address.index_in_test) if has_all else None
            return [mean or self._result(case).seconds or 0]
        seconds = self._turn(address) if self._prepared else self._result(case).seconds or 0
        if self.is_compared and not self.observed.first_call:
            first_call = self._first_call(address, seconds)
            self.observed = replace(
                self.observed, first_call=first_call, until_first_call=first_call
            )
        return [seconds]

    def _turn(self, address: Address) -> float:
        """A case that reads the clock itself takes no turns, and has only Catch2's mean."""
        held, self._turns_taken = self._held_test(address), self._turns_taken + 1
        seconds = held.turn(address.index_in_test, self._turns_taken - 1)
        return seconds or _result_at(address, held.results()).seconds or 0

    def release(self) -> None:
        """After a test's last case, see that the test passes and ran the cases that were listed."""
        if not ((address := self._prepared) and self._held):
            return
        due = [waiting for waiting in self._due if self._held.is_of(waiting.program, waiting.test)]
        if all(waiting.index_in_test <= address.index_in_test for waiting in due):
            for waiting in due:
                _result_at(waiting, self._held.results())

    def end_replicate(self) -> None:
        if self._held and self._holder and not self._held.has_ended:
            self._holder.close()
        self._held = None

    def workers(self) -> list[Worker]:
        holder = [self._holder] if self._holder and not self._holder.closed else []
        return [*super().workers(), *holder]

    def close(self) -> str:
        holder, self._holder, self._held = self._holder, None, None
        if holder:
            holder.close()
        return super().close() + (holder.log if holder else "")

    def _first_call(self, address: Address, later_call: float) -> float | None:
        """A warm-up hides first calls, so the tests with notable ones are run again without it."""
        if not address.has_notable_first_call:
            return max(address.first_call, later_call)
        path, program = address.program, self._program(address.program, with_clock=True)
        if (path, address.name) not in self._first_calls:
            notable = (due for due in self._due if due.has_notable_first_call)
            others = [due.test for due in notable if due.program == path and not address.plan]
            report = program.run(
                program.command([address.test, *others[:_MOST_NAMED]], 1), self.timeout
            )
            self._first_calls |= {
                (path, result.name): report.first_call(result) or result.seconds
                for result in report.results
                if result.seconds
            }
        return self._first_calls.get((path, address.name))

    def _result(self, case: SuiteCase) -> catch2.Result:
        """Run a case's test with no turns. If a start is costly, other tests run with it."""
        path, test, _, name, sampling, plan, *_ = Address.of(case)
        with_clock = self.is_compared and bool(plan)
        program = self._program(path, with_clock=with_clock)
        alike = [
            due.test
            for due in ([] if with_clock else self._due)
            if (due.program, due.sampling) == (path, sampling)
            and (path, due.name) not in self._results
        ]
        # Another test may have ended the process early.
        for tests in ([test, *list(dict.fromkeys(alike))[:_MOST_NAMED]], [test]):
            if (path, name) not in self._results:
                try:
                    timeout = self.timeout * len(set(tests))
                    results = program.run(program.command(tests, *sampling), timeout).results
                    self._results = {
                        (path, result.name): result for result in results
                    } | self._results
                except Refused:
                    self._due = []
                    if set(tests) == {test}:
                        raise
        return checked(self._results.get((path, name)) or self._results.get((path, test)))

    def _probes(self, case: SuiteCase) -> Probes:
        address = Address.of(case)
        return Probes(self, self._program(address.program), address)

    def profile(self, case: SuiteCase, metric: Metric, seconds: float) -> Profile:
        probes = self._probes(case)
        if metric == ALLOCATIONS:
            return probes.allocation_stacks()
        call_seconds = self._result(case).seconds
        if metric.source == VALGRIND or not perf.usable(self.tree.node):
            found = probes.instruction_stacks()
        else:
            found = probes.sampled_stacks(
                math.ceil(seconds / max(call_seconds or 0, SHORTEST_SAMPLE))
            )
        return replace(found, call_seconds=call_seconds)


def _result_at(address: Address, results: Sequence[catch2.Result]) -> catch2.Result:
    """Return a case's result among its test's, which must have it where it was listed."""
    if results and results[0].position < 0:  # The test failed before any benchmark.
        return checked(results[0])
    found = results[address.index_in_test : address.index_in_test + 1]
    return checked(next((result for result in found if result.name == address.name), None))
