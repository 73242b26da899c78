"""Sequential sweeps with vector loads and stores, and a pointer chase."""

from collections.abc import Callable, Iterator

from benchfleet.kernels.vector.arithmetic import fma
from benchfleet.kernels.vector.control import Int, Var, loop, repeat
from benchfleet.kernels.vector.dtypes import F64, U64
from benchfleet.kernels.vector.memory import LINE, Cursor, Pointer, drain
from benchfleet.kernels.vector.routine import Routine
from benchfleet.kernels.vector.trace import lanes_of
from benchfleet.kernels.vector.vec import Vec, opaque

SCALAR = 3.0  # What `write` stores, and the triad multiplies by.
_READ_UNROLL, _STORE_UNROLL = 16, 8  # Vectors in one iteration of the loop.
_SUMS = 4  # Partial checksums, so that one load's XOR does not wait for the last.
_PREFETCH_WORDS = 2048 // F64.size  # How far a prefetch runs ahead of the loads.

# What is stored, given the number of lanes and a vector of each input.
FORMULAS: dict[str, tuple[int, Callable[..., Vec]]] = {
    "write": (0, lambda lanes: Vec.full(SCALAR, F64, lanes)),
    "copy": (1, lambda lanes, b: b),
    "triad": (2, lambda lanes, b, c: fma(c, SCALAR, b)),
}


def _sweep(
    arrays: list[Pointer], prefetched: int, count: Int, lanes: int, unroll: int
) -> Iterator[list[list[Pointer]]]:
    """Yield each vector's address in every array, in an unrolled loop and then in its tail."""
    cursors, unrolled = [Cursor(array) for array in arrays], count.round_down(unroll * lanes)
    for start, stop, step in ((Int.of(0), unrolled, unroll * lanes), (unrolled, count, lanes)):
        for _ in loop(start, stop, step):
            for cursor in cursors[:prefetched]:
                for offset in range(0, step, LINE // F64.size):
                    (cursor.here + _PREFETCH_WORDS + offset).prefetch()
            yield [[cursor.here + i for cursor in cursors] for i in range(0, step, lanes)]
            for cursor in cursors:
                cursor.advance(step)


def read_routine(variant: str) -> Routine:
    """Return a sweep that folds every word into a checksum, which shows that each was read."""

    def body(repeats: Int, count: Int, source: Int, checksum: Int) -> None:
        words, lanes = Pointer.at(source, U64), lanes_of(F64)
        sums = [Var(Vec.full(0, U64, lanes)) for _ in range(_SUMS)]
        for _ in repeat(repeats):
            for places in _sweep([words], variant == "prefetching", count, lanes, _READ_UNROLL):
                for pair in range(0, len(places), 2):  # AVX-512 folds in two at once.
                    total = sums[pair // 2 % _SUMS]
                    for (place,) in places[pair : pair + 2]:
                        total.value ^= place.load(lanes)
                    total.value = opaque(total.value)
        for i, total in enumerate(sums):
            (Pointer.at(checksum, U64) + i * lanes).store(total.value)

    return Routine(f"read_{variant}", body, narrow=variant == "narrow")


def store_routine(op: str, variant: str) -> Routine:
    """Return the sweep for write, copy or triad, in one of `Team.variants`."""
    inputs, formula = FORMULAS[op]
    write = Pointer.stream if variant == "streaming" else Pointer.store
    prefetched = {"prefetching": inputs + 1, "streaming": inputs}.get(variant, 0)

    def body(repeats: Int, count: Int, result: Int, first: Int, second: Int) -> None:
        arrays = [Pointer.at(start, F64) for start in (*(first, second)[:inputs], result)]
        lanes = lanes_of(F64)
        for _ in repeat(repeats):
            for places in _sweep(arrays, prefetched, count, lanes, _STORE_UNROLL):
                for group in (places[:4], places[4:]):
                    values = [formula(lanes, *(x.load(lanes) for x in xs)) for *xs, _ in group]
                    for (*_, y), value in zip(group, values, strict=True):
                        write(y, value)
        if variant == "streaming":
            drain()

    return Routine(f"{op}_{variant}", body, narrow=variant == "narrow")


def latency_routine() -> Routine:
    """Return a pointer chase: each call is one load, whose address the load before it gave."""

    def body(repeats: Int, position: Int) -> None:
        cell = Pointer.at(position, U64)
        here = Var(cell.load(1))
        for _ in loop(0, repeats):
            here.value = Pointer.at(Int.first_lane(here.value), U64).load(1)
        cell.store(here.value)

    return Routine("latency", body)
