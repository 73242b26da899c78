"""What Go and criterion share: a process stays, and times a short run of calls for each turn."""

import json
import sys
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from benchfleet.agent.builds.tree import Tree
from benchfleet.agent.engine.messages import SuiteCase
from benchfleet.agent.measure.messages import Measurement, Status
from benchfleet.agent.measure.process import Refused, Worker
from benchfleet.agent.metrics import MEAN, TIME, Metric
from benchfleet.agent.metrics.latency import calls_for_mean
from benchfleet.agent.suites.compiled import SelfBuilt, write_whole
from benchfleet.agent.suites.runner import S
from benchfleet.agent.suites.served_pace import KeptPace, Pace, Run, run_for
from benchfleet.agent.suites.served_program import Event, ServedProgram
from benchfleet.agent.suites.slow_start import SlowStart

_MOST_TURNS = 100
_ALONE_SECONDS = 0.04  # Of the runs that give a stored value.
_LONG_CALL = 0.25  # Seconds. Such a first call may be all that the engine wants of a process.
_SHORT_RUN = 0.02  # Seconds. A longer run warms itself up.
_TRIAL_CALLS, _TRIAL_SECONDS = 5, 1  # A trial lasts as long as so many calls, within so long.
_ALIKE = 3  # Within this factor of its own number of calls, a side takes the other's.
_ONE_THREAD = 1.15  # CPU time over wall time. A garbage collector may work that much beside it.
_SPINNING_SECONDS = 0.0002  # That Go's idle threads may use after it has read its counts.
_RECENT_RUNS = 9  # Earlier ones may be the short runs that found its pace.


class Place(NamedTuple):
    program: str
    name: str  # By which that program knows the case.


