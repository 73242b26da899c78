"""The bandwidth cases. A size is all that one thread touches."""

from benchfleet.kernels.case import BadCase, Case, Threads
from benchfleet.kernels.suite import Cost, Suite

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
LINE = 64  # Bytes in a cache line.
ARRAYS = {"read": 1, "write": 1, "copy": 2, "triad": 3, "latency": 1}  # For each thread.
_TRANSFERS = ("upload", "download")  # To a device and from it: one array.
SIZES = (*(base << power for power in range(18) for base in (1024, 1536)), 256 * MIB, GIB)
# From this size up, a copy on a GPU measures its memory. Smaller ones show its cache.
GPU_MEMORY_COPY = 256 * MIB


def array_bytes(case: Case) -> int:
    """Return the size of each of a thread's arrays, rounded down to whole cache lines."""
    return case.shape[0] // ARRAYS.get(case.op, 1) // LINE * LINE


def _cost(case: Case, threads: int) -> Cost:
    if case.op == "launch":
        return Cost({"elements/s": 1}, footprint=0, memory=0)
    touched = array_bytes(case) * ARRAYS.get(case.op, 1) * threads
    if case.op == "latency":  # One call is one load. Laying out the chain takes an eighth more.
        return Cost({"elements/s": threads}, touched, touched + touched // 8)
    return Cost({"bytes/s": touched}, touched, touched)


def _threads(cores: int) -> list[Threads]:
    counts = (2, 3, *(1 << power for power in range(2, cores.bit_length())))
    return [1, *(count for count in counts if count < cores), "all"]


def _check_shape(case: Case) -> None:
    if case.shape[0] < KIB:
        raise BadCase(f"{case.size} is too small: bandwidth sizes start at 1KiB")


SUITE = Suite(
    "bandwidth",
    cases=[Case("bandwidth", op, shape=(size,)) for op in ARRAYS for size in SIZES],
    quick=[
        *(f"bandwidth/read/{size}KiB" for size in (4, 8, 16, 32, 64, 128, 256, 512)),
        *(f"bandwidth/read/{size}MiB" for size in (1, 2, 4, 8, 16, 32, 64, 256)),
        *(
            f"bandwidth/read/{size}/threads=all"
            for size in ("16KiB", "64KiB", "256KiB", "2MiB", "8MiB", "64MiB")
        ),
        "bandwidth/copy/16KiB",
        "bandwidth/copy/16MiB",
    ],
    on_gpu=[
        *(Case("bandwidth", "copy", shape=(size * MIB,)) for size in (1, 4, 16, 64, 256, 1024)),
        *(Case("bandwidth", op, shape=(size * MIB,)) for op in _TRANSFERS for size in (1, 64)),
        Case("bandwidth", "launch"),
    ],
    quick_on_gpu=["bandwidth/copy/256MiB"],
    quick_native=["bandwidth/copy/1GiB"],
    threads=_threads,
    cost=_cost,
    check_shape=_check_shape,
)
