"""`kind = "google-benchmark"`. A binary cannot be told when to sample: a turn is a process."""

import json
import os
import re
import shlex
from pathlib import Path

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats import google_benchmark, read
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.projects.config import GoogleBenchmarkSuite
from benchfleet.agent.projects.kinds.runner import Runner
from benchfleet.agent.projects.messages import Listed
from benchfleet.agent.projects.tree import Tree, run

_REPETITIONS, _SECONDS, _PROCESS_SECONDS = 20, 0.0002, 0.02
_REAL_TIME = re.compile(r"/(real_time|manual_time|process_time|threads:(?!1$)\d+)(/|$)")
_MAX_LIST_BYTES = 32 << 20


class GoogleBenchmark(Runner[GoogleBenchmarkSuite]):
    def __init__(self, tree: Tree, suite: GoogleBenchmarkSuite) -> None:
        super().__init__(tree, suite)
        self._glob, *self._arguments = shlex.split(suite.command)
        self._output = tree.scratch / "google-benchmark"
        self._repetitions: dict[str, int] = {}

    def cases(self) -> list[Listed]:
        folder, found, broken = self.tree.folder, [], []
        matched = [Path(self._glob)] if self._glob.startswith("/") else folder.glob(self._glob)
        binaries = sorted(it for it in matched if it.is_file() and os.access(it, os.X_OK))
        if not binaries:
            raise Refused(Status.FAILED, f'the build left no program that matches "{self._glob}"')
        for binary in binaries:
            path = os.path.join(".", os.path.relpath(binary, folder))  # noqa: PTH118 (keeps the dot)
            command = [path, *self._arguments, "--benchmark_list_tests=true"]
            try:
                run(self.worker, command, self.cpus, self.timeout, self._output)
            except Refused as error:
                broken.append(self.unlisted(binary.name, error))
                continue
            with self._output.open(errors="replace") as file:
                names = dict.fromkeys(file.read(_MAX_LIST_BYTES).splitlines())
            found += [(binary.name, it, json.dumps([path, it])) for it in names if it.strip()]
        return [*self.named(found), *broken]

    def prepare(self, case: Listed) -> None:
        if case.name not in self._repetitions:
            fit = _PROCESS_SECONDS / max(min(self._run(case, 1)), _SECONDS)
            self._repetitions[case.name] = max(1, min(int(fit), _REPETITIONS))

    def sample(self, case: Listed) -> list[float]:
        return self._run(case, self._repetitions[case.name])

    def _run(self, case: Listed, repetitions: int) -> list[float]:
        path, name = json.loads(case.address)
        real = bool(_REAL_TIME.search(name))
        options = {
            "filter": "^" + re.sub(r"[][\\.^$*+?(){}|]", r"\\\g<0>", name) + "$",
            "min_time": _SECONDS,  # Without a unit, which only newer versions take.
            "repetitions": repetitions,
            "out": self._output,
            "out_format": "json",
        }
        flags = [f"--benchmark_{key}={value}" for key, value in options.items()]
        self._output.unlink(missing_ok=True)
        cpus = self.tree.node.cpus if real and self.suite.threads == 1 else self.cpus
        run(self.worker, [path, *self._arguments, *flags], cpus, self.timeout)
        if not (self._output.exists() and self._output.stat().st_size):
            raise Refused(Status.SKIPPED, "the program lists it, but has no such benchmark")
        try:
            with read.explained(Path("its output")):
                document = json.loads(self._output.read_bytes())
                entries = google_benchmark.read(document, "real_time" if real else "cpu_time")
        except BadInput as error:
            raise Refused(Status.FAILED, str(error)) from None
        if not entries or entries[0].value is None:
            status, reason = (entries[0].status, entries[0].reason) if entries else (None, None)
            raise Refused(status or Status.FAILED, reason or "it reported no time")
        return list(entries[0].samples) or [entries[0].value]
