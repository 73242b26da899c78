"""A target's copy of the host's arrays. Only pages that differ travel, and equal ones only once."""

from typing import NamedTuple

import numpy as np

from benchfleet.kernels.buffers import HUGE_PAGE, Array, chunks
from benchfleet.kernels.remote.program import Do, Program
from benchfleet.kernels.vector.target import Unsupported

PAGE = 4096
# Addresses that a static program leaves free. They are fixed, since arrays may hold addresses.
_FIRST_ADDRESS = {32: 1 << 26, 64: 1 << 36}
_PAGES_AT_ONCE = 256
# Two pages that differ have equal sums of products with a chance of 2^-32.
_FACTORS = np.random.default_rng(0).integers(1 << 64, size=PAGE // 4, dtype=np.uint64)


class _Region(NamedTuple):
    owner: Array  # Which keeps the memory alive.
    content: Array  # Its bytes.
    address: int  # On the target. It is aligned as on the host.

    @property
    def first_page(self) -> int:
        return self.address // PAGE * PAGE

    @property
    def page_count(self) -> int:
        return -(-(self.address + self.content.size - self.first_page) // PAGE)

    def addresses(self) -> Array:
        end = self.first_page + self.page_count * PAGE
        return np.arange(self.first_page, end, PAGE, dtype="<u8")

    def pages(self) -> Array:
        """Return its whole pages: the bytes themselves if they are that, and else a copy."""
        before = self.address - self.first_page
        after = self.page_count * PAGE - before - self.content.size
        whole = np.pad(self.content, (before, after)) if before or after else self.content
        return whole.view("<u4").reshape(-1, PAGE // 4)


class Memory:
    def __init__(self, program: Program, bits: int) -> None:
        self._program, self._next = program, _FIRST_ADDRESS[bits]
        self._regions: dict[int, _Region] = {}  # By the id of their owner.
        self._mapped: set[int] = set()

    def address(self, array: Array) -> int:
        owner = array
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        if id(owner) not in self._regions:
            start = self._next + owner.ctypes.data % HUGE_PAGE
            self._regions[id(owner)] = _Region(owner, owner.ravel("K").view(np.uint8), start)
            self._next = -(-(start + owner.nbytes) // HUGE_PAGE) * HUGE_PAGE + HUGE_PAGE
        return int(self._regions[id(owner)].address + array.ctypes.data - owner.ctypes.data)

    def forget(self) -> None:
        """Note that the program was started anew."""
        self._mapped.clear()

    def send(self) -> None:
        for key, region in self._regions.items():
            ours = _hashes(pages := region.pages())
            theirs = self._hashes_there(region) if key in self._mapped else self._map(key, region)
            differing = np.flatnonzero(ours != theirs)
            differing = differing[np.argsort(ours[differing], kind="stable")]
            alike = np.split(differing, np.flatnonzero(np.diff(ours[differing])) + 1)
            addresses = region.addresses()
            for part in chunks(len(alike) if differing.size else 0, _PAGES_AT_ONCE):
                fills = ((pages[same[0]], [len(same)], addresses[same]) for same in alike[part])
                self._program.ask(Do.FILL, *(words for fill in fills for words in fill))

    def fetch(self) -> None:
        for region in self._regions.values():
            theirs, pages = self._hashes_there(region), region.pages()
            if not (differing := np.flatnonzero(_hashes(pages) != theirs)).size:
                continue
            _, first, kinds = np.unique(theirs[differing], return_index=True, return_inverse=True)
            wanted = region.addresses()[differing[first]]
            parts = [
                self._program.ask(Do.READ, wanted[part])
                for part in chunks(len(wanted), _PAGES_AT_ONCE)
            ]
            fetched = np.concatenate(parts).view("<u4").reshape(-1, PAGE // 4)
            for part in chunks(len(differing), _PAGES_AT_ONCE):
                pages[differing[part]] = fetched[kinds[part]]
            if not np.shares_memory(pages, region.content):
                start = region.address - region.first_page
                region.content[:] = pages.view(np.uint8).ravel()[
                    start : start + region.content.size
                ]

    def _map(self, key: int, region: _Region) -> Array:
        if not self._program.ask(
            Do.MAP,
            [region.first_page // HUGE_PAGE * HUGE_PAGE, region.page_count * PAGE + HUGE_PAGE],
        )[0]:
            raise Unsupported("the target has no room for its arrays")
        self._mapped.add(key)
        return np.zeros(region.page_count, np.uint64)

    def _hashes_there(self, region: _Region) -> Array:
        return self._program.ask(Do.HASH, [region.first_page, region.page_count], _FACTORS)


def _hashes(pages: Array) -> Array:
    parts = [pages[part].astype(np.uint64) @ _FACTORS for part in chunks(len(pages), 64)]
    return np.concatenate([np.zeros(0, np.uint64), *parts])
