"""Sequential sweeps with vector loads and stores, and a pointer chase."""

from collections.abc import Callable, Iterator

from benchfleet.kernels.vector.arithmetic import fma
from benchfleet.kernels.vector.control import Int, Var, loop, repeat
from benchfleet.kernels.vector.dtypes import F64, U64
from benchfleet.kernels.vector.memory import LINE, Cursor, Pointer, drain
from benchfleet.kernels.vector.routine import Routine
from benchfleet.kernels.vector.trace import lanes_of
from benchfleet.kernels.vector.vec import Vec, opaque

SCALAR = 3.0
_READ_UNROLL, _STORE_UNROLL = 16, 8  # Vectors in one turn of the loop.
_SUMS = 4
_AHEAD = 2048 // F64.size  # Elements by which a prefetch leads.

# What is stored, given the number of lanes and a vector of each input.
FORMULAS: dict[str, tuple[int, Callable[..., Vec]]] = {
    "write": (0, lambda lanes: Vec.full(SCALAR, F64, lanes)),
    "copy": (1, lambda lanes, b: b),
    "triad": (2, lambda lanes, b, c: fma(c, SCALAR, b)),
}


def _sweep(
    arrays: list[Pointer], prefetched: int, count: Int, lanes: int, unroll: int
) -> Iterator[list[list[Pointer]]]:
    """An unrolled loop, then one for the rest. Each yields its vectors' places in every array."""
    cursors, unrolled = [Cursor(array) for array in arrays], count.round_down(unroll * lanes)
    for start, stop, step in ((Int.of(0), unrolled, unroll * lanes), (unrolled, count, lanes)):
        for _ in loop(start, stop, step):
            for cursor in cursors[:prefetched]:
                for at in range(0, step, LINE // F64.size):
                    (cursor.here + _AHEAD + at).prefetch()
            yield [[cursor.here + at for cursor in cursors] for at in range(0, step, lanes)]
            for cursor in cursors:
                cursor.advance(step)


def read_routine(form: str) -> Routine:
    """Folds every word into a checksum, which shows that each was read."""

    def body(repeats: Int, count: Int, source: Int, checksum: Int) -> None:
        words, lanes = Pointer.at(source, U64), lanes_of(F64)
        sums = [Var(Vec.full(0, U64, lanes)) for _ in range(_SUMS)]
        for _ in repeat(repeats):
            for places in _sweep([words], form == "prefetching", count, lanes, _READ_UNROLL):
                for pair in range(0, len(places), 2):  # AVX-512 folds in two at once.
                    total = sums[pair // 2 % _SUMS]
                    for (place,) in places[pair : pair + 2]:
                        total.value ^= place.load(lanes)
                    total.value = opaque(total.value)
        for at, total in enumerate(sums):
            (Pointer.at(checksum, U64) + at * lanes).store(total.value)

    return Routine(f"read_{form}", body, narrow=form == "narrow")


def store_routine(op: str, form: str) -> Routine:
    """`harness.forms_for` has the forms."""
    inputs, formula = FORMULAS[op]
    write = Pointer.stream if form == "streaming" else Pointer.store
    prefetched = {"prefetching": inputs + 1, "streaming": inputs}.get(form, 0)

    def body(repeats: Int, count: Int, result: Int, first: Int, second: Int) -> None:
        arrays = [Pointer.at(one, F64) for one in (*(first, second)[:inputs], result)]
        lanes = lanes_of(F64)
        for _ in repeat(repeats):
            for places in _sweep(arrays, prefetched, count, lanes, _STORE_UNROLL):
                for group in (places[:4], places[4:]):
                    values = [formula(lanes, *(it.load(lanes) for it in one[:-1])) for one in group]
                    for one, value in zip(group, values, strict=True):
                        write(one[-1], value)
        if form == "streaming":
            drain()

    return Routine(f"{op}_{form}", body, narrow=form == "narrow")


def latency_routine() -> Routine:
    """Each call is one load, whose address the load before it gave."""

    def body(repeats: Int, position: Int) -> None:
        cell = Pointer.at(position, U64)
        here = Var(cell.load(1))
        for _ in loop(0, repeats):
            here.value = Pointer.at(Int.first_lane(here.value), U64).load(1)
        cell.store(here.value)

    return Routine("latency", body)
