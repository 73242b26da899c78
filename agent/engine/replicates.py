"""A replicate is a fresh process for each variant, in which a batch of cases is timed.

Memory layout and hash seeds bias a process for its whole life, so only fresh processes average
that out. Whichever side starts first is biased too, so the next replicate has the opposite order.
"""

import random
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from benchfleet.agent.engine.failures import explained
from benchfleet.agent.engine.messages import Batch, CaseRequest, CaseTiming, Failure
from benchfleet.agent.engine.sampler import Variant
from benchfleet.agent.engine.turns import Side, take_turns

_MOST_CASES = 200  # In one replicate. A suite may load them all as it starts.
# A replicate goes on for so many times what its start took, within these seconds.
_STARTS, _LEAST_SECONDS, _MOST_SECONDS = 4, 2, 15


def run_batch(variants: Sequence[Variant], batch: Batch) -> list[CaseTiming]:
    """Return the timings of a batch's first cases: those that one replicate had time for."""
    together = variants[-1][batch.requests[0].case.runner].together
    requests = batch.requests if together else batch.requests[:_MOST_CASES]
    timings = [CaseTiming(request, shared=batch.shared) for request in requests]
    order = random.sample(range(len(variants)), len(variants))
    with _Replicate(variants, order, timings).running() as first:
        timings = first.time_all() if together else first.time_some(batch)
    for _ in range(1, batch.replicates):
        order.reverse()
        if working := [timing for timing in timings if not timing.failure]:
            random.shuffle(working)  # A case may gain or lose by those that ran before it.
            with _Replicate(variants, order, working).running() as replicate:
                replicate.time_all()
    return timings


class _Replicate:
    def __init__(
        self, variants: Sequence[Variant], order: Sequence[int], timings: Sequence[CaseTiming]
    ) -> None:
        keys, self._metric, _ = timings[0].request.group
        present = (side for side in order if keys[side] in variants[side])
        self._samplers = {side: variants[side][keys[side]] for side in present}
        self._timings, self._seed = timings, random.randrange(1 << 32)

    @contextmanager
    def running(self) -> Iterator["_Replicate"]:
        self._begin()
        try:
            yield self
        finally:
            for sampler in self._samplers.values():
                sampler.end_replicate()

    def _begin(self) -> None:
        requests = [timing.request for timing in self._timings]
        agreed: dict[tuple[str, str], int] = {}
        for side, sampler in self._samplers.items():
            if cases := [case for request in requests if (case := request.sides[side])]:
                sampler.is_compared = requests[0].compared
                sampler.agreed = agreed
                sampler.begin_replicate(cases, self._seed, self._metric)

    def time_all(self) -> list[CaseTiming]:
        for timing in sorted(self._timings, key=self._position):
            self._time(timing)
        return list(self._timings)

    def time_some(self, batch: Batch) -> list[CaseTiming]:
        """Time cases in order until the start has been paid for, and return their timings."""
        first, *others = self._timings
        self._time(first)
        calls = sum(side.first_call or 0 for replicate in first.replicates for side in replicate)
        worthwhile = min(max(_STARTS * (first.seconds - calls), _LEAST_SECONDS), _MOST_SECONDS)
        seconds = min(worthwhile - calls, batch.most_seconds - first.seconds)
        end = time.monotonic() + max(seconds, batch.least_seconds)
        timed, start = [first], self._position(first)
        # A process that has an order goes on from the first case, and then begins again.
        others.sort(key=lambda timing: (self._position(timing) < start, self._position(timing)))
        for timing in others:
            if time.monotonic() > end:
                break
            self._time(timing)
            timed.append(timing)
        return timed

    def _time(self, timing: CaseTiming) -> None:
        """Add this replicate, or a failure, to a timing."""
        started, request = time.monotonic(), _next_request(timing)
        sides = self._sides(request)
        for side in sides if request.isolated else ():
            side.sampler.close()
        found = take_turns(sides, request)
        if isinstance(found, Failure):
            timing.failure = explained(found, sides, request, restart=self._begin)
        else:
            timing.replicates.append(found)
        timing.seconds += time.monotonic() - started

    def _sides(self, request: CaseRequest) -> list[Side]:
        """Return the sides that have a case, in this replicate's order."""
        present = ((side, request.sides[side]) for side in self._samplers)
        return [Side(side, self._samplers[side], case) for side, case in present if case]

    def _position(self, timing: CaseTiming) -> tuple[str | int, ...]:
        _, sampler, case = max(self._sides(timing.request), key=lambda side: side.number)
        return sampler.position(case)


def _next_request(timing: CaseTiming) -> CaseRequest:
    """Return a timing's request, without the means that its earlier replicates have taken."""
    return replace(timing.request, means=max(0, timing.request.means - len(timing.replicates)))
