"""`kind = "catch2"`. A process first tests the clock for a second, so each runs many cases."""

import json
import math
import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats import catch2
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.metrics import ALLOCATIONS, INSTRUCTIONS, MEAN, MEMORY, P99, VALGRIND, Metric
from benchfleet.agent.profilers import callgrind, perf
from benchfleet.agent.profilers.stacks import Profile
from benchfleet.agent.projects.config import Catch2Suite
from benchfleet.agent.projects.kinds import offers
from benchfleet.agent.projects.kinds.compiled import programs_matching
from benchfleet.agent.projects.kinds.offers import Offers
from benchfleet.agent.projects.kinds.runner import Found, Runner
from benchfleet.agent.projects.messages import SuiteCase
from benchfleet.agent.projects.native_source import file_fingerprint
from benchfleet.agent.projects.tree import Tree, run

_SAMPLES, _FEW_SAMPLES, _SLOW_SECONDS = 120, 3, 0.01  # The few are for a test with a slow case.
_SHORTEST_SAMPLE = 2e-5  # Seconds: Catch2 makes one last a thousand ticks of the clock.
_SOURCES = (".cc", ".cpp", ".cxx", ".c++", ".cu")
_AROUND = [f"--dump-before=Catch::XmlReporter::benchmark{end}*" for end in ("Starting", "Ended")]


