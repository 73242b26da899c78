"""`kind = "catch2"`. A process first tests the clock for a second, so each runs many cases."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from benchfleet.agent.builds.tree import Tree
from benchfleet.agent.engine.messages import SuiteCase
from benchfleet.agent.formats import catch2
from benchfleet.agent.measure.messages import Measurement, Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.metrics import ALLOCATIONS, INSTRUCTIONS, MEAN, MEMORY, P99, VALGRIND, Metric
from benchfleet.agent.profilers import callgrind, perf
from benchfleet.agent.profilers.stacks import Profile
from benchfleet.agent.projects import inventory
from benchfleet.agent.projects.config import Catch2Suite
from benchfleet.agent.projects.inventory import Declared
from benchfleet.agent.projects.native_source import C_SUFFIXES, Source
from benchfleet.agent.suites import catch2_source, offers
from benchfleet.agent.suites.catch2_program import Arguments, Program, Report, escaped
from benchfleet.agent.suites.compiled import Prebuilt, programs_matching
from benchfleet.agent.suites.offers import Offers
from benchfleet.agent.suites.runner import Found
from benchfleet.agent.suites.slow_start import CANNOT_COUNT, is_far_faster

_SAMPLES, _FEW_SAMPLES, _SLOW_SECONDS = 120, 3, 0.01  # The few are for a test with a slow case.
_SHORTEST_SAMPLE = 2e-5  # Seconds: Catch2 makes one last a thousand ticks of the clock.
_SLOW_FIRST_CALL = 0.001  # Seconds.
_QUICK_CALL = 2e-6  # Seconds. A longer call can be timed singly.
_LONG_WARM_UP_MS = 128  # For a test with a slow start. Catch2's default is 100.
_COLD_CALLS = (1e-4, 0.1)  # Seconds. Such calls may be faster after that warm-up.
_MOST_NAMED = 200  # Tests in one command, whose length the system limits.
_AROUND = [f"--dump-before=Catch::XmlReporter::benchmark{end}*" for end in ("Starting", "Ended")]


class _Sampling(NamedTuple):
    """How a test is run. Those that are run alike share a process."""

    samples: int
    warm_up_ms: int


class _Address(NamedTuple):
    program: str
    sampling: _Sampling
    test: str
    name: str
    first_call: float  # Seconds, when it was listed; or 0 if that call did not stand out.
    is_cold: bool  # Its test's first few calls are far slower than later ones.

    @classmethod
    def of(cls, case: SuiteCase) -> "_Address":
        program, sampling, *rest = json.loads(case.address)
        return cls(program, _Sampling(*sampling), *rest)


class Catch2(Prebuilt[Catch2Suite]):
    together, by_least = True, False  # Its time is a mean.
    why_not_listed = "no test of the suite's programs ran it"

    def __init__(self, tree: Tree, suite: Catch2Suite, lane: int = 0) -> None:
        super().__init__(tree, suite, lane)
        self._due: list[_Address] = []
        self._results: dict[tuple[str, str], catch2.Result] = {}
        self._first_calls: dict[tuple[str, str], float] = {}
        self._first_calls_due: list[_Address] = []
        self._filtered_out: list[str] = []  # Tests.
        self._skipping: dict[str, str] = {}  # Each test that skips itself, with its message.

    def _program(self, path: str) -> Program:
        return Program(self, path, Arguments.of(self.arguments))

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
            program, before = self._program(path), len(found) + len(others)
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
        for result in (result for result in report.results if not result.failure):
            sampling = _sampling(result.test, report, is_cold=result.test in cold)
            first_call = _slow_first_call(result, report)
            address = _Address(
                program.path, sampling, result.test, result.name, first_call, result.test in cold
            )
            # The test's file is named as the compiler saw it, which may be from another folder.
            files = [
                each for each in self._sources if Path(each.file).name == Path(result.file).name
            ]
            file = max(files, key=lambda each: result.file.endswith(each.file), default=None)
            yield Found(label, result.name, json.dumps(address), file.fingerprint if file else {})

    def _faster_when_warm(self, program: Program, report: Report) -> set[str]:
        """Return the tests with a case whose later calls are far faster than its first few."""
        least, most = _COLD_CALLS
        cold = {each.name: each for each in report.results if least < (each.seconds or 0) < most}
        with suppress(Refused):
            command = program.command((each.test for each in cold.values()), 1, _LONG_WARM_UP_MS)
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

    def slow_first_call(self, case: SuiteCase) -> float:
        return _Address.of(case).first_call

    def watch_first_calls(self, cases: Sequence[SuiteCase]) -> None:
        self._first_calls_due, self._first_calls = list(map(_Address.of, cases)), {}

    def begin_replicate(self, cases: Sequence[SuiteCase], seed: int, metric: Metric) -> None:
        self._due, self._results = list(map(_Address.of, cases)), {}

    def sample(self, case: SuiteCase, metric: Metric) -> list[float]:
        if metric == ALLOCATIONS:
            return [self.profile(case, metric, 0).total]
        if metric.source == VALGRIND:
            (few, fewer_calls), (many, more_calls) = (
                self._callgrind_dump(case, samples) for samples in (1, 5)
            )
            return [_per_call(few, fewer_calls, many, more_calls)]
        seconds, first_call = self._result(case).seconds or 0, None
        if metric.is_first and (address := _Address.of(case)) in self._first_calls_due:
            first_call = self._first_call(address)
        self.observed = Measurement(first_call=first_call, until_first_call=first_call)
        return [seconds]

    def _first_call(self, address: _Address) -> float | None:
        """A warm-up hides first calls, so the tests with slow ones are run again without it."""
        path, program = address.program, self._program(address.program)
        if (path, address.name) not in self._first_calls:
            tests = [due.test for due in self._first_calls_due if due.program == path]
            command = program.command([address.test, *tests[:_MOST_NAMED]], 1)
            report = program.run(command, self.timeout)
            self._first_calls |= {
                (path, each.name): report.first_calls[each.position] or each.seconds
                for each in report.results
                if each.seconds
            }
        return self._first_calls.get((path, address.name))

    def _result(self, case: SuiteCase) -> catch2.Result:
        path, sampling, test, name, *_ = _Address.of(case)
        program = self._program(path)
        alike = [
            due.test
            for due in self._due
            if (due.program, due.sampling) == (path, sampling)
            and (path, due.name) not in self._results
        ]
        # Another test may have ended the process early.
        for tests in ([test, *list(dict.fromkeys(alike))[:_MOST_NAMED]], [test]):
            if (path, name) not in self._results:
                try:
                    timeout = self.timeout * len(set(tests))
                    results = program.run(program.command(tests, *sampling), timeout).results
                    self._results = {(path, each.name): each for each in results} | self._results
                except Refused:
                    self._due = []
                    if set(tests) == {test}:
                        raise
        return _checked(self._results.get((path, name)) or self._results.get((path, test)))

    def _callgrind_dump(self, case: SuiteCase, samples: int, *options: str) -> tuple[str, int]:
        """Return the dump of a case's samples, with the number of calls in it."""
        path, _, test, name, _, is_cold = _Address.of(case)
        if is_cold:
            raise Refused(Status.SKIPPED, CANNOT_COUNT)
        program, folder = self._program(path), self.scratch / "callgrind"
        under = callgrind.prefix(self.tree.node, folder, *_AROUND, *options)
        results = program.run([*under, *program.command([test], samples)], self.timeout).results
        found = _checked(next((result for result in results if result.name == name), None))
        dumps = sorted(folder.glob("*.*"), key=lambda file: int(file.suffix[1:]))
        if len(dumps) != 2 * len(results):
            raise Refused(Status.SKIPPED, "callgrind cannot find its samples: do not strip it")
        dump = callgrind.read(dumps[2 * found.position + 1])
        if re.search(r"lambda\(Catch::Benchmark::Chronometer", dump):
            raise Refused(
                Status.SKIPPED, "callgrind cannot leave out the set-up of BENCHMARK_ADVANCED"
            )
        return dump, found.calls

    def profile(self, case: SuiteCase, metric: Metric, seconds: float) -> Profile:
        tree = self.tree
        if metric == ALLOCATIONS:
            dump, calls = self._callgrind_dump(case, 20, *callgrind.WITH_STACKS)
            return _without_catch(callgrind.allocations([dump], tree.folder)).per_call(calls)
        result = self._result(case)
        if metric.source == VALGRIND or not perf.usable(tree.node):
            dump, calls = self._callgrind_dump(case, 20, *callgrind.WITH_STACKS)
            found = _without_catch(callgrind.instructions([dump], tree.folder)).per_call(calls)
        else:
            found = self._sample_stacks(
                case, math.ceil(seconds / max(result.seconds or 0, _SHORTEST_SAMPLE))
            )
        return replace(found, call_seconds=result.seconds)

    def _sample_stacks(self, case: SuiteCase, samples: int) -> Profile:
        """The reporter opens a case's element before its samples, and prints its mean after."""
        (path, sampling, test, name, *_), times = _Address.of(case), list[list[float]]()
        position = [each.name for each in self._results.values() if each.test == test].index(name)

        def watched(command: Sequence[str]) -> None:
            what = {"command": command, "cpus": self.cpus, "words": ["clockResolution=", "<mean "]}
            times.extend(self.worker.ask("watch", self.timeout, **what)["times"])

        command = self._program(path).command([test], samples, sampling.warm_up_ms)
        recording = perf.record(self.tree.node, watched, command, self.scratch)
        spans = list(zip(times[0], times[1], strict=False))[position : position + 1]
        return recording.within(spans).profile(self.tree.folder)


