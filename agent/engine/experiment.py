"""The loop of every experiment: a wave of batches, side by side, until the rule has seen enough.

A lane is a physical core. All the variants of a replicate run in one lane, and share its noise.
"""

import os
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from benchfleet.agent.engine.messages import Batch, CaseTiming
from benchfleet.agent.engine.replicates import run_batch
from benchfleet.agent.engine.rules import StoppingRule
from benchfleet.agent.engine.sampler import Variant


@dataclass(frozen=True)
class Lane:
    cpu: int
    variants: Sequence[Variant]

    def enter(self) -> None:
        """Move the calling thread here, so that it and what it starts disturb no other lane."""
        if sys.platform == "linux":
            os.sched_setaffinity(0, [self.cpu])

    def run(self, batch: Batch) -> list[CaseTiming]:
        self.enter()
        for variant in self.variants:
            for sampler in variant.values():
                sampler.keep_to(self.cpu if batch.shared else None)
        return run_batch(self.variants, batch)


def run_experiment(
    rule: StoppingRule, lanes: Sequence[Lane], clock: Callable[[], float] = time.monotonic
) -> None:
    """Measure until the rule stops. It decides between waves, while nothing is being timed."""
    started = clock()
    with ThreadPoolExecutor(len(lanes)) as threads:
        while wave := rule.next_wave(len(lanes), clock() - started):
            found = threads.map(lambda lane, batch: lane.run(batch), lanes, wave)
            rule.record([timing for timings in found for timing in timings])