class Catch2(Runner[Catch2Suite]):
    together, by_least = True, False  # Its time is a mean.

    def __init__(self, tree: Tree, suite: Catch2Suite) -> None:
        super().__init__(tree, suite)
        self._pattern, *self._arguments = shlex.split(suite.command)
        self._output = tree.scratch / "catch2.xml"
        self._due: list[list[str]] = []
        self._results: dict[tuple[str, str], catch2.Result] = {}

    def cases(self) -> list[SuiteCase]:
        """Run the tests that may hold benchmarks, since no list shows those."""
        folder, found, others = self.tree.folder, [], []
        sources = (folder / file for file in self.tree.snapshot_files() if file.endswith(_SOURCES))
        files = {
            own.stem: own for own in sources if own.is_file() and b"BENCHMARK" in own.read_bytes()
        }
        tags = ["[!benchmark]", "[benchmark]", *(f"[#{_escaped(stem)}]" for stem in sorted(files))]
        for label, program in programs_matching(folder, self._pattern).items():
            try:
                results = self._run(program, ",".join(tags), 1, "-#")
            except Refused as error:
                others.append(self.unlisted(label, error))
                continue
            others += [] if results else [self.skipped(label, "its tests ran no benchmark")]
            slow = {own.test for own in results if (own.seconds or 0) > _SLOW_SECONDS}
            for own in results:
                if own.failure:
                    others.append(self.unlisted(own.name, Refused(Status.FAILED, own.failure)))
                    continue
                address = json.dumps([program, own.test in slow, own.test, own.name])
                source = file_fingerprint(folder, str(files.get(Path(own.file).stem, own.file)))
                found.append(Found(label, own.name, address, source))
        return [*self.named(found), *others]

    def _command(self, program: str, tests: str, samples: int, *more: str) -> list[str]:
        quick = [
            "--benchmark-no-analysis",
            "--benchmark-warmup-time=0",
            f"--benchmark-samples={samples}",
        ]
        return [program, tests, *self._arguments, "--reporter=xml", "--order=decl", *quick, *more]

    def _run(
        self, program: str, tests: str, samples: int, *more: str, under: Sequence[str] = ()
    ) -> list[catch2.Result]:
        """Run tests. A failure among them is in the results, unless it cut the output short."""
        self._output.unlink(missing_ok=True)
        command, failure = (
            self._command(program, tests, samples, f"--out={self._output}", *more),
            None,
        )
        try:
            run(self.worker, [*under, *command], self.cpus, self.timeout * max(1, len(self._due)))
        except Refused as error:
            failure = error
        try:
            return catch2.results(self._output.read_text(errors="replace"))[1]
        except (BadInput, OSError) as error:
            raise failure or Refused(Status.FAILED, f"it wrote no Catch2 report: {error}") from None

    def offers(self) -> Offers:
        no_valgrind = offers.without(self.tree.node, "valgrind")
        counted = INSTRUCTIONS if no_valgrind else INSTRUCTIONS.taken_from(VALGRIND)
        no_memory = "Catch2's test of the clock takes more than most benchmarks, and varies"
        own = {MEAN: None, P99: "Catch2 does not report single calls", MEMORY: no_memory}
        return {**own, ALLOCATIONS: no_valgrind, counted: no_valgrind}

    def begin_pass(self, cases: Sequence[SuiteCase], seed: int, metric: Metric) -> None:
        self._due, self._results = [json.loads(case.address) for case in cases], {}

    def sample(self, case: SuiteCase, metric: Metric) -> list[float]:
        if metric == ALLOCATIONS:
            return [self.profile(case, metric, 0).total]
        if metric.source == VALGRIND:
            (few, fewer_calls), (many, more_calls) = (
                self._callgrind_dump(case, own) for own in (1, 5)
            )
            return [_per_call(few, fewer_calls, many, more_calls)]
        return [self._result(case).seconds or 0]

    def _result(self, case: SuiteCase) -> catch2.Result:
        program, slow, test, name = json.loads(case.address)
        alike = [
            own[2]
            for own in self._due
            if own[:2] == [program, slow] and (program, own[3]) not in self._results
        ]
        for tests in (alike, [test]):  # Another test may have ended the process early.
            if (program, name) not in self._results:
                try:
                    results = self._run(
                        program, _named(tests or [test]), _FEW_SAMPLES if slow else _SAMPLES
                    )
                    self._results = {(program, own.name): own for own in results} | self._results
                except Refused:
                    self._due = []
                    if set(tests) == {test}:
                        raise
        return _checked(self._results.get((program, name)) or self._results.get((program, test)))

    def _callgrind_dump(self, case: SuiteCase, samples: int, *options: str) -> tuple[str, int]:
        """Return the dump of a case's samples, with the number of calls in it."""
        program, _, test, name = json.loads(case.address)
        folder = self.tree.scratch / "callgrind"
        under = callgrind.prefix(self.tree.node, folder, *_AROUND, *options)
        results = self._run(program, _named([test]), samples, under=under)
        own = _checked(next((own for own in results if own.name == name), None))
        dumps = sorted(folder.glob("*.*"), key=lambda file: int(file.suffix[1:]))
        if len(dumps) != 2 * len(results):
            raise Refused(Status.SKIPPED, "callgrind cannot find its samples: do not strip it")
        dump = callgrind.read(dumps[2 * own.position + 1])
        if re.search(r"lambda\(Catch::Benchmark::Chronometer", dump):
            raise Refused(
                Status.SKIPPED, "callgrind cannot leave out the set-up of BENCHMARK_ADVANCED"
            )
        return dump, own.calls

    def profile(self, case: SuiteCase, metric: Metric, seconds: float) -> Profile:
        tree = self.tree
        if metric == ALLOCATIONS:
            dump, calls = self._callgrind_dump(case, 20, *callgrind.WITH_STACKS)
            return _without_catch(callgrind.allocations([dump], tree.folder)).per_call(calls)
        own = self._result(case)
        if metric.source == VALGRIND or not perf.usable(tree.node):
            dump, calls = self._callgrind_dump(case, 20, *callgrind.WITH_STACKS)
            found = _without_catch(callgrind.instructions([dump], tree.folder)).per_call(calls)
        else:
            found = self._sample_stacks(
                case, math.ceil(seconds / max(own.seconds or 0, _SHORTEST_SAMPLE))
            )
        return replace(found, call_seconds=own.seconds)

    def _sample_stacks(self, case: SuiteCase, samples: int) -> Profile:
        """The reporter opens a case's element before its samples, and prints its mean after."""
        (program, _, test, name), times = json.loads(case.address), list[list[float]]()
        position = [own for (_, own), result in self._results.items() if result.test == test].index(
            name
        )

        def watched(command: Sequence[str]) -> None:
            what = {"command": command, "cpus": self.cpus, "words": ["clockResolution=", "<mean "]}
            times.extend(self.worker.ask("watch", self.timeout, **what)["times"])

        command = self._command(program, _named([test]), samples)
        recording = perf.record(self.tree.node, watched, command, self.tree.scratch)
        spans = list(zip(times[0], times[1], strict=False))[position : position + 1]
        return recording.within(spans).profile(self.tree.folder)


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


def _escaped(text: str) -> str:
    return re.sub(r'[][\\,"~]', r"\\\g<0>", text)


def _named(tests: Iterable[str]) -> str:
    return ",".join(f'"{_escaped(test)}"' for test in dict.fromkeys(tests))
