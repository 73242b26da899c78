"""The files on a target, which are named by their content and so are copied there once."""

import hashlib
import io
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, chain
from pathlib import Path, PurePosixPath
from typing import IO, Self

from benchfleet.agent.boards.link import Link, Request

_CHUNK_BYTES, _CHUNKS_AT_ONCE = 1 << 18, 256
_SPARE_BYTES = 64 << 20  # Kept beside what the last round used. A board's /tmp is often memory.


@dataclass(frozen=True)
class Content:
    source: Path | bytes
    name: str
    size: int
    is_program: bool
    is_shared: bool  # It is in no project's tree, so nothing writes to it, and it needs no copy.

    @classmethod
    def of(cls, source: Path | bytes, *, is_program: bool, is_shared: bool = False) -> Self:
        if isinstance(source, bytes):
            digest, size = hashlib.sha256(source).hexdigest(), len(source)
        else:
            status = source.stat()
            digest, size = _digest(source, status.st_ctime_ns), status.st_size
        return cls(source, digest[:32] + "x" * is_program, size, is_program, is_shared)

    def open(self) -> IO[bytes]:
        return io.BytesIO(self.source) if isinstance(self.source, bytes) else self.source.open("rb")


@dataclass(frozen=True)
class Symlink:
    to: str


Entry = Content | Symlink | None  # None is a folder.


@lru_cache(1 << 17)
def _digest(file: Path, changed_at: int) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


class Store:
    """It lasts for a round."""

    def __init__(self, link: Link, folder: str, listed: Sequence[bytes]) -> None:
        self._link, self._folder, self._work = link, f"{folder}/store", f"{folder}/work"
        rows = zip(listed[::3], listed[1::3], listed[2::3], strict=True)
        oldest_last = sorted(rows, key=lambda row: -float(row[2]))
        self._sizes = {
            os.fsdecode(path).rpartition("/")[2]: int(size) for path, size, _ in oldest_last
        }
        self._used: set[str] = set()
        self._placed: dict[str, Entry] = {self._work: None}
        self.copied_bytes = 0

    def place(self, entries: Mapping[str, Entry]) -> None:
        """Put entries at their paths in the round's folder, unless they are there."""
        new = {path: entry for path, entry in entries.items() if self._placed.get(path, 0) != entry}
        if not new:
            return
        contents = {entry.name: entry for entry in new.values() if isinstance(entry, Content)}
        missing = [
            content
            for content in contents.values()
            if self._sizes.get(content.name) != content.size
        ]
        self._used |= contents.keys()
        steps = [("folder", "", self._folder)]
        steps += (("move", self._partial(content), self._path(content)) for content in missing)
        steps += (step for path, entry in new.items() for step in self._steps(path, entry))
        requests: list[Request] = []
        for request in chain.from_iterable(map(self._appending, missing)):
            if len(requests) == _CHUNKS_AT_ONCE:
                self._link.ask_all(requests)
                requests.clear()
            requests.append(request)
        self._link.send([*requests, ("place", *chain.from_iterable(steps))])
        self._sizes |= {content.name: content.size for content in missing}
        self.copied_bytes += sum(content.size for content in missing)

    def evicting(self) -> Request:
        """Return the request that removes the oldest of the files that this round did not use."""
        unused = {name: size for name, size in self._sizes.items() if name not in self._used}
        totals = zip(unused, accumulate(unused.values()), strict=True)
        old = [name for name, total in totals if total > _SPARE_BYTES and self._used]
        return "place", *(word for name in old for word in ("remove", "", f"{self._folder}/{name}"))

    def _path(self, content: Content) -> str:
        return f"{self._folder}/{content.name}"

    def _partial(self, content: Content) -> str:
        return f"{self._work}/new-{content.name}"

    def _appending(self, content: Content) -> Iterator[Request]:
        with content.open() as stream:
            for _ in range(0, content.size or 1, _CHUNK_BYTES):
                mode = 0o700 if content.is_program else 0o600
                yield "append", self._partial(content), mode, stream.read(_CHUNK_BYTES)

    def _steps(self, path: str, entry: Entry) -> Iterator[tuple[str, str, str]]:
        if (parent := str(PurePosixPath(path).parent)) not in self._placed:
            yield from self._steps(parent, None)
        if self._placed.get(path):
            yield "remove", "", path
        self._placed[path] = entry
        if isinstance(entry, Content):
            yield "link" if entry.is_shared else "copy", self._path(entry), path
        else:
            yield ("symlink", entry.to, path) if entry else ("folder", "", path)
