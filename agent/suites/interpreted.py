"""What the Python kinds share: a worker in the project's interpreter, sampled on request."""

import math
import os
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import psutil

from benchfleet.agent.engine.messages import SuiteCase
from benchfleet.agent.machine.linux import Linux
from benchfleet.agent.measure.messages import Measurement, Status
from benchfleet.agent.measure.process import Refused, Worker
from benchfleet.agent.metrics import ALLOCATIONS, MEAN, MEMORY, P99, TIME, VALGRIND, Metric
from benchfleet.agent.profilers import callgrind, memray, py_spy, python_stacks, stacks, tools
from benchfleet.agent.profilers.stacks import Frame, Profile
from benchfleet.agent.projects.changes import Changes
from benchfleet.agent.projects.config import InterpretedSuite
from benchfleet.agent.projects.python_census import Census
from benchfleet.agent.projects.python_source import SuiteSources
from benchfleet.agent.suites import offers
from benchfleet.agent.suites.offers import Offers
from benchfleet.agent.suites.prepared import LOOK_TURNS, Prepared, probe_for
from benchfleet.agent.suites.runner import Runner
from benchfleet.agent.workers import callgrind as callgrind_probe
from benchfleet.agent.workers import calls
from benchfleet.agent.workers.keeper import LAYOUT
from benchfleet.agent.workers.start import COVER, UNDER

S = TypeVar("S", bound=InterpretedSuite)

_WORKERS = f"{Path(calls.__file__).resolve().parent}/"
_LEAK_SAMPLE_CALLS, _LEAK_SAMPLE_BYTES = 64, 64 << 20  # The most to track of a leak.


