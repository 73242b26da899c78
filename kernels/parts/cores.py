"""Tests all cores at once: their speed in cycles, their answers, and how long they keep it up."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from statistics import median

from benchfleet.kernels.bandwidth import prepare_bandwidth
from benchfleet.kernels.case import Case
from benchfleet.kernels.harness import Placement, Sampler, Team, allow_cpus
from benchfleet.kernels.matmul import prepare_matmul
from benchfleet.kernels.matmul.cases import PEAK_PRODUCTS
from benchfleet.kernels.matmul.layout import Layout
from benchfleet.kernels.parts import answers
from benchfleet.kernels.parts.answers import ExactProduct
from benchfleet.kernels.parts.processes import Outcome, at_once
from benchfleet.kernels.vector.dtypes import F32
from benchfleet.kernels.vector.target import Target

Hertz = Callable[[], float | None]  # Returns the clock of the caller's core.

_SAMPLE_SECONDS = 0.0005
_L1_BYTES = 16 << 10
_CHECKS_FOR_A_DRAW = 20
_CALLS_FOR_A_CHECK = 16  # In a soak, so that the arithmetic units are hardly ever idle.


def speed(cpus: Sequence[int], l2_bytes: int, seconds: float, hertz: Hertz) -> list[Outcome]:
    """Return each core's clock, its cycles for a vector's multiply-add, and its bytes a cycle."""
    sizes = {"l1": _L1_BYTES, "l2": max(l2_bytes // 2 >> 10 << 10, _L1_BYTES)}
    with closing(Team(Placement(cpus[:1], l2_bytes))) as team:
        peak = prepare_matmul.prepare(Case("matmul", "peak", "f32"), team).sample
        reads = {
            name: prepare_bandwidth.prepare(Case("bandwidth", "read", shape=(size,)), team).sample
            for name, size in sizes.items()
        }
    samplers = {"multiply-add": peak, **reads}
    calls = {name: _calls_in_a_sample(sample) for name, sample in samplers.items()}

    def test(cpu: int) -> Outcome:
        allow_cpus([cpu])
        cycles, end = {name: list[float]() for name in samplers}, time.monotonic() + seconds
        clocks = [hertz() or math.inf]
        while time.monotonic() < end:
            for name, sample in samplers.items():
                call_seconds = sample(calls[name]) / calls[name]
                clocks.append(hertz() or math.inf)
                cycles[name].append(call_seconds * max(clocks[-2:]))
        # Most disturbances pass, so the fast samples count. But a few lucky ones clear no core.
        least = {name: sorted(found)[len(found) // 10] for name, found in cycles.items()}
        if math.inf in (*least.values(), median(clocks)):
            return {"status": "skipped", "reason": "its clock cannot be measured here"}
        vectors = PEAK_PRODUCTS / Target.of_process().lanes(F32)
        of_caches = {name: size / least[name] for name, size in sizes.items()}
        return {
            "clock": median(clocks),
            "multiply-add": least["multiply-add"] / vectors,
            **of_caches,
        }

    return at_once([partial(test, cpu) for cpu in cpus])


def _calls_in_a_sample(sample: Sampler) -> int:
    return math.ceil(_SAMPLE_SECONDS * 16 / min(sample(16) for _ in range(5)))


def exactness(cpus: Sequence[int], seconds: float) -> list[Outcome]:
    """Check each core's answers, on operands that are new each time."""
    layouts = _compiled(list(answers.layouts()), cpus)

    def test(cpu: int) -> Outcome:
        team = Team(Placement([cpu]))
        products, end = (
            [ExactProduct(layout, team) for layout in layouts],
            time.monotonic() + seconds,
        )
        while True:
            for product in products:
                for _ in range(_CHECKS_FOR_A_DRAW):
                    product.check()
                product.draw()
            if time.monotonic() > end:
                return {"answers": 0}

    return at_once([partial(test, cpu) for cpu in cpus])


def soak(cpus: Sequence[int], seconds: float, steps: int, hertz: Hertz) -> list[Outcome]:
    """Keep cores at work, and return each one's rate and clock in equal steps of time."""
    (layout,) = _compiled([each for each in answers.layouts() if each.dtype == F32], cpus)
    work = 2 * answers.ROWS * answers.COLUMNS * answers.DEPTH * _CALLS_FOR_A_CHECK

    def test(cpu: int) -> Outcome:
        product, rates, clocks = ExactProduct(layout, Team(Placement([cpu]))), [], []
        now = start = time.monotonic()
        for step in range(1, steps + 1):
            began, checks = now, 0
            while not checks or now < start + seconds * step / steps:
                product.check(_CALLS_FOR_A_CHECK)
                now, checks = time.monotonic(), checks + 1
            rates.append(checks * work / (now - began))
            clocks.append(hertz())
            product.draw()
        return {"rates": rates, "clocks": clocks}

    return at_once([partial(test, cpu) for cpu in cpus])


def _compiled(layouts: list[Layout], cpus: Sequence[int]) -> list[Layout]:
    """Compile their products here, so that no child has to."""
    with closing(Team(Placement(cpus[:1]))) as team:
        for layout in layouts:
            ExactProduct(layout, team).sample(1)
    return layouts
