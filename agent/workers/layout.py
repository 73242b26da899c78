"""Where a Python worker's memory lies, which makes it a few percent faster or slower.

It has to differ from replicate to replicate, or it would favour one revision for good. Within a
replicate of a comparison it should not, so that it cancels. There the keeper turns the system's
randomisation off, and both sides pad their memory by the same seed.
"""

from __future__ import annotations

import ctypes
import os
import sys

from .keeper import LAYOUT, NO_RANDOM_ADDRESSES, PRESENT_PERSONALITY

_PAGE, _LEAST_MAPPED_PAGES, _MOST_PAGES = 4096, 64, 4096  # malloc maps a block of that size.

_seed = int(os.environ.get(LAYOUT) or int.from_bytes(os.urandom(4), "little"))
_mapping: list[bytes] = []


def shift_mappings() -> None:
    """Move what is mapped from here on, if the system no longer does. Children are left to it."""
    if os.environ.pop(LAYOUT, None) and sys.platform == "linux":
        _mapping.append(bytes(_PAGE * (_LEAST_MAPPED_PAGES + hash((_seed,)) % _MOST_PAGES)))
        personality = ctypes.CDLL(None).personality
        personality(personality(PRESENT_PERSONALITY) & ~NO_RANDOM_ADDRESSES)


def scatter_heap() -> list[bytes]:
    """Return padding to hold on to, so that the heap's layout varies by process, not revision."""
    counts = (hash((_seed, size)) >> 32 & 255 for size in range(64))
    return [bytes(size * 16) for size, count in enumerate(counts) for _ in range(count)]
