"""Sequential sweeps with the widest vectors, and a pointer chase."""

from collections.abc import Callable

from benchfleet.kernels.vector.arithmetic import fma
from benchfleet.kernels.vector.control import Int, Var, loop, repeat
from benchfleet.kernels.vector.dtypes import F64, U64
from benchfleet.kernels.vector.memory import LINE, Pointer, drain
from benchfleet.kernels.vector.routine import Routine
from benchfleet.kernels.vector.trace import lanes_of
from benchfleet.kernels.vector.vec import Vec, opaque

SCALAR = 3.0
_UNROLL = 8
_AHEAD = 2048 // F64.size  # Elements by which a prefetch leads.

# What is stored, given the inputs: as many as the operator's arrays, less one.
FORMULAS: dict[str, Callable[..., Vec]] = {
    "write": lambda: Vec.full(SCALAR, F64),
    "copy": lambda b: b,
    "triad": lambda b, c: fma(c, SCALAR, b),
}


def read_routine(form: str) -> Routine:
    """Folds every word into a checksum, which shows that each was read."""

    def body(repeats: Int, count: Int, source: Int, checksum: Int) -> None:
        words, lanes = Pointer.at(source, U64), lanes_of(U64)
        sums = [Var(Vec.full(0, U64)) for _ in range(_UNROLL // 2)]
        step = _UNROLL * lanes
        unrolled = count.round_down(step)
        for _ in repeat(repeats):
            for i in loop(0, unrolled, step):
                if form != "plain":
                    _prefetch(words + i, step)
                for at, total in enumerate(sums):
                    first = words + i + 2 * at * lanes
                    total.value = opaque(total.value ^ first.load() ^ (first + lanes).load())
            for i in loop(unrolled, count, lanes):
                sums[0].value ^= (words + i).load()
        for at, total in enumerate(sums):
            (Pointer.at(checksum, U64) + at * lanes).store(total.value)

    return Routine(f"read_{form}", body)


def store_routine(op: str, form: str) -> Routine:
    """`harness.forms_for` has the forms."""
    formula = FORMULAS[op]
    write = Pointer.stream if form == "streaming" else Pointer.store

    def body(repeats: Int, count: Int, result: Int, first: Int, second: Int) -> None:
        a, lanes = Pointer.at(result, F64), lanes_of(F64)
        inputs = [Pointer.at(one, F64) for one in (first, second)][: formula.__code__.co_argcount]
        prefetched = {"plain": [], "prefetching": [*inputs, a], "streaming": inputs}[form]
        step = max(_UNROLL // 2 * lanes, LINE // F64.size)
        unrolled = count.round_down(step)

        def value(index: Int) -> Vec:
            return formula(*((one + index).load() for one in inputs))

        for _ in repeat(repeats):
            for i in loop(0, unrolled, step):
                for array in prefetched:
                    _prefetch(array + i, step)
                for at, one in [(at, value(i + at)) for at in range(0, step, lanes)]:
                    write(a + i + at, one)
            for i in loop(unrolled, count, lanes):
                write(a + i, value(i))
        if form == "streaming":
            drain()

    return Routine(f"{op}_{form}", body)


def _prefetch(start: Pointer, count: int) -> None:
    for at in range(0, count, LINE // F64.size):
        (start + _AHEAD + at).prefetch()


def latency_routine() -> Routine:
    """Each call is one load, whose address the load before it gave."""

    def body(repeats: Int, position: Int) -> None:
        cell = Pointer.at(position, U64)
        here = Var(cell.load(1))
        for _ in loop(0, repeats):
            here.value = Pointer.at(Int.first_lane(here.value), U64).load(1)
        cell.store(here.value)

    return Routine("latency", body)
