"""The loop that the unary and quantize suites share: one output element for each input."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from benchfleet.kernels.buffers import Array, address, allocate, chunks
from benchfleet.kernels.harness import Team, Workload, WrongResult, fastest, kernel_for
from benchfleet.kernels.suite import DIVISIONS, MULTIPLIES, OPERATIONS
from benchfleet.kernels.vector.control import Int, loop, repeat, when
from benchfleet.kernels.vector.dtypes import DType
from benchfleet.kernels.vector.instructions import count_in_longest_loop
from benchfleet.kernels.vector.memory import LINE, Pointer, drain
from benchfleet.kernels.vector.routine import Routine
from benchfleet.kernels.vector.target import Target
from benchfleet.kernels.vector.trace import lanes_of, target
from benchfleet.kernels.vector.vec import Vec

_UNROLL = 4  # Registers of the wider type in one iteration of the loop.
_PREFETCH_BYTES = {1: 1024, 2: 4096}  # How far a prefetch into each cache runs ahead of the loads.
_PART_MULTIPLE = 256  # Elements. It makes each thread's part whole, aligned cache lines.


@dataclass(frozen=True)
class Map:
    name: str
    formula: Callable[[Vec], Vec]  # Its results fill one register or more.
    source: DType
    result: DType


@dataclass(frozen=True)
class Reference:
    """A reference gives a map's exact result and the error allowed, sharing no code with it."""

    exact: Callable[[Array], Array]  # Floats in float64; integers rounded and saturated.
    absolute: float = 0
    relative: float = 0
    off_by_one: float = 0  # The fraction of integer results that may be off by one.

    def check(self, inputs: Array, outputs: Array) -> None:
        near_misses = 0
        for part in chunks(inputs.size):
            with np.errstate(all="ignore"):
                want, got = self.exact(inputs[part]), outputs[part]
                wrong = got != want.astype(got.dtype)  # The rounded reference always passes.
                if not wrong.any():
                    continue
                error = np.abs(got.astype(np.float64) - want)
                allowed = np.maximum(self.absolute, self.relative * np.abs(want))
                if self.off_by_one:
                    near_misses += int(wrong.sum())
                    allowed[:] = 1
                wrong &= ~((error <= allowed) & np.isfinite(want) | np.isnan(want) & np.isnan(got))
            if wrong.any():
                i = int(wrong.argmax())
                raise WrongResult(f"input {inputs[part][i]} gave {got[i]}, not {want[i]}")
        if near_misses > max(1, self.off_by_one * inputs.size):
            raise WrongResult(f"{near_misses} of {inputs.size} results are off by one")


def map_routine(spec: Map, variant: str = "plain") -> Routine:
    """Return the loop that applies a map, in one of `Team.variants`."""

    def body(repeats: Int, source: Int, result: Int, count: Int) -> None:
        x, y = Pointer.at(source, spec.source), Pointer.at(result, spec.result)
        lanes = lanes_of(spec.result)
        step = _step(spec, target())
        # Several registers at once interleave their chains of dependent instructions.
        group = max(lanes, step if target().level.registers == 32 else step // 2)
        unrolled, whole = count.round_down(step), count.round_down(lanes)
        for _ in repeat(repeats):
            for i in loop(0, unrolled, step):
                if variant in ("prefetching", "streaming"):
                    prefetch_ahead(x + i, step, level=2 if variant == "streaming" else 1)
                if variant == "prefetching":
                    prefetch_ahead(y + i, step)
                write = Pointer.stream if variant == "streaming" else Pointer.store
                for offset in range(0, step, group):
                    write(y + i + offset, spec.formula((x + i + offset).load(group)))
            for i in loop(unrolled, whole, lanes):
                (y + i).store(spec.formula((x + i).load(lanes)))
            with when(whole < count):
                rest = count - whole
                (y + whole).store(spec.formula((x + whole).load(lanes, rest)), rest)
        if variant == "streaming":
            drain()

    return Routine(f"{spec.name}_{variant}", body, narrow=variant == "narrow")


def _step(spec: Map, target: Target) -> int:
    """Return the number of elements in one iteration of the loop."""
    widest = max(spec.source, spec.result, key=lambda dtype: dtype.size)
    return max(target.lanes(spec.result), _UNROLL * target.lanes(widest))


def prefetch_ahead(start: Pointer, count: int, level: int = 1) -> None:
    for offset in range(0, count * start.dtype.size, LINE):
        (start + (_PREFETCH_BYTES[level] + offset) // start.dtype.size).prefetch(level)


def apply(spec: Map, inputs: Array, team: Team | None = None) -> Array:
    """Run a map once over a contiguous array."""
    outputs = np.empty(inputs.shape, spec.result.numpy)
    kernel = kernel_for(map_routine, spec, "plain")
    run_once = partial(team.run_once, kernel) if team else kernel.run_once
    run_once(address(inputs), address(outputs), inputs.size)
    return outputs


def prepare_map(
    forms: Sequence[Map],
    reference: Reference,
    count: int,
    fill: Callable[[Array], None],
    team: Team,
) -> Workload:
    """Split one array among the team, and check the result of the fastest of a map's forms."""
    inputs, outputs = allocate((forms[0].source, count), (forms[0].result, count))
    cuts = (team.part(count, thread, _PART_MULTIPLE) for thread in range(team.size))
    parts = [(inputs[cut], outputs[cut]) for cut in cuts]
    team.map(lambda thread: fill(parts[thread][0]))
    team.map(lambda thread: parts[thread][1].fill(0))
    arguments = [(address(x), address(y), x.size) for x, y in parts]
    variants = team.variants((inputs.nbytes + outputs.nbytes) // team.size)
    # The further forms are written for the target's whole width.
    choices = [(forms[0], variant) for variant in variants]
    choices += [
        (form, variant) for form in forms[1:] for variant in variants if variant != "narrow"
    ]
    kernels = [kernel_for(map_routine, *choice) for choice in choices]
    keep = inputs, outputs
    samplers = [team.sampler(kernel, arguments, lockstep=True, keep=keep) for kernel in kernels]
    sample = fastest(samplers)
    outputs.view(np.uint8).fill(0x55)  # Or the other variants' output would pass for this one's.
    team.call(sample)
    reference.check(inputs, outputs)
    return Workload(
        sample, instruction_counts(choices[samplers.index(sample)][0], Target.of_process())
    )


@cache
def instruction_counts(spec: Map, target: Target) -> dict[str, float]:
    """Return the operations on 32-bit lanes for each element, from the loop's machine code."""
    if not (target.x86_bits or target.neon):
        return {}
    counts = count_in_longest_loop(map_routine(spec).assembly(target))
    lanes = target.level.vector_bytes // 4 / _step(spec, target)
    kinds = {MULTIPLIES: counts.multiplies, DIVISIONS: counts.divisions, OPERATIONS: counts.total}
    return {name: count * lanes for name, count in kinds.items() if count}
