"""A case that a worker has prepared, and of which it now makes calls on request."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from itertools import repeat
from typing import Any

from benchfleet.agent.measure.process import Worker
from benchfleet.agent.metrics import ALLOCATIONS, HARDWARE, MEAN, MEMORY, P99, VALGRIND, Metric
from benchfleet.agent.metrics.latency import calls_for_look, calls_for_mean, calls_for_p99
from benchfleet.agent.metrics.processor import event_of
from benchfleet.agent.projects.leaks import Growth, Held, find_growth
from benchfleet.agent.suites.runner import MEAN_TURNS

# A turn lasts about a millisecond, so that both sides meet the same state of the machine.
_TURN = {"count": 3, "seconds": 0.0003, "budget": 0.003}
_COMPARED_TURN_SECONDS, _MOST_COMPARED_SAMPLES = 0.001, 12
LOOK_TURNS = 50  # The most over which a gate's look at the mean is spread.
# A count is taken over enough calls to reach this, so that what happens now and then averages out.
_ENOUGH = {"instructions": 4e6, "cycles": 2e7}
_ENOUGH_OTHERS, _MOST_CALLS, _MOST_SINGLE_CALLS = 4e3, 1 << 14, 8
_COUNTING_SECONDS = 0.05
_SPLITTING_SECONDS = 0.03
# Garbage is collected after at most so many calls, or bytes. If it grew with each batch of calls,
# what the allocator keeps of it would look like a leak.
_MOST_CALLS_UNCOLLECTED, _MOST_GARBAGE = 256, 1 << 20


def probe_for(metric: Metric) -> dict[str, Any]:
    """Return the probe that observes a metric, of those that need no tool."""
    if metric.source == HARDWARE:
        return {"name": "hardware.Counter", "event": event_of(metric)}
    return {"name": "peak_memory.PeakMemory"} if metric == MEMORY else {}


class Prepared:
    def __init__(self, worker: Worker, timeout: float, reply: Mapping[str, Any]) -> None:
        self._worker, self._timeout, self._reply = worker, timeout, reply
        self.only_once = bool(reply.get("only_once"))
        self.by_wall_clock = bool(reply.get("by_wall_clock", True))
        self._set_up_seconds, self._calls_in_sample = 0.0, 1  # Of the last turn.
        self._samples_in_turn = 0
        self._turns: list[list[float]] = []  # The samples of each.

    def call(self, calls: int, *, singly: bool = False) -> dict[str, Any]:
        return self._worker.ask("call", self._timeout, calls=calls, singly=singly)

    def times(self, **limits: float) -> list[float]:
        reply = self._worker.ask("sample", self._timeout, **_TURN | limits)
        self._set_up_seconds, self._calls_in_sample = reply["set_up_seconds"], reply["calls"]
        self._turns.append(reply["samples"])
        return list(reply["samples"])

    def compared_times(self) -> list[float]:
        """Return a turn's samples: more of them if they are single calls that cost very little.

        The first few of those after the other side's turn find cold caches. A stored value does
        without this, which would lower its level.
        """
        if not self._turns:
            return self.times()
        cost = (min(self._turns[-1]) + self._set_up_seconds) * self._calls_in_sample
        fitting = min(int(_COMPARED_TURN_SECONDS / max(cost, 1e-9)), _MOST_COMPARED_SAMPLES)
        if self._worker.repeats_turns:
            fitting = self._samples_in_turn = self._samples_in_turn or fitting or 1
        return self.times(count=max(fitting, _TURN["count"]))

    def look_at_mean(self, turns: int = LOOK_TURNS) -> Iterator[list[float]]:
        """Yield the samples of each of some turns, which go on from the time's turns.

        Those have made some of the calls already. The very first turn counts as a warm-up.
        """
        first, *later = self._turns or [self.times()]
        if self.only_once:
            yield from repeat(first)
        taken = [sample for turn in later for sample in turn]
        cost = max(min(first + taken), 1e-9) + self._set_up_seconds
        due = max(0, math.ceil(calls_for_look(cost) / self._calls_in_sample) - len(taken))
        taken = taken if taken or due else first
        for turn in range(turns):
            count = (turn + 1) * due // turns - turn * due // turns
            yield taken + (self.times(count=count, budget=1e9) if count else [])
            taken = []

    @cached_property
    def call_seconds(self) -> float:
        return max(min(self.times()), 1e-9)

    @property
    def cost_seconds(self) -> float:
        """The time that one call takes, with any set-up that each call has."""
        return self.call_seconds + self._set_up_seconds

    def samples(self, metric: Metric) -> list[float]:
        """Return one turn's samples. The process must have the metric's probe."""
        if metric == MEAN:
            calls = math.ceil(calls_for_mean(self.cost_seconds) / MEAN_TURNS)
            return [sum(self.call(calls)["seconds"]) / calls]
        if metric == P99:
            return list(self.call(calls_for_p99(self.cost_seconds), singly=True)["seconds"])
        if metric == MEMORY:
            return [self.first_call_probed]
        return [self._count_per_call(metric, _total if metric == ALLOCATIONS else float)]

    @property
    def first_call_probed(self) -> Any:
        return self._reply["probed"] if "first_call" in self._reply else self.call(1)["probed"]

    def growth(self, first_call_bytes: float) -> Growth:
        """Return what further calls keep. It ends the process's probe."""
        if self.only_once:
            return Growth()
        self._worker.ask("use_probe", self._timeout)
        self._worker.ask("collect_garbage", self._timeout, freeze=True)
        fitting = int(_MOST_GARBAGE / max(first_call_bytes, 1))
        at_once = max(1, min(fitting, _MOST_CALLS_UNCOLLECTED))

        def held_after(calls: int) -> Held:
            for made in range(0, calls, at_once):
                self.call(min(at_once, calls - made))
                self._worker.ask("collect_garbage", self._timeout)
            reply = self._worker.ask("held_memory", self._timeout)
            return Held(reply["bytes"], reply["objects"])

        return find_growth(held_after)

    def share_asleep(self) -> float:
        """Return the share of its time for which the fastest of a few calls is on no CPU.

        The process must have the probe TimeSplit.
        """
        runs, cost = list(self._reply["probed"]), self.cost_seconds  # That takes a first turn.
        deadline = time.monotonic() + _SPLITTING_SECONDS
        if self.only_once:  # The call and the finishing of its result.
            runs = [list(map(sum, zip(*runs, strict=True)))]
        while not self.only_once:
            runs += self._worker.ask("take_probed", self._timeout)["probed"][
                -len(self._turns[-1]) :
            ]
            if time.monotonic() + cost > deadline:
                break
            self.times()
        running, asleep = min(runs, key=sum)
        return max(0, float(asleep)) / max(float(running + asleep), 1e-9)

    def calls_for_count(self, metric: Metric, first: float, seconds: float) -> int:
        """Return the calls to count, from one call's count and time.

        It is a power of two, so that both sides nearly always make as many.
        """
        enough = _ENOUGH.get(metric.short_name, _ENOUGH_OTHERS) / max(first, 1)
        most = _MOST_SINGLE_CALLS if self._reply["singly"] else _MOST_CALLS
        if metric.source != VALGRIND:  # There, the first call's time is that of its translation.
            enough = min(enough, _COUNTING_SECONDS / max(seconds, 1e-9))
        return min(1 << max(0, math.ceil(math.log2(enough))), most)

    def _count_per_call(self, metric: Metric, total: Callable[[Any], float]) -> float:
        def count(calls: int) -> float:
            return total(self.call(calls)["probed"])

        if self.only_once:
            return total(self._reply["probed"])
        reply = self.call(1)
        first = total(reply["probed"])
        if (calls := self.calls_for_count(metric, first, reply["seconds"][0])) > 1:
            count(calls)  # An interpreter specialises the code that has run a few times.
            first = count(calls)
        return max(0, first - count(0)) / calls


def _total(stacks: list[Any]) -> float:
    return float(sum(weight for _, weight in stacks))
