"""Times a benchmark of a program that could not be built with benchfleet's copy of criterion.

Each turn is then a process, which is sized by criterion's own options.
"""

import json
import math
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from benchfleet.agent.formats import console, criterion
from benchfleet.agent.measure.messages import Measurement, Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.metrics import MEAN, TIME, Metric
from benchfleet.agent.metrics.latency import calls_for_mean
from benchfleet.agent.profilers.tools import empty_folder
from benchfleet.agent.suites.compiled import SelfBuilt

NOT_TIME = "it measures something other than time"
NO_SAMPLE = "criterion has no sample of it: the compiler may have removed its work"

_WARM_UP_SECONDS, _SECONDS = 0.005, 0.03
_SIZES = ("--nresamples=100", "--sample-size=10")


class PlainRuns:
    def __init__(
        self, runner: SelfBuilt[Any], command: Callable[..., list[str]], home: Path, title: str
    ) -> None:
        """`command` takes criterion's options, and `home` is where that stores its results."""
        self._runner, self._command, self._home, self._title = runner, command, home, title

    def sample(self, metric: Metric) -> list[float]:
        benchmark, sample = self._measure(_SECONDS)
        if metric != MEAN:
            entry = criterion.read_benchmark(benchmark, sample, datetime.now(UTC))
            self._runner.observed = Measurement(work=entry.work)
            return list(entry.samples)
        if sum(sample.iters) < (calls := calls_for_mean(_mean(sample))):
            _, sample = self._measure(calls * _mean(sample))
        return [_mean(sample)]

    def call_seconds(self) -> float:
        return _mean(self._measure(_SECONDS)[1])

    def _measure(self, seconds: float) -> tuple[criterion.Benchmark, criterion.Sample]:
        if any(entry.metric != TIME for entry in console.entries(self._run_for(seconds))):
            raise Refused(Status.SKIPPED, NOT_TIME)
        for folder in criterion.benchmark_folders(self._home):
            described = json.loads((folder / "benchmark.json").read_bytes())
            if self._title in (described.get("title"), described["full_id"]):
                sample = criterion.Sample.model_validate_json((folder / "sample.json").read_bytes())
                return criterion.Benchmark.model_validate(described), sample
        raise Refused(Status.FAILED, NO_SAMPLE)

    def _run_for(self, seconds: float) -> str:
        whole = self._runner.products / "whole-seconds"  # Before 0.5, it takes no fractions.
        warm_up, length = (1, math.ceil(seconds)) if whole.exists() else (_WARM_UP_SECONDS, seconds)
        times = (f"--warm-up-time={warm_up}", f"--measurement-time={length}")
        empty_folder(self._home)
        try:
            return self._runner.printed(self._command("--noplot", *_SIZES, *times))
        except Refused as error:
            if whole.exists() or "Invalid value" not in f"{error} {self._runner.close()}":
                raise
            whole.touch()
            return self._run_for(seconds)


def _mean(sample: criterion.Sample) -> float:
    return sum(sample.times) / sum(sample.iters) * 1e-9
