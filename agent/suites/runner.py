"""What every kind of suite can do."""

import math
import os
import sys
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, NamedTuple, Self, TypeVar

from benchfleet.agent.builds.tree import Tree, run
from benchfleet.agent.engine.messages import SuiteCase
from benchfleet.agent.measure.messages import Measurement, Status
from benchfleet.agent.measure.noise import CaseSigns
from benchfleet.agent.measure.placement import place
from benchfleet.agent.measure.process import Refused, Worker
from benchfleet.agent.metrics import MEAN, TIME, VALGRIND, Metric
from benchfleet.agent.profilers.stacks import Profile
from benchfleet.agent.projects.changes import Changes
from benchfleet.agent.projects.config import AnySuite
from benchfleet.agent.projects.native_source import C_SUFFIXES
from benchfleet.agent.suites.offers import Offers
from benchfleet.agent.targets import Target
from benchfleet.agent.targets.at_level import AtLevel
from benchfleet.agent.targets.on_board import OnBoard
from benchfleet.agent.workers import clock
from benchfleet.kernels.case import Settings

S = TypeVar("S", bound=AnySuite)

MEAN_TURNS = 5  # Over which a process spreads the calls for its mean.


class Found(NamedTuple):
    """A case as its runner finds it, before it has its full name."""

    file: str
    name: str
    address: str
    sources: Mapping[str, str]
    first: Metric = TIME  # What the benchmark reports by itself.
    body: str = ""  # As in SuiteCase. It is empty if the code cannot be found.


