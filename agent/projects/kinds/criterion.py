"""`kind = "criterion"`: the `cargo bench` targets that use criterion.rs. A turn is a process."""

import json
import math
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats import criterion
from benchfleet.agent.measure.messages import Measurement, Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.metrics import ALLOCATIONS, INSTRUCTIONS, MEAN, MEMORY, P99, VALGRIND, Metric
from benchfleet.agent.metrics.latency import calls_for_mean
from benchfleet.agent.profilers import callgrind, massif, perf
from benchfleet.agent.profilers.stacks import Profile
from benchfleet.agent.profilers.tools import empty_folder
from benchfleet.agent.projects.config import CriterionSuite
from benchfleet.agent.projects.kinds import cargo, offers
from benchfleet.agent.projects.kinds.compiled import SelfBuilt
from benchfleet.agent.projects.kinds.offers import Offers
from benchfleet.agent.projects.kinds.runner import Found
from benchfleet.agent.projects.messages import Step, SuiteCase
from benchfleet.agent.projects.native_source import file_fingerprint

_WARM_UP_SECONDS, _SECONDS = 0.005, 0.03
_LISTED = re.compile(r"^(.+): bench(?:mark)?$", re.MULTILINE)
_SHORTENED = re.compile(r"(.{90,})\.\.\.( #\d+)?")  # criterion cuts a title at 100 bytes.
_SPECIAL = re.compile(r"[][\\.+*?()|{}^$]")
_CLOCK_READINGS = 4  # That criterion makes for one call. The middle two enclose it.


