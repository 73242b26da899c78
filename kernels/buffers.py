"""Allocates arrays with a controlled alignment, and fills them."""

import mmap
from collections.abc import Callable
from contextlib import suppress
from math import prod
from typing import Any

import ml_dtypes  # noqa: F401 (It gives NumPy the types bfloat16 and float8_e4m3fn.)
import numpy as np
from numpy.typing import NDArray

from benchfleet.kernels.vector.dtypes import DType

Array = NDArray[Any]

_PAGE, HUGE_PAGE = 4096, 2 << 20  # Bytes, as on x86_64.
# Each array starts this much earlier in its page than the one before. A load waits for an earlier
# store to the same place in any page; so with inputs listed first, loads never catch up with one.
_STAGGER = 256

address_elsewhere: Callable[[Array], int] | None = None  # While kernels run on a target.


def allocate(*specs: tuple[DType, int | tuple[int, ...]]) -> list[Array]:
    """Return an untouched array for each (type, shape), back to back and aligned to cache lines.

    They lie on huge pages where Linux allows. On small pages, which lines compete for a cache
    set differs from one process to the next, and with it the speed.
    """
    shapes = [(shape,) if isinstance(shape, int) else shape for _, shape in specs]
    sizes = [dtype.size * prod(shape) for (dtype, _), shape in zip(specs, shapes, strict=True)]
    total = sum(sizes) + 2 * _PAGE * len(specs) + 2 * HUGE_PAGE
    region = mmap.mmap(-1, total, flags=mmap.MAP_PRIVATE)
    with suppress(AttributeError, OSError):  # macOS, or a Linux built without huge pages.
        region.madvise(mmap.MADV_HUGEPAGE)
    memory = np.frombuffer(region, np.uint8)
    start = -memory.ctypes.data % HUGE_PAGE
    arrays, end = [], 0
    for index, ((dtype, _), shape, size) in enumerate(zip(specs, shapes, sizes, strict=True)):
        begin = end + (-index * _STAGGER - end) % _PAGE
        end = begin + size
        arrays.append(memory[start + begin : start + end].view(dtype.numpy).reshape(shape))
    return arrays


def address(array: Array) -> int:
    return address_elsewhere(array) if address_elsewhere else int(array.ctypes.data)


def fill_uniform(array: Array, low: float = -10, high: float = 10, seed: int = 0) -> None:
    """Fill with seeded values: floats between the bounds, integers over their whole type."""
    generator, flat = np.random.default_rng(seed), array.reshape(-1)
    for part in chunks(flat.size):
        count = part.stop - part.start
        if array.dtype.kind not in "iu":
            flat[part] = generator.uniform(low, high, count)
        else:
            flat[part] = np.frombuffer(generator.bytes(count * array.itemsize), array.dtype)


def chunks(count: int, size: int = 1 << 16) -> list[slice]:
    """Return slices that keep a reference's temporary arrays small, and in cache."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