class Served(SelfBuilt[S]):
    """In a comparison, a process goes from case to case. A case that is stored gets its own."""

    in_go = False
    runs_alone: int  # The most that give a stored value.
    warm_up_runs = 1  # That it takes to get past a slow start.

    def __init__(self, tree: Tree, suite: S, lane: int = 0) -> None:
        super().__init__(tree, suite, lane)
        self._running: ServedProgram | None = None
        self._running_path = ""
        self._due: list[Place] = []  # The cases that this replicate has yet to time.
        self._entered: ServedProgram | None = None  # The process that is within the present case.

    @abstractmethod
    def place_of(self, case: SuiteCase) -> Place: ...

    @abstractmethod
    def choose(self, case: SuiteCase) -> None:
        """Make a case the one that commands are for."""

    @abstractmethod
    def serving_command(self) -> list[str]: ...

    @abstractmethod
    def read_run(self, event: Event) -> Run: ...

    @abstractmethod
    def run_seconds(self) -> float:
        """Return how long the present case's runs are to be, by all that is known of it."""

    def examine(self) -> None:
        """Look for anything more that decides the length of its runs, once for each build."""

    def start(self) -> Worker:
        tree = self.tree
        variables = tree.environment(tree.ahead_of_the_checkout() | self.suite.env)
        return self.target.start(sys.executable, ["served"], variables, tree.node.cpus, tree.folder)

    def serve(self, command: Sequence[str]) -> ServedProgram:
        placed = self.placed(command)
        return ServedProgram(self.worker, self.timeout, placed, self.cpus, in_go=self.in_go)

    def cases(self) -> list[SuiteCase]:
        cases = super().cases()
        write_whole(self._order_file, json.dumps([case.address for case in cases]))
        return cases

    @property
    def _order_file(self) -> Path:
        return Path(f"{self.products}{self.isa}.order")

    @cached_property
    def _positions(self) -> dict[str, int]:
        """Each case's number in the listing, by its address."""
        file = self._order_file
        addresses = json.loads(file.read_text()) if file.exists() else []
        return {address: number for number, address in enumerate(addresses)}

    def position(self, case: SuiteCase) -> tuple[int]:
        return (self._positions.get(case.address, 0),)

    def begin_replicate(self, cases: Sequence[SuiteCase], seed: int, metric: Metric) -> None:
        self.end_replicate()
        self._due = list(map(self.place_of, cases))

    def end_replicate(self) -> None:
        try:
            self._end_program()
        except Refused:  # Each case that was timed in it has been seen to its end.
            self.close()

    def close(self) -> str:
        with suppress(Refused):
            self._end_program()
        return super().close()

    def _end_program(self) -> None:
        """Let any program run to its end, in which it may tidy up."""
        program, self._running, self._entered = self._running, None, None
        if program and not program.has_ended:
            program.leave([])

    def select(self, case: SuiteCase) -> None:
        self.choose(case)
        self._case, self._place = case.name, self.place_of(case)
        self.slow_start, self.observed = SlowStart(self.tree, case.name), Measurement()

    def enter(self, metric: Metric = TIME) -> None:
        """Bring a process into the selected case, where it makes the first call."""
        path, name = self._place
        program = self._running if self._running_path == path else None
        if not (program and not program.has_ended and (first := program.find(name))):
            self.end_replicate()
            program = self.serve(self.serving_command())
            self._running, self._running_path = program, path
            if not (first := program.find(name)):
                raise Refused(Status.FAILED, "it no longer runs by that name")
        sharing = program.sharing()
        if not sharing.can_share:
            self.agreed[self._case, "exclusive"] = True
        self._entered, self._runs = program, [self._fairly(first)]
        self._metric_entered = metric
        self._fastest: Run | None = None
        self._paced: tuple[float, Pace] | None = None  # With the length that it is for.
        first_call = self._runs[0].call_seconds
        self.observed = Measurement(
            first_call=first_call, until_first_call=first_call, holds_lock=sharing.may_collide
        )
        if self._runs[0].seconds < _LONG_CALL:
            self.pace()

    def timer(self, calls: int) -> Run:
        """Time some calls. Both sides start on one CPU, since CPUs differ from moment to moment."""
        assert self._entered
        cpu = self.cpus[0] if self.is_compared and self.cpus[1:] else None
        quickly = self.turns_for(self._metric_entered) > 1
        self._runs.append(self._fairly(self._entered.run(calls, cpu, quickly=quickly)))
        return self._runs[-1]

    @property
    def _is_exclusive(self) -> bool:
        """Whether, on either side, the case's first call did more than a lane allows."""
        return (self._case, "exclusive") in self.agreed

    def _fairly(self, event: Event) -> Run:
        """Return a run. A comparison leaves out waiting, unless the case itself may cause that."""
        run = self.read_run(event)
        return run.without_waiting() if self.is_compared and not self._is_exclusive else run

    def pace(self) -> Pace:
        """Return the entered case's pace, with the process warm. The other side may change it."""
        if not self.slow_start.is_tried:
            self._look_for_longer_runs()
        if not self._paced or self._paced[0] != self.run_seconds():
            self._paced = self.run_seconds(), self._warm_up(self.run_seconds())
        return self._paced[1]

    def _look_for_longer_runs(self) -> None:
        self.examine()
        short = run_for(seconds := self.run_seconds(), self.timer)
        if not self.slow_start.is_found:
            self._paced = seconds, self._keep_pace(seconds, short.calls, short)
        call_seconds = min(run.call_seconds for run in self._runs)  # Noise is no slow start.
        least = min(_TRIAL_CALLS * call_seconds, _TRIAL_SECONDS)
        self.slow_start.look_for(
            call_seconds,
            short.seconds / max(short.wall, 1e-9),
            lambda seconds: run_for(max(seconds, least), self.timer).call_seconds,
        )
        if not (self._entered and self._entered.is_in_case):  # It works only for a few calls.
            self.close()
            self.enter(self._metric_entered)

    def _warm_up(self, seconds: float) -> Pace:
        runs = self.warm_up_runs if self.slow_start.is_found else 1
        if pace := KeptPace(self.tree, self._case, seconds).read():
            if pace.calls * pace.call_seconds >= _SHORT_RUN and not self.slow_start.is_found:
                return pace
            run = self.timer(runs * pace.calls)
            if _ALIKE * run.seconds >= run.calls * pace.call_seconds:  # Else noise had set it.
                return pace
        run = run_for(runs * seconds, self.timer)
        return self._keep_pace(seconds, max(1, run.calls // runs), run)

    def _keep_pace(self, seconds: float, calls: int, run: Run) -> Pace:
        pace = Pace(calls, max(run.seconds / run.calls, 1e-12))
        KeptPace(self.tree, self._case, seconds).write(pace)
        return pace

    def turns_for(self, metric: Metric) -> int:
        return _MOST_TURNS if metric.is_first and self.is_compared else 1

    def sample_time(self, metric: Metric) -> list[float]:
        """Return a turn's samples of the first metric, or of the mean."""
        made, (calls, call_seconds) = len(self._runs), self.pace()
        if metric == MEAN:
            # Work outside the timer may have left room for fewer calls than fill a run.
            counted = max(call_seconds, self.run_seconds() / calls)
            return [self.call_time(self.timer(max(calls, calls_for_mean(counted))))]
        if not self.is_compared:
            count = max(1, min(self.runs_alone, int(_ALONE_SECONDS / (calls * call_seconds))))
        else:  # A call's time may depend on how many there are, as when they fill a tree.
            count, agreed = 1, self.agreed.setdefault((self._case, "calls"), calls)
            calls = agreed if calls / _ALIKE <= agreed <= calls * _ALIKE else calls
        runs = [run for run in self._runs[made:][-1:] if run.calls == calls]  # From pacing it.
        runs += [self.timer(calls) for _ in range(count - len(runs))]
        return self._samples(runs)

    def _samples(self, runs: Sequence[Run]) -> list[float]:
        """Return the samples of a turn's runs, and note what else they show."""
        fastest = min(runs, key=lambda run: run.call_seconds)
        if not self._fastest or fastest.call_seconds < self._fastest.call_seconds:
            self._fastest = fastest  # A rate of its own suffers from noise just as its time does.
            self.observed = replace(self.observed, work=fastest.work, counters=fastest.counters)
        return self.samples_of(runs, fastest)

    def samples_of(self, runs: Sequence[Run], fastest: Run) -> list[float]:
        return list(map(self.call_time, runs))

    def call_time(self, run: Run) -> float:
        return run.call_seconds

    def call_seconds(self) -> float:
        """Return roughly how long a call of the selected case takes, and leave no process."""
        if not (self.slow_start.is_tried and (pace := self._kept_pace())):
            observed = self.observed
            self.enter()
            pace, self.observed = self.pace(), observed
        self._end_program()
        return pace.call_seconds

    def _kept_pace(self) -> Pace | None:
        return KeptPace(self.tree, self._case, self.run_seconds()).read()

    def release(self) -> None:
        self._due = [place for place in self._due if place != self._place]
        if not (program := self._entered):
            return
        # Most runs decide, since the system may count another thread's time a whole tick late.
        recent = self._runs[-_RECENT_RUNS:]
        busy = [run.cpu_seconds > _ONE_THREAD * run.wall + _SPINNING_SECONDS for run in recent]
        is_one_thread = 2 * sum(busy) <= len(busy)
        is_one_thread &= not program.event.get("parallel")  # A busy machine could hide that.
        can_share = program.sharing().can_share and is_one_thread and not self._is_exclusive
        self.observed, self._entered = replace(self.observed, can_share=can_share), None
        due = [name for path, name in self._due if path == self._place.program]
        # Only its end is sure to free what it holds for the other side.
        program.leave(due if self.is_compared and not self.observed.holds_lock else [])
