"""`kind = "google-benchmark"`. A binary cannot be told when to sample: a turn is a process."""

import json
import os
import re
import shlex
from collections import Counter
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats import google_benchmark, read
from benchfleet.agent.formats.entry import Entry
from benchfleet.agent.measure.messages import Measurement, Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.metrics import Metric
from benchfleet.agent.projects.config import GoogleBenchmarkSuite
from benchfleet.agent.projects.kinds.runner import Found, Runner
from benchfleet.agent.projects.messages import SuiteCase
from benchfleet.agent.projects.native_source import NativeSources
from benchfleet.agent.projects.tree import Tree, run

# Short processes were less noisy than long ones for the same total time.
_REPETITIONS, _SECONDS, _PROCESS_SECONDS = 20, 0.0002, 0.02
_REAL_TIME = re.compile(r"/(real_time|manual_time|process_time|threads:(?!1$)\d+)(/|$)")
# A filter is a POSIX extended expression, where a backslash before ] or } is an error.
_SPECIAL = re.compile(r"[.[\\()*+?{|^$]")
_NUMBER = re.compile(r"[0-9a-fx]*[0-9][0-9a-f]*")
_MAX_LIST_BYTES = 32 << 20


class GoogleBenchmark(Runner[GoogleBenchmarkSuite]):
    def __init__(self, tree: Tree, suite: GoogleBenchmarkSuite) -> None:
        super().__init__(tree, suite)
        self._glob, *self._arguments = shlex.split(suite.command)
        self._filtered = any("benchmark_filter" in argument for argument in self._arguments)
        self._output = tree.scratch / "google-benchmark"
        self._repetitions: dict[str, int] = {}

    @cached_property
    def _sources(self) -> NativeSources:
        return NativeSources(self.tree.folder)

    def cases(self) -> list[SuiteCase]:
        folder, found, unlisted = self.tree.folder, [], []
        matched = [Path(self._glob)] if self._glob.startswith("/") else folder.glob(self._glob)
        binaries = sorted(file for file in matched if file.is_file() and os.access(file, os.X_OK))
        if not binaries:
            raise Refused(Status.FAILED, f'the build left no program that matches "{self._glob}"')
        namesakes = Counter(binary.name for binary in binaries)
        for binary in binaries:
            relative = os.path.relpath(binary, folder)
            path, label = f"./{relative}", relative if namesakes[binary.name] > 1 else binary.name
            try:
                names = self._names(path)
            except Refused as error:
                unlisted.append(self.unlisted(label, error))
                continue
            if not (names or self._filtered):
                unlisted.append(self.skipped(label, "the program lists no benchmark"))
            totals, seen = Counter(names), Counter[str]()
            for name in names:
                place = [seen[name], totals[name]] if totals[name] > 1 else []
                address = json.dumps([path, name, *place])
                found.append(Found(label, name, address, self._sources.fingerprints(name)))
                seen[name] += 1
        return [*self.named(found), *unlisted]

    def _names(self, path: str) -> list[str]:
        """Return a program's benchmarks, without whatever else it prints as it starts."""
        # Versions after 1.9.5 list in the format that the arguments or the environment name.
        listing = ["--benchmark_list_tests=true", "--benchmark_format=console"]
        command = [path, *self._arguments, *listing]
        run(self.worker, command, self.cpus, self.timeout, self._output)
        lines, opened = self._printed_lines(), self._output.with_suffix(".out")
        opened.unlink(missing_ok=True)
        with suppress(Refused):  # Some programs take it for an error that nothing matches.
            nothing = ["--benchmark_filter=^$", f"--benchmark_out={opened}"]
            run(self.worker, [*command, *nothing], self.cpus, self.timeout, self._output)
        banner = Counter(_NUMBER.sub("", line) for line in self._printed_lines())
        names = []
        for line in lines:
            if banner[shape := _NUMBER.sub("", line)]:
                banner[shape] -= 1
            else:
                names.append(line)
        # If the library is there and our filter changed nothing, the program has set its own.
        return lines if opened.exists() and not (names or self._filtered) else names

    def _printed_lines(self) -> list[str]:
        with self._output.open(encoding="utf-8", errors="surrogateescape", newline="") as file:
            return [line for line in file.read(_MAX_LIST_BYTES).split("\n") if line]

    def prepare(self, case: SuiteCase) -> None:
        if case.name not in self._repetitions:
            fit = _PROCESS_SECONDS / max(min(self._run(case, 1)), _SECONDS)
            self._repetitions[case.name] = max(1, min(int(fit), _REPETITIONS))

    def sample(self, case: SuiteCase, metric: Metric) -> list[float]:
        return self._run(case, self._repetitions[case.name])

    def _run(self, case: SuiteCase, repetitions: int) -> list[float]:
        path, name, *place = json.loads(case.address)
        real = bool(_REAL_TIME.search(name))
        options = {
            "filter": "^" + _SPECIAL.sub(r"\\\g<0>", name) + "$",
            "min_time": _SECONDS,  # Without a unit, which only newer versions take.
            "repetitions": repetitions,
            "out": self._output,
            "out_format": "json",
        }
        flags = [f"--benchmark_{key}={value}" for key, value in options.items()]
        self._output.unlink(missing_ok=True)
        cpus = self.tree.node.cpus if real and self.suite.threads == 1 else self.cpus
        run(self.worker, [path, *self._arguments, *flags], cpus, self.timeout)
        by_real_time = self._result("real_time", name, *place)
        timed = by_real_time if real else self._result("cpu_time", name, *place)
        samples = _samples(timed)
        self.observed = Measurement(
            first_call=samples[0],
            until_first_call=samples[0],
            real_time=None if real else min(_samples(by_real_time)),
            work=timed.work,
            counters=timed.counters or {},
        )
        return samples

    def _result(self, clock: str, name: str, index: int = 0, namesakes: int = 1) -> Entry:
        """Return a benchmark's result from the last output, which has its namesakes' too."""
        if not (self._output.exists() and self._output.stat().st_size):
            raise Refused(Status.FAILED, "the program lists it, but does not run it by that name")
        try:
            with read.explained(Path("its output")):
                text = self._output.read_text(encoding="utf-8", errors="replace")
                entries = google_benchmark.read_timings(json.loads(text, strict=False), clock)
        except BadInput as error:
            raise Refused(Status.FAILED, str(error)) from None
        if len(entries) != namesakes:
            raise Refused(Status.FAILED, f"asked for {name}, the program ran {len(entries)} cases")
        if (entry := entries[index]).value is None:
            raise Refused(entry.status, entry.reason or "it reported no time")
        return entry


def _samples(entry: Entry) -> list[float]:
    return list(entry.samples) or [entry.value or 0.0]
