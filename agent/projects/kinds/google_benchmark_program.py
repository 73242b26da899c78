"""Runs one benchmark of a Google Benchmark program, and reads what that reports."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats import google_benchmark
from benchfleet.agent.formats.entry import Entry
from benchfleet.agent.formats.faults import explained
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.projects.kinds.runner import Runner
from benchfleet.agent.projects.tree import run

ONE_CALL = 1e-9  # A least time, in seconds, which the first iteration is sure to reach.

_REAL_TIME = re.compile(r"/(real_time|manual_time|process_time|threads:(?!1$)\d+)(/|$)")
# A filter is a POSIX extended expression, where a backslash before ] or } is an error.
_SPECIAL = re.compile(r"[.[\\()*+?{|^$]")


class Benchmark:
    def __init__(
        self, runner: Runner[Any], program: list[str], name: str, index: int = 0, namesakes: int = 1
    ) -> None:
        """`index` tells it from the other benchmarks of its name, which always run with it."""
        self.runner, self.program, self.name = runner, program, name
        self._index, self.namesakes = index, namesakes
        self.cpus, self.by_real_time = runner.cpus, bool(_REAL_TIME.search(name))
        self._output = runner.tree.scratch / "google-benchmark"

    def command(self, seconds: float, repetitions: int = 1) -> list[str]:
        """Return the command that runs it, and forget the last output."""
        options = {
            "filter": "^" + _SPECIAL.sub(r"\\\g<0>", self.name) + "$",
            "min_time": f"{seconds:.9f}",  # Without a unit, which only newer versions take.
            "repetitions": repetitions,
            "out": self._output,
            "out_format": "json",
        }
        self._output.unlink(missing_ok=True)
        return [*self.program, *(f"--benchmark_{key}={value}" for key, value in options.items())]

    def run(self, command: Sequence[str]) -> dict[str, Any]:
        return run(self.runner.worker, command, self.cpus, self.runner.timeout)

    def ask(self, action: str, command: Sequence[str], **more: object) -> dict[str, Any]:
        """Run a command in one of the other ways of agent/workers/commands.py."""
        what = {"command": command, "cpus": self.cpus, **more}
        return self.runner.worker.ask(action, self.runner.timeout, **what)

    def result(self, clock: str) -> Entry:
        """Return its result from the last output, by "real_time" or "cpu_time"."""
        if not (self._output.exists() and self._output.stat().st_size):
            raise Refused(Status.FAILED, "the program lists it, but does not run it by that name")
        try:
            with explained(Path("its output")):
                text = self._output.read_text(encoding="utf-8", errors="replace")
                entries = google_benchmark.read_timings(json.loads(text, strict=False), clock)
        except BadInput as error:
            raise Refused(Status.FAILED, str(error)) from None
        if len(entries) != self.namesakes:
            raise Refused(
                Status.FAILED, f"asked for {self.name}, the program ran {len(entries)} cases"
            )
        if (entry := entries[self._index]).value is None:
            raise Refused(entry.status, entry.reason or "it reported no time")
        return entry

    def iterations(self) -> int:
        """Return the calls in the last repetition that the program made."""
        self.result("real_time")
        rows = json.loads(self._output.read_text(errors="replace"), strict=False)["benchmarks"]
        rows = [row for row in rows if row.get("run_type", "iteration") == "iteration"]
        if not rows:
            raise Refused(Status.SKIPPED, "it reports only aggregates, and no count of its calls")
        return int(rows[-1]["iterations"])

    def mean(self, seconds: float) -> float:
        """Return the mean real time of a run of calls, less what other programs took of it."""
        waited = self.ask("time_apart", self.command(seconds))["waited"]
        real, cpu = (self.result(clock).value or 0 for clock in ("real_time", "cpu_time"))
        if self.by_real_time or self.namesakes > 1:  # It may have waited for its own threads.
            return real
        try:
            return max(cpu, real - waited / self.iterations())
        except Refused:
            return real

    def set_up_seconds(self) -> float:
        """Return at least the time that a repetition takes beside its calls."""
        return float(self.run(self.command(ONE_CALL, 4))["seconds"]) / 4

    def single_calls(self, calls: int) -> list[float]:
        """Return the real time of so many calls. Each is a repetition, with a set-up of its own."""
        self.run(self.command(ONE_CALL, calls))
        if len(samples := list(self.result("real_time").samples)) < calls or self.iterations() > 1:
            reason = "it fixes its own iterations or repetitions, so single calls cannot be timed"
            raise Refused(Status.SKIPPED, reason)
        return samples
