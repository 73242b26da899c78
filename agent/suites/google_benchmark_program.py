"""Runs one benchmark of a Google Benchmark program, and reads what that reports."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchfleet.agent.builds.tree import run
from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats import google_benchmark
from benchfleet.agent.formats.entry import Entry
from benchfleet.agent.formats.faults import explained
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.suites.google_benchmark_listing import Way
from benchfleet.agent.suites.runner import Runner

WARM_UP_VARIABLE = "BENCHMARK_MIN_WARMUP_TIME"
ONE_CALL = 1e-9  # A least time, in seconds, which the first iteration is sure to reach.

_REAL_TIME = re.compile(r"/(real_time|manual_time|process_time)(/|$)")
_THREADS = re.compile(r"/threads:(?!1$)\d+(/|$)")
_ITERATIONS = re.compile(r"/iterations:(\d+)(/|$)")
# A filter is a POSIX extended expression, where a backslash before ] or } is an error.
_SPECIAL = re.compile(r"[.[\\()*+?{|^$]")


class Benchmark:
    warms_up = False  # It makes a call before those that it times.
    least_seconds = 0.0  # That every run lasts.

    def __init__(self, runner: Runner[Any], way: Way, arguments: Sequence[str]) -> None:
        self.runner, self.program, self.name = runner, [way.path, *arguments], way.name
        self._index, self.namesakes = way.place, way.namesakes
        self.cpus, self.has_threads = runner.cpus, bool(_THREADS.search(way.name))
        self.by_real_time = self.has_threads or bool(_REAL_TIME.search(way.name))
        self.fixed_iterations = int(found[1]) if (found := _ITERATIONS.search(way.name)) else 0
        self._output = runner.scratch / "google-benchmark"
        self._report: dict[str, Any] | None = None
        self._entries: dict[str, list[Entry]] = {}  # Of that report, by clock.

    def command(self, seconds: float, repetitions: int = 1) -> list[str]:
        """Return the command that runs it, and forget the last output."""
        options = {
            "filter": "^" + _SPECIAL.sub(r"\\\g<0>", self.name) + "$",
            "min_time": f"{max(seconds, self.least_seconds):.9f}",  # Older versions take no unit.
            "repetitions": repetitions,
            "out": self._output,
            "out_format": "json",
        }
        self._output.unlink(missing_ok=True)
        return [*self.program, *(f"--benchmark_{key}={value}" for key, value in options.items())]

    def run(self, command: Sequence[str]) -> dict[str, Any]:
        self._report, self._entries = None, {}
        # Its table stays out of the worker's output, which a later case may fail with.
        worker, timeout = self.runner.worker, self.runner.timeout
        return run(worker, self._with_warm_up(command), self.cpus, timeout, Path(os.devnull))

    def _with_warm_up(self, command: Sequence[str]) -> list[str]:
        """Set it by a variable, since a version without warm-ups would refuse the option."""
        setting = ["env", f"{WARM_UP_VARIABLE}={ONE_CALL:.9f}"] if self.warms_up else []
        return [*setting, *command]

    def observe(self, command: Sequence[str]) -> bool:
        """Run a command, and return whether it could share the machine."""
        printed = self._output.with_suffix(".out")
        seen = self.ask("observe", command, stdout=str(printed), ours=[str(self._output)])
        return bool(seen["can_share"])

    def ask(self, action: str, command: Sequence[str], **more: object) -> dict[str, Any]:
        """Run a command in one of the other ways of agent/workers/commands.py."""
        self._report, self._entries = None, {}
        what = {"command": self._with_warm_up(command), "cpus": self.cpus, **more}
        return self.runner.worker.ask(action, self.runner.timeout, **what)

    def result(self, clock: str = "") -> Entry:
        """Return its result from the last output: by "real_time", "cpu_time" or its usual clock."""
        clock = clock or ("real_time" if self.by_real_time else "cpu_time")
        if clock not in self._entries:
            self._read(clock)
        entries = self._entries[clock]
        if len(entries) != self.namesakes:
            raise Refused(
                Status.FAILED, f"asked for {self.name}, the program ran {len(entries)} cases"
            )
        if (entry := entries[self._index]).value is None:
            raise Refused(entry.status, entry.reason or "it reported no time")
        return entry

    def _read(self, clock: str) -> None:
        if not (self._output.exists() and self._output.stat().st_size):
            raise Refused(Status.FAILED, "the program lists it, but does not run it by that name")
        try:
            with explained(Path("its output")):
                if self._report is None:
                    text = self._output.read_text(encoding="utf-8", errors="replace")
                    self._report = json.loads(text, strict=False)
                self._entries[clock] = google_benchmark.read_timings(self._report, clock)
        except BadInput as error:
            raise Refused(Status.FAILED, str(error)) from None

    def samples(self, clock: str = "") -> list[float]:
        entry = self.result(clock)
        return list(entry.samples) or [entry.value or 0.0]

    def report(self) -> dict[str, Any]:
        """Return the whole of the last output."""
        self.result()
        return self._report or {}

    def last_repetition(self) -> dict[str, Any]:
        """Return the row of its last repetition, which is empty if it reports only aggregates."""
        rows = self.report()["benchmarks"]
        rows = [row for row in rows if row.get("run_type", "iteration") == "iteration"]
        return dict(rows[(self._index + 1) * len(rows) // self.namesakes - 1]) if rows else {}

    def last_calls(self) -> int | None:
        """Return the calls that each thread made in its last repetition."""
        row = self.last_repetition()
        return int(row["iterations"]) // int(row.get("threads", 1)) if row else None

    def iterations(self) -> int:
        """Return the calls of all threads in its last repetition."""
        if not (row := self.last_repetition()):
            raise Refused(Status.SKIPPED, "it reports only aggregates, and no count of its calls")
        return int(row["iterations"])

    def made_too_few_calls(self, seconds: float) -> bool:
        """Return whether its repetitions were single calls, which took far less than `seconds`."""
        single = self.last_calls() == 1 and not self.fixed_iterations
        return single and min(self.samples("real_time")) < seconds / 2

    def mean(self, seconds: float, repetitions: int) -> float:
        """Return the mean real time of a run of calls, less what other programs took of it."""
        waited = self.ask("time_apart", self.command(seconds, repetitions))["waited"]
        real, cpu = (self.samples(clock)[-1] for clock in ("real_time", "cpu_time"))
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
        self.run(self.command(ONE_CALL, 1 + calls))  # The first call is judged apart.
        if len(samples := self.samples("real_time")[1:]) < calls or self.iterations() > 1:
            reason = "it fixes its own iterations or repetitions, so single calls cannot be timed"
            raise Refused(Status.SKIPPED, reason)
        return samples
