"""Counts and profiles the samples of one Catch2 benchmark, with the program left as it is."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.profilers import callgrind, perf
from benchfleet.agent.profilers.stacks import Profile
from benchfleet.agent.suites.catch2_address import Address
from benchfleet.agent.suites.catch2_program import Program, checked
from benchfleet.agent.suites.runner import Runner
from benchfleet.agent.suites.slow_start import CANNOT_COUNT

_AROUND = [f"--dump-before=Catch::XmlReporter::benchmark{end}*" for end in ("Starting", "Ended")]
_PROFILED_SAMPLES = 20


class Probes:
    def __init__(self, runner: Runner[Any], program: Program, address: Address) -> None:
        self._runner, self._program, self._address = runner, program, address
        self._tree = runner.tree

    def instructions(self) -> float:
        """Return what further calls add, which leaves out the reporter and the warm-up."""
        (few, fewer_calls), (many, more_calls) = map(self._callgrind_dump, (1, 5))
        if more_calls <= fewer_calls:
            return callgrind.total(many) / more_calls
        return (callgrind.total(many) - callgrind.total(few)) / (more_calls - fewer_calls)

    def allocation_stacks(self) -> Profile:
        dump, calls = self._callgrind_dump(_PROFILED_SAMPLES, *callgrind.WITH_STACKS)
        return _without_catch(callgrind.allocations([dump], self._tree.folder)).per_call(calls)

    def instruction_stacks(self) -> Profile:
        dump, calls = self._callgrind_dump(_PROFILED_SAMPLES, *callgrind.WITH_STACKS)
        return _without_catch(callgrind.instructions([dump], self._tree.folder)).per_call(calls)

    def sampled_stacks(self, samples: int) -> Profile:
        """The reporter opens a case's element before its samples, and prints its mean after."""
        runner, address, times = self._runner, self._address, list[list[float]]()

        def watched(command: Sequence[str]) -> None:
            what = {
                "command": command,
                "cpus": runner.cpus,
                "words": ["clockResolution=", "<mean "],
            }
            times.extend(runner.worker.ask("watch", runner.timeout, **what)["times"])

        command = self._program.command([address.test], samples, address.sampling.warm_up_ms)
        recording = perf.record(self._tree.node, watched, command, runner.scratch)
        spans = list(zip(times[0], times[1], strict=False))[address.index_in_test :]
        return recording.real_time_profile(self._tree.folder, spans[:1])

    def _callgrind_dump(self, samples: int, *options: str) -> tuple[str, int]:
        """Return the dump of the case's samples, with the number of calls in it."""
        address, program, folder = self._address, self._program, self._runner.scratch / "callgrind"
        if address.is_cold:
            raise Refused(Status.SKIPPED, CANNOT_COUNT)
        under = callgrind.prefix(self._tree.node, folder, *_AROUND, *options)
        command = [*under, *program.command([address.test], samples)]
        results = program.run(command, self._runner.timeout).results
        found = checked(next((result for result in results if result.name == address.name), None))
        dumps = sorted(folder.glob("*.*"), key=lambda file: int(file.suffix[1:]))
        if len(dumps) != 2 * len(results):
            raise Refused(Status.SKIPPED, "callgrind cannot find its samples: do not strip it")
        dump = callgrind.read(dumps[2 * found.position + 1])
        if re.search(r"lambda\(Catch::Benchmark::Chronometer", dump):
            reason = "callgrind cannot leave out the set-up of BENCHMARK_ADVANCED"
            raise Refused(Status.SKIPPED, reason)
        return dump, found.calls


def _without_catch(profile: Profile) -> Profile:
    """Keep the stacks that pass through the benchmark's own function."""
    kept = {
        stack: weight
        for stack, weight in profile.stacks.items()
        if any("BenchmarkFunction::model" in frame.name for frame in stack)
    }
    return replace(profile, stacks=kept)