def _slow_first_call(result: catch2.Result, report: Report) -> float:
    seconds = report.first_calls[result.position]
    stands_out = seconds > _SLOW_FIRST_CALL and is_far_faster(result.seconds or 0, seconds)
    return seconds if stands_out else 0


def _sampling(test: str, report: Report, *, is_cold: bool) -> _Sampling:
    """Catch2 takes a slow first call to mean that all are slow, and then times single calls.

    A warm-up that outlasts that call makes it look again.
    """
    timed = [(each.seconds, each.position) for each in report.results if each.test == test]
    slow = any((seconds or 0) > _SLOW_SECONDS for seconds, _ in timed)
    quick = (at for seconds, at in timed if seconds is not None and seconds < _QUICK_CALL)
    first_call = max((report.first_calls[position] for position in quick), default=0)
    # A power of two, so that both sides of a gate nearly always run alike.
    warm_up_ms = 1 << int(first_call * 1500).bit_length() if first_call > _SLOW_FIRST_CALL else 0
    return _Sampling(
        _FEW_SAMPLES if slow else _SAMPLES, max(warm_up_ms, _LONG_WARM_UP_MS * is_cold)
    )


def _per_call(few: str, fewer_calls: int, many: str, more_calls: int) -> float:
    """Return what the further calls added, which leaves out the reporter and the warm-up."""
    if more_calls <= fewer_calls:
        return callgrind.total(many) / more_calls
    return (callgrind.total(many) - callgrind.total(few)) / (more_calls - fewer_calls)


def _without_catch(profile: Profile) -> Profile:
    """Keep the stacks that pass through the benchmark's own function."""
    kept = {
        stack: weight
        for stack, weight in profile.stacks.items()
        if any("BenchmarkFunction::model" in frame.name for frame in stack)
    }
    return replace(profile, stacks=kept)


def _checked(result: catch2.Result | None) -> catch2.Result:
    if not result or result.failure:
        raise Refused(Status.FAILED, (result and result.failure) or "its test no longer runs it")
    return result