class Runner(ABC, Generic[S]):
    """Builds, lists and profiles one suite of one variant, and is the engine's `Sampler` of it.

    Its methods raise `Refused`. Each lane has a runner of its own, in a thread of its own.
    """

    turns = 1  # How often the sides can alternate within one replicate.
    listing_runs_cases = True
    by_least = True  # Its time is the least of many calls, and so misses a rare stall.
    can_profile = True
    counts_under_qemu = False
    typical_first_call = 0.0  # Its seconds, if the case to profile is slow and its calls are alike.
    has_counters = False  # Its benchmarks can report numbers of their own.
    together = False  # One process measures all its cases.
    takes_all_turns = False
    runs_in_worker = False  # Its cases run in the worker itself, and not in a child of that.
    is_compared = False  # If not, its value is stored, and has to be taken as earlier ones were.
    built_from: tuple[str, ...] = (*C_SUFFIXES, ".s", ".S", ".rs", ".go", ".pyx", ".zig", ".f90")

    def __init__(self, tree: Tree, suite: S, lane: int = 0) -> None:
        self.tree, self.suite, self._lane = tree, suite, lane
        self.board = tree.target.board if isinstance(tree.target, OnBoard) else None
        self.lowered = tree.target if isinstance(tree.target, AtLevel) else None
        self.isa = self.lowered.level.name if self.lowered and self.lowered.level else ""
        self.timeout = suite.timeout or tree.recipe.case_timeout
        pinned = suite.threads != "all"
        usual = place(tree.machine, Settings(suite.threads)).cpus if pinned else tree.cpus
        self.cpus = self._usual_cpus = usual
        self.observed = Measurement()  # All but the samples, of the case that was sampled last.
        self.signs: list[CaseSigns] = []  # Of noise, from the cases that it has timed.
        self.agreed: dict[tuple[str, str], int] = {}
        self._worker: Worker | None = None
        self._deadline = math.inf

    def on(self, target: Target) -> Self:
        """Return a runner of the same suite and build, for another target."""
        return type(self)(self.tree.on(target), self.suite, self._lane)

    @property
    def target(self) -> Target:
        """What starts its workers."""
        target = self.tree.target
        return replace(target, scratch=self.scratch) if isinstance(target, OnBoard) else target

    @cached_property
    def scratch(self) -> Path:
        """A folder for the files of one process. No other lane or side uses it."""
        (folder := self.tree.scratch / f"lane-{self._lane:02}").mkdir(exist_ok=True)
        return folder

    @property
    def log(self) -> str:
        """What its processes have printed that belongs in the job's log, once they are closed."""
        return ""

    def keep_to(self, cpu: int | None) -> None:
        self.cpus = self._usual_cpus if cpu is None else [cpu]

    def build(self) -> str:
        """Build what its own toolchain builds, unless that is done. Return a line for the log."""
        return ""

    @abstractmethod
    def cases(self) -> list[SuiteCase]: ...

    @abstractmethod
    def sample(self, case: SuiteCase, metric: Metric) -> list[float]:
        """Return one turn's samples of a metric."""

    @abstractmethod
    def offers(self) -> Offers:
        """Return the metrics that this kind has, beside a case's first and its own counters."""

    def programs(self) -> list[Path]:
        """Return the compiled programs that it runs, apart from the libraries that they load."""
        return []

    def uses_valgrind(self, metric: Metric) -> bool:
        return metric.source == VALGRIND

    def profile(self, case: SuiteCase, metric: Metric, seconds: float) -> Profile:
        """Profile a fresh process's timed calls by a metric; by time, for about so many seconds."""
        raise Refused(Status.SKIPPED, f"a {self.suite.kind} suite cannot be profiled case by case")

    def reaches(self, case: SuiteCase, changes: Changes) -> bool:
        """Run a case, and return whether it used any of the changes."""
        if not self.together:  # Else the one process has run for an earlier case.
            changes.forget_reads()
        self.run_once(case)
        return changes.was_read()

    def run_once(self, case: SuiteCase) -> Mapping[str, Any]:
        """Run a case briefly. A Python suite returns what agent/workers/coverage.py has seen."""
        self.prepare(case, case.metrics[0])
        self.sample(case, case.metrics[0])
        self.release()
        return {}

    def watches_mean(self, case: SuiteCase) -> bool:
        return self.by_least

    def turns_for(self, metric: Metric) -> int:
        if metric == MEAN:
            return MEAN_TURNS if self.turns > 1 else 1
        return self.turns if metric.is_first else 1

    def begin_replicate(self, cases: Sequence[SuiteCase], seed: int, metric: Metric) -> None:
        """Make sure that what is sampled from here on comes from a fresh process."""

    def end_replicate(self) -> None:
        """End any process in which cases ran. A shell that only starts programs can stay."""

    def position(self, case: SuiteCase) -> tuple[str | int, ...]:
        """Return a key that sorts cases as its process runs them, if it measures them together."""
        return ()

    def prepare(self, case: SuiteCase, metric: Metric) -> None:
        pass

    def run(self, command: Sequence[str]) -> dict[str, Any]:
        """Run a command in the tree, on the suite's CPUs."""
        return run(self.worker, command, self.cpus, self.timeout)

    def hertz(self) -> float | None:
        """The caller's thread is on the case's first core, unless the suite is not pinned."""
        if self.suite.threads == "all":
            return None
        if self.board:
            return self.board.hertz(self.cpus[0])
        is_there = sys.platform == "linux" and os.sched_getaffinity(0) <= {*self.cpus}
        return clock.hertz() if is_there else None

    def release(self) -> None:
        pass

    def start(self) -> Worker:
        return self.tree.shell(self.tree.ahead_of_the_checkout() | self.suite.env, self.target)

    @property
    def worker(self) -> Worker:
        if not self._worker or self._worker.closed:
            self._worker = self.start()
            self._worker.deadline = self._deadline
        return self._worker

    def workers(self) -> list[Worker]:
        """Return those that are running."""
        return [self._worker] if self._worker and not self._worker.closed else []

    def stop_at(self, deadline: float) -> None:
        """Let whatever it runs time out at this moment of the monotonic clock, if not before."""
        self._deadline = deadline
        if self._worker:
            self._worker.deadline = deadline

    def close(self) -> str:
        """End its processes, and return the end of their output. It can be used again."""
        worker, self._worker = self._worker, None
        if worker:
            worker.close()
        return worker.log if worker else ""

    def unlisted(self, part: str, error: Refused, output: str = "") -> SuiteCase:
        """Return a part of the suite that could not be listed. Its worker is closed."""
        output = output or self.close()
        name, suite = self._full_name(part), self.suite.name
        return SuiteCase(name, suite, status=error.status, reason=str(error), output=output)

    def skipped(self, part: str, reason: str) -> SuiteCase:
        """Return a part of the suite that looks like a benchmark, and is not timed."""
        name = self._full_name(part)
        return SuiteCase(name, self.suite.name, status=Status.SKIPPED, reason=reason)

    def named(self, found: Sequence[Found]) -> list[SuiteCase]:
        """Give cases their full names. A file is part of one only where two files share a name."""
        files = Counter(name for _, name in {(case.file, case.name) for case in found})
        cases, suite = [], self.suite.name
        for file, name, address, sources, first, body in found:
            full_name = self._full_name(f"{file}/{name}" if files[name] > 1 else name)
            cases.append(SuiteCase(full_name, suite, address, (first,), sources=sources, body=body))
        return cases

    def _full_name(self, part: str) -> str:
        return f"{self.suite.name}/{part}" if part else self.suite.name


def require_emulated(reply: Mapping[str, Any]) -> None:
    """Refuse a command that was to run under an emulator, and used only the host's programs."""
    if reply.get("ran_on_host"):
        raise Refused(Status.FAILED, "it ran no program of the build, so nothing was emulated")
