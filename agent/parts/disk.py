"""Times a disk past the cache, one request at a time, in a file that has no name."""

import errno
import fcntl
import mmap
import os
import random
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path

from benchfleet.agent.file_systems import is_on_a_disk
from benchfleet.agent.machine.linux import Linux
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.process import Refused

TESTS = ("write", "read", "random-write", "random-read")
_LARGE, _SMALL = 1 << 20, 4096  # Bytes in a request.
_MOST_BYTES = 256 << 20
_SECONDS = 0.4  # For each test.
_OTHERS = 0.1  # Of our requests or bytes. With more from other programs, the disk was busy.
_SECTOR = 512  # The unit of Linux's statistics.


class Disk:
    def __init__(self, folder: str | None, usual: str) -> None:
        """Without `folder`, it takes the first of a few that is on a disk of this machine."""
        folders = [Path(name) for name in ([folder] if folder else (usual, "/var/tmp", "/tmp"))]
        if folder and not folders[0].is_dir():
            raise Refused(Status.FAILED, f"{folder} is not a folder here")
        if not (found := next(filter(is_on_a_disk, folders), None)):
            reason = f"{folders[0]} is not on a disk of this machine: name a folder with --disk"
            raise Refused(Status.SKIPPED, reason)
        self._folder, device = found, found.stat().st_dev
        self._block = f"sys/dev/block/{os.major(device)}:{os.minor(device)}"
        self.doubt: str | None = None

    @property
    def make(self) -> str:
        """A cloud's disks have no model, and their speed goes by their size."""
        model = Linux().read(f"{self._block}/device/model")
        model = model or Linux().read(f"{self._block}/../device/model") or "a disk"
        return f"{model} of {shutil.disk_usage(self._folder).total / 1e9:.2g} GB"

    def look(self) -> dict[str, float]:
        """Return bytes a second for the large requests, and requests a second for the small."""
        if shutil.disk_usage(self._folder).free < 4 * _MOST_BYTES:
            raise Refused(Status.SKIPPED, f"{self._folder} has less than 1 GiB free")
        try:
            with self._uncached_file() as file:
                return self._time(file)
        except OSError as error:
            status = Status.WRONG if error.errno == errno.EIO else Status.FAILED
            raise Refused(status, f"in {self._folder}: {error.strerror}") from None

    @contextmanager
    def _uncached_file(self) -> Iterator[int]:
        with tempfile.TemporaryFile(dir=self._folder, buffering=0) as stream:
            if sys.platform == "darwin":
                fcntl.fcntl(stream, fcntl.F_NOCACHE, 1)
            else:
                try:
                    fcntl.fcntl(stream, fcntl.F_SETFL, os.O_DIRECT)
                except OSError:
                    reason = f"{self._folder} cannot be read past its cache"
                    raise Refused(Status.SKIPPED, reason) from None
                os.posix_fallocate(stream.fileno(), 0, _MOST_BYTES)
            yield stream.fileno()

    def _time(self, file: int) -> dict[str, float]:
        written, read = (memoryview(mmap.mmap(-1, _LARGE)) for _ in range(2))  # Both are aligned.
        written[:] = content = random.randbytes(_LARGE)
        before, counts = self._statistics(), list[tuple[int, int]]()

        def rate(request: Callable[[int], int], offsets: Iterator[int]) -> float:
            start, requests, size = time.perf_counter(), 0, 0
            for offset in offsets:
                requests, size = requests + 1, size + request(offset)
                if time.perf_counter() > start + _SECONDS:
                    break
            counts.append((requests, size))
            return requests / (time.perf_counter() - start)

        def anywhere() -> Iterator[int]:
            return iter(lambda: int(random.random() * (size // _SMALL)) * _SMALL, -1)

        found = {}
        whole = iter(range(0, _MOST_BYTES, _LARGE))
        found["write"] = _LARGE * rate(lambda at: os.pwrite(file, written, at), whole)
        size = counts[0][1]
        again = cycle(range(0, size, _LARGE))
        found["read"] = _LARGE * rate(lambda at: os.preadv(file, [read], at), again)
        if bytes(read) != content:
            raise Refused(Status.WRONG, "a block came back changed")
        small_written, small_read = written[:_SMALL], [read[:_SMALL]]
        found["random-read"] = rate(lambda at: os.preadv(file, small_read, at), anywhere())
        found["random-write"] = rate(lambda at: os.pwrite(file, small_written, at), anywhere())
        self._note_others(before, *map(sum, zip(*counts, strict=True)))
        return found

    def _statistics(self) -> tuple[int, int]:
        """Return the requests and the bytes that the disk has done, or zeros if unknown."""
        fields = [*map(int, Linux().read(f"{self._block}/stat").split()), *[0] * 7]
        return fields[0] + fields[4], (fields[2] + fields[6]) * _SECTOR

    def _note_others(self, before: tuple[int, int], requests: int, size: int) -> None:
        all_requests, all_bytes = (
            new - old for old, new in zip(before, self._statistics(), strict=True)
        )
        requests += size // (128 << 10)  # A large request may be split so far.
        if all_bytes > (1 + _OTHERS) * size or all_requests > (1 + _OTHERS) * requests:
            self.doubt = "other programs were using the disk"
