"""What a suite tells the rest of benchfleet without compiling anything."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from benchfleet.kernels.case import Case, Threads
from benchfleet.kernels.vector.dtypes import DTYPES, DType

GPU_ELEMENTS = 1 << 25  # Past any GPU's cache; in f32, the largest buffer that all must allow.
BLOCK = 32  # The values that share a scale in the block formats.
# Each block format's bytes for one block: its values, and an f16 scale.
BLOCK_BYTES = {"q4": BLOCK // 2 + 2, "q8": BLOCK + 2}
# An elementwise result's counters: what its kernel does for each element, on 32-bit lanes.
MULTIPLIES, DIVISIONS, OPERATIONS = "multiplies", "divisions", "vector operations"


@dataclass(frozen=True)
class Cost:
    work: Mapping[str, int]  # Rate unit ("bytes/s") → the amount in one call, over all threads.
    footprint: int  # The bytes that one call touches, over all threads.
    memory: int  # The bytes that preparing and checking it need.
    uncached: bool = False  # Each call reads other memory than the last, and none from a cache.
    operations: int = 0  # Of arithmetic in one call, if it has much and `work` does not count it.


@dataclass(frozen=True)
class Suite:
    """A suite lists its cases and their costs. `<name>/prepare_<name>.py` prepares them."""

    name: str
    cases: Sequence[Case]  # The standard list, with default settings.
    quick: Sequence[str]  # The quick profile's names.
    threads: Callable[[int], Sequence[Threads]]  # The standard thread counts, given the cores.
    cost: Callable[[Case, int], Cost]  # Given the number of threads.
    on_gpu: Sequence[Case] = ()  # The standard list for a device, whose sizes are larger.
    quick_on_gpu: Sequence[str] = ()
    only_native: Sequence[Case] = ()  # What the triton back end adds to that list.
    quick_native: Sequence[str] = ()  # The quick profile's names for that back end.
    check_shape: Callable[[Case], None] = lambda _: None  # Raises BadCase.


def element_types(case: Case) -> tuple[DType, DType]:
    """Return the element types of a case's input and output."""
    names = str(case.dtype).split("-")
    return DTYPES[names[0]], DTYPES[names[-1]]


def elementwise_cost(case: Case, threads: int) -> Cost:
    (count,) = case.shape
    moved = count * sum(dtype.size for dtype in element_types(case))
    return Cost({"elements/s": count, "bytes/s": moved}, footprint=moved, memory=moved)