class Interpreted(Runner[S]):
    turns, listing_runs_cases, runs_in_worker = 100, False, True
    _seed, _metric = 0, TIME
    _used: Worker | None = None  # The last worker that has run a case.
    _replicate: Sequence[SuiteCase] = ()
    _prepared: Prepared
    _look: Iterator[list[float]]  # At the mean of the prepared case, after its time.
    _reached_by_imports = False
    covering = False  # Its next worker records which files' functions run.

    @abstractmethod
    def program(self) -> list[str]: ...

    @cached_property
    def sources(self) -> SuiteSources:
        top = self.tree.folder / self.suite.path
        return SuiteSources(self.tree.folder, top.parent if top.is_file() else top)

    @cached_property
    def census(self) -> Census:
        tree = self.tree
        return Census(
            tree.folder, tree.folder / self.suite.path, self.sources, tree.snapshot_files()
        )

    def request_for(self, case: SuiteCase) -> dict[str, Any]:
        """Return the arguments with which the worker prepares a case."""
        return {"case": case.address}

    def tool_variables(self) -> dict[str, str]:
        """Return the environment variables that the suite's own tool would set."""
        return {}

    def start(self) -> Worker:
        tree = self.tree
        named: str | None = self.suite.python
        python = str(tree.folder / named) if named and "/" in named else named or tree.python
        # Both sides of a pair hash alike; the next pair does not.
        variables = {"PYTHONHASHSEED": str(self._seed), **tree.environment({})}
        variables |= {**self.tool_variables(), **tree.recipe.env, **self.suite.env}
        variables.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each process would compile anew.
        path: str = {**tree.recipe.env, **self.suite.env}.get("PYTHONPATH", "")
        folders: list[str] = list(filter(None, path.split(os.pathsep)))
        # An interpreter that the build made has the project as the build installed it.
        folders += [] if python.startswith(str(tree.folder)) else ["src", "."]
        in_tree: list[str] = [str(tree.folder / folder) for folder in folders]
        inherited = tree.node.variables.get("PYTHONPATH")
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, [*in_tree, inherited]))
        if self._metric.source == VALGRIND:
            folder = self.scratch / "callgrind"
            options = (*callgrind_probe.OPTIONS, f"--vgdb-prefix={folder}/vgdb")
            variables[UNDER] = "\n".join(callgrind.prefix(tree.node, folder, *options))
        if self.is_compared and self._metric == TIME:  # Its length moves the stack.
            variables[LAYOUT] = str(self._seed).ljust(self._seed % 4096)
        variables |= {COVER: "1"} if self.covering else {}
        return self.target.start(python, self.program(), variables, self.cpus, tree.folder)

    def offers(self) -> Offers:
        can_track = self.worker.ask("can_track_heap", self.timeout, spare=tools.spare_memray())
        return {
            MEAN: None,
            P99: None,
            MEMORY: offers.NOT_LINUX,
            ALLOCATIONS: None if can_track["can"] else tools.NO_MEMRAY,
            **offers.of_processor(no_valgrind=offers.without(self.tree.node, "valgrind")),
        }

    def begin_replicate(self, cases: Sequence[SuiteCase], seed: int, metric: Metric) -> None:
        self.close()
        self._replicate, self._seed, self._metric = cases, seed, metric

    def end_replicate(self) -> None:
        self.close()

    def prepare(self, case: SuiteCase, metric: Metric) -> None:
        if metric == MEMORY:  # An earlier case may have filled a cache that it would fill.
            self.close()
        self._prepare(case, self._probe_for(metric))

    def reaches(self, case: SuiteCase, changes: Changes) -> bool:
        """Run a case, and return whether it used any of the changes.

        Cases share a process until one reaches a change. So whatever a case finds in a cache
        was made by code that has not changed.
        """
        self.covering, request = True, self.request_for(case)
        if self._worker is None or self._worker is not self._used:
            changes.forget_reads()  # From here on, they are this worker's reads.
            self._used, self._reached_by_imports = self.worker, False
        self.worker.ask("load", self.timeout, case=request["case"])
        if self._reached_by_imports or self._has_used(
            changes, self.worker.ask("covered", self.timeout)
        ):
            self._reached_by_imports = True
            return True
        used = self.worker.ask("cover", self.timeout, **request)
        if reached := used["unsure"] or self._has_used(changes, used):
            self.close()
        return bool(reached)

    def run_once(self, case: SuiteCase) -> Mapping[str, Any]:
        self.covering = True
        used = self.worker.ask("cover", self.timeout, **self.request_for(case))
        return used | {"unsure": used["unsure"] or len(self.worker.family()) > 1}

    def _has_used(self, changes: Changes, used: dict[str, Any]) -> bool:
        return (
            len(self.worker.family()) > 1  # What another process runs cannot be seen.
            or changes.was_read(but_python=True)
            or changes.was_opened(used["opened"])
            or changes.in_python(used["imported"], used["ran"])
        )

    def _probe_for(self, metric: Metric) -> dict[str, Any]:
        if metric.source == VALGRIND:
            return {"name": "callgrind.Instructions", "folder": f"{self.scratch}/callgrind"}
        if metric == ALLOCATIONS:
            return {"name": "heap.Allocations", "spare": tools.spare_memray()}
        return probe_for(metric)

    def _prepare(self, case: SuiteCase, probe: dict[str, Any]) -> None:
        used = self._worker is not None and self._worker is self._used
        if probe:
            self.worker.ask("use_probe", self.timeout, **probe)
        reply = self.worker.ask("prepare", self.timeout, **self.request_for(case))
        self._used, self._prepared = self._worker, Prepared(self.worker, self.timeout, reply)
        self._look = self._prepared.look_at_mean(self._look_turns)
        if reply["only_once"] and used:  # An earlier case may have filled a cache that it uses.
            self.close()
            self._prepare(case, probe)
        else:
            first, until = reply.get("first_call"), reply.get("until_first_call")
            gpus = tuple(reply.get("gpus", ()))
            self.observed = Measurement(
                reason=reply["warning"],
                first_call=first,
                until_first_call=until,
                gpus=gpus,
                holds_lock=reply["holds_lock"],
                set_up_files=frozenset(reply["set_up_files"]),
            )

    def turns_for(self, metric: Metric) -> int:
        return self._look_turns if self._is_look(metric) else super().turns_for(metric)

    @property
    def _look_turns(self) -> int:
        return 1 if self.board else LOOK_TURNS  # They differ, so a board cannot repeat them.

    def _is_look(self, metric: Metric) -> bool:
        return metric == MEAN != self._metric

    def sample(self, case: SuiteCase, metric: Metric) -> list[float]:
        if self._is_look(metric):
            return next(self._look)
        if metric == MEMORY:
            growth = self._prepared.growth(first_call := self._prepared.first_call_probed)
            self.observed = replace(self.observed, reason=growth.note or self.observed.reason)
            return [first_call + growth.charge]
        if not metric.is_first:
            return self._prepared.samples(metric)
        return self._prepared.compared_times() if self.is_compared else self._prepared.times()

    def release(self) -> None:
        reply = self.worker.ask("release", self.timeout)
        fits = reply["peak_bytes"] <= self._memory_for_a_process
        can_share = (
            reply["can_share"] and fits and self.suite.threads == 1 and not self.observed.gpus
        )
        counters = reply.get("counters", {})
        self.observed = replace(self.observed, counters=counters, can_share=can_share)
        if reply["left_behind"]:
            self.close()  # Its threads, processes or locks would hinder the next case.

    @cached_property
    def _memory_for_a_process(self) -> float:
        """The bytes with which both sides of every lane still leave half of the memory free."""
        memory = min(self.tree.machine.memory_bytes, Linux().memory_limit() or math.inf)
        return memory / 2 / (2 * len(self.tree.target.lanes()))

    def profile(self, case: SuiteCase, metric: Metric, seconds: float) -> Profile:
        if metric not in (MEMORY, ALLOCATIONS):
            sample = self._sample_first_call if self.typical_first_call else self._sample_stacks
            return _without_workers(sample(case, seconds))
        if reason := self.offers()[ALLOCATIONS]:
            raise Refused(Status.SKIPPED, reason)
        if metric == MEMORY:
            return _without_workers(self._memory_stacks(case))
        self.prepare(case, metric)
        return _without_workers(self._allocation_stacks())

    def _memory_stacks(self, case: SuiteCase) -> Profile:
        """Return the stacks at the first call's peak, and those of any leak, as `memory` counts."""
        spare = tools.spare_memray()
        self._prepare(case, {"name": "heap.BytesAtPeak", "spare": spare})
        peak = memray.profile_of(self._prepared.first_call_probed, stacks.BYTES)
        if not (psutil.LINUX and (growth := self._prepared.growth(peak.total)).leak):
            return peak
        self.worker.ask("use_probe", self.timeout, name="heap.BytesKept", spare=spare)
        calls = min(_LEAK_SAMPLE_CALLS, math.ceil(_LEAK_SAMPLE_BYTES / growth.leak))
        kept = memray.profile_of(self._prepared.call(calls)["probed"], stacks.BYTES)
        charged = kept.per_call(kept.total / growth.charge).stacks
        return Profile.of(peak.profiler, peak.weighs, [*peak.stacks.items(), *charged.items()])

    def _allocation_stacks(self) -> Profile:
        prepared, read = self._prepared, partial(memray.profile_of, weighs=stacks.ALLOCATIONS)
        if prepared.only_once:
            return read(prepared.first_call_probed)
        reply = prepared.call(1)
        count = prepared.calls_for_count(
            ALLOCATIONS, read(reply["probed"]).total, *reply["seconds"]
        )
        return read((prepared.call(count) if count > 1 else reply)["probed"]).per_call(count)

    def _sample_stacks(self, case: SuiteCase, seconds: float) -> Profile:
        self._prepare(case, {"name": "stack_sampler.TimeSplit"})
        prepared, native = self._prepared, self._has_native_code()
        asleep, calls = prepared.share_asleep(), math.ceil(seconds / prepared.cost_seconds)

        def begin() -> None:
            if prepared.only_once:  # Its one call is over, so it takes another process.
                self.close()

        def work(probe: str | None = None) -> Any:
            if prepared.only_once:
                self._prepare(case, {"name": probe})
                return self._prepared.first_call_probed
            self.worker.ask("use_probe", self.timeout, name=probe)
            return prepared.call(calls)["probed"]

        def spy() -> Profile:
            begin()
            if not prepared.only_once:  # Its first call has chosen the code that it runs.
                self.worker.leave_tracer()
            return self._spy_on(work, seconds, native=native)

        def sample() -> python_stacks.Sampled:
            begin()
            return python_stacks.Sampled.of(work(python_stacks.PROBE))

        found = python_stacks.combined(spy, sample, asleep, sleep_counts=prepared.by_wall_clock)
        return replace(found, call_seconds=prepared.call_seconds)

    def _sample_first_call(self, case: SuiteCase, seconds: float) -> Profile:
        """Profile a slow case in a single call; or in two, if it sleeps."""

        def first_call(probe: str = "stack_sampler.FirstCallTimeSplit") -> None:
            self._prepare(case, {"name": probe})

        self.worker.ask("load", self.timeout, case=self.request_for(case)["case"])
        try:
            spied = self._spy_on(first_call, seconds, native=self._has_native_code())
        except py_spy.Unavailable:
            self.close()
            return self._sample_stacks(case, seconds)
        running, asleep = map(math.fsum, zip(*self._prepared.first_call_probed, strict=True))

        def sample() -> python_stacks.Sampled:
            self.close()
            first_call("stack_sampler.FirstCallStacks")
            return python_stacks.Sampled.of(self._prepared.first_call_probed)

        # py-spy's stops look like sleep, and on a busy machine they are long.
        asleep = max(0, min(asleep, self.typical_first_call - running))
        share, by_wall_clock = asleep / (running + asleep), self._prepared.by_wall_clock
        return python_stacks.combined(lambda: spied, sample, share, sleep_counts=by_wall_clock)

    def _spy_on(self, work: Callable[[], object], seconds: float, *, native: bool) -> Profile:
        process = self.worker.ask("allow_profiler", self.timeout, parent=os.getpid())["pid"]
        node, scratch = self.tree.node, self.scratch
        found = py_spy.attach(node, process, work, scratch, native=native, seconds=seconds)
        return _timed_only(found)

    def _has_native_code(self) -> bool:
        """Return whether the worker has loaded a library from the tree, or an installed one."""
        worker = self.worker.family()[0]
        files = (mapped.path for mapped in worker.memory_maps()) if psutil.LINUX else ()
        project_folders = (f"{self.tree.folder}/", "-packages/")
        return any(
            ".so" in file and any(part in file for part in project_folders) for file in files
        )


def _is_worker(frame: Frame) -> bool:
    return (frame.file or "").startswith(_WORKERS)


def _timed_only(profile: Profile) -> Profile:
    timed = {
        stack: weight
        for stack, weight in profile.stacks.items()
        if any(_is_worker(frame) and "_timed_" in frame.name for frame in stack)
    }
    return replace(profile, stacks=timed)


def _without_workers(profile: Profile) -> Profile:
    """Start each stack below the worker's own frames. A built-in function may have none there."""

    def below(stack: stacks.Stack) -> stacks.Stack:
        last = max((at for at, frame in enumerate(stack) if _is_worker(frame)), default=-1)
        return stack[last + 1 :] or (Frame("(the call itself)"),)

    trimmed = ((below(stack), weight) for stack, weight in profile.stacks.items())
    return replace(profile, stacks=Profile.of("", "", trimmed).stacks)