class Criterion(SelfBuilt[CriterionSuite]):
    def compile(self, step: Step) -> list[dict[str, Any]]:
        return cargo.build(self.suite, self.products, self.tree.lasting / self.products.name, step)

    def cases(self) -> list[SuiteCase]:
        found, others = [], []
        for target in self.built:
            label, program = target["name"], target["program"]
            if not program:
                needs = (
                    f"--features={','.join(target['features'])}"
                    if target["features"]
                    else "--workspace"
                )
                others.append(self.skipped(label, f"cargo did not build it: add {needs} to args"))
            elif b"CRITERION_HOME" not in Path(program).read_bytes():
                others.append(self.skipped(label, "it does not use criterion"))
            else:
                try:
                    found += (own := self._list(target))
                    others += [] if own else [self.skipped(label, "it lists no benchmark")]
                except Refused as error:
                    others.append(self.unlisted(label, error))
        return [*self.named(found), *others]

    def _list(self, target: dict[str, Any]) -> list[Found]:
        tree = self.tree.folder
        self._use(target, "")
        titles = _LISTED.findall(self.printed([target["program"], "--bench", "--list"]))
        source, where = (
            file_fingerprint(tree, target["source"]),
            os.path.relpath(target["source"], tree),
        )
        return [Found(target["name"], own, json.dumps([where, own]), source) for own in titles]

    def _use(self, target: dict[str, Any], title: str) -> None:
        self._target, self._title, self._home = target, title, self.tree.scratch / "criterion"
        self.folder = os.path.relpath(target["package"], self.tree.folder)

    def placed(self, command: Sequence[str]) -> list[str]:
        variables = [
            f"CRITERION_HOME={self._home}",
            f"CARGO_MANIFEST_DIR={self._target['package']}",
        ]
        return super().placed(["env", *variables, *command])

    def _command(self, *options: str) -> list[str]:
        cut = _SHORTENED.fullmatch(self._title)
        start = _SPECIAL.sub(r"\\\g<0>", cut[1] if cut else re.sub(r" #\d+$", "", self._title))
        return [
            self._target["program"],
            "--bench",
            *options,
            f"^{start}" + ("" if cut else "$"),
        ]

    def offers(self) -> Offers:
        no_valgrind = offers.without(self.tree.node, "valgrind")
        counted = INSTRUCTIONS if no_valgrind else INSTRUCTIONS.taken_from(VALGRIND)
        own = {MEAN: None, P99: "criterion does not time single calls", MEMORY: None}
        return {**own, ALLOCATIONS: no_valgrind, counted: no_valgrind}

    def prepare(self, case: SuiteCase, metric: Metric) -> None:
        source, title = json.loads(case.address)
        path = os.path.normpath(self.tree.folder / source)
        self._use(next(own for own in self.built if os.path.normpath(own["source"]) == path), title)
        self.observed = Measurement()

    def sample(self, case: SuiteCase, metric: Metric) -> list[float]:
        if metric == MEMORY:
            return [self.added_memory(self._command("--test"), self._command("--list"))]
        if metric == ALLOCATIONS:
            return [self.profile(case, metric, 0).total]
        if metric.source == VALGRIND:
            return [callgrind.total(self._callgrind_dump())]
        benchmark, sample = self._measure(_SECONDS)
        if metric != MEAN:
            entry = criterion.read_benchmark(benchmark, sample, datetime.now(UTC))
            self.observed = Measurement(work=entry.work)
            return list(entry.samples)
        if sum(sample.iters) < (calls := calls_for_mean(_mean(sample))):
            _, sample = self._measure(calls * _mean(sample))
        return [_mean(sample)]

    def _measure(self, seconds: float) -> tuple[criterion.Benchmark, criterion.Sample]:
        whole = self.products / "whole-seconds"  # Before version 0.5, it takes no fractions.
        try:
            printed = self._run_for(math.ceil(seconds) if whole.exists() else seconds)
        except Refused as error:
            if whole.exists() or "Invalid value" not in f"{error} {self.close()}":
                raise
            whole.touch()
            return self._measure(seconds)
        try:
            criterion.read_text(printed.splitlines())
        except BadInput:
            raise Refused(Status.SKIPPED, "it measures something other than time") from None
        for folder in criterion.benchmark_folders(self._home):
            described = json.loads((folder / "benchmark.json").read_bytes())
            if self._title in (described.get("title"), described["full_id"]):
                sample = criterion.Sample.model_validate_json((folder / "sample.json").read_bytes())
                return criterion.Benchmark.model_validate(described), sample
        raise Refused(
            Status.FAILED,
            "criterion stored no sample of it: the compiler may have removed its work",
        )

    def _run_for(self, seconds: float) -> str:
        empty_folder(self._home)
        warm_up = 1 if isinstance(seconds, int) else _WARM_UP_SECONDS
        times = (f"--warm-up-time={warm_up}", f"--measurement-time={seconds}")
        return self.printed(
            self._command("--noplot", "--nresamples=100", "--sample-size=10", *times)
        )

    def _callgrind_dump(self, *options: str) -> str:
        """Return the dump of one call, which is the first."""
        folder = self.tree.scratch / "callgrind"
        under = callgrind.prefix(self.tree.node, folder, "--dump-before=clock_gettime*", *options)
        self.run([*under, *self._command("--test")])
        dumps = sorted(folder.glob("*.*"), key=lambda file: int(file.suffix[1:]))
        if len(dumps) != _CLOCK_READINGS:
            raise Refused(
                Status.SKIPPED, "it reads the clock itself, so callgrind cannot find its call"
            )
        return callgrind.read(dumps[2])

    def profile(self, case: SuiteCase, metric: Metric, seconds: float) -> Profile:
        self.prepare(case, metric)
        tree = self.tree
        if metric == MEMORY:
            return massif.record(tree.node, self.run, self._command("--test"), tree.scratch)
        if metric == ALLOCATIONS:
            return callgrind.allocations(
                [self._callgrind_dump(*callgrind.WITH_STACKS)], tree.folder
            )
        # perf would count the inputs that `iter_batched` makes outside the timer.
        batched = re.search(
            rb"iter_(batched|with_setup)", Path(self._target["source"]).read_bytes()
        )
        if batched or metric.source == VALGRIND or not perf.usable(tree.node):
            found = callgrind.instructions(
                [self._callgrind_dump(*callgrind.WITH_STACKS)], tree.folder
            )
        else:
            found = self._sample_stacks()
        return replace(found, call_seconds=_mean(self._measure(_SECONDS)[1]))

    def _sample_stacks(self) -> Profile:
        times: list[list[float]] = []

        def watched(command: Sequence[str]) -> None:
            times.extend(
                self.ask("watch", command, words=[": Profiling for", ": Complete"])["times"]
            )

        command = self._command("--profile-time=1")
        recording = perf.record(self.tree.node, watched, command, self.tree.scratch)
        return recording.within(list(zip(*times, strict=False))).profile(self.tree.folder)


def _mean(sample: criterion.Sample) -> float:
    return sum(sample.times) / sum(sample.iters) * 1e-9
