"""Snapshots: a revision's files as an archive, which holds their order of age but no times."""

import gzip
import hashlib
import io
import os
import tarfile
import time
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from benchfleet.agent import tars
from benchfleet.agent.builds.build_products import is_compiled
from benchfleet.agent.errors import BadInput, BenchfleetError

MAX_BYTES, MAX_UNPACKED_BYTES = 256 << 20, 4 << 30  # A snapshot is stored in the database.

_BLOCK_BYTES, _SAMPLE_BYTES = 128 << 10, 4 << 10
_USEFUL_RATIO = 0.9  # Of a sample's size after and before compression.
_SECOND, _STEP = 10**9, 10_000  # Nanoseconds. A float of seconds can still hold one step.
_CLOCK_TICK = 0.01  # Seconds, by which the time that a new file gets may lag.


class _Compressed(io.BytesIO):
    """Makes each block that is written a gzip member. A reader takes those as one stream."""

    def write(self, block: Any) -> int:
        # Images and archives hardly shrink, and trying would take most of the time.
        sample = block[:_SAMPLE_BYTES]
        shrinks = len(zlib.compress(sample, 1)) < _USEFUL_RATIO * len(sample)
        super().write(gzip.compress(block, compresslevel=1 if shrinks else 0, mtime=0))
        return len(block)


def pack(files: Mapping[str, Path], ranks: Mapping[str, int] | None = None) -> bytes:
    """Return an archive of `files`, which maps each name in it to the path of its content.

    A file of a higher rank is newer once unpacked. The default is 0, and a rank below that is for
    a file that an earlier build may have made.
    """
    sizes = {name: path.lstat().st_size for name, path in files.items()}

    def too_large(limit: str) -> BadInput:
        largest = max(sizes, key=sizes.__getitem__)
        return BadInput(
            f"the sources are over the limit of {limit}. The largest file is {largest} "
            f"({sizes[largest] >> 20} MiB): if it is not a source, list it in .gitignore"
        )

    if sum(sizes.values()) > MAX_UNPACKED_BYTES:
        raise too_large(f"{MAX_UNPACKED_BYTES >> 30} GiB")
    packed = _Compressed()
    with tarfile.open(fileobj=packed, mode="w|", bufsize=_BLOCK_BYTES) as archive:
        for name, path in sorted(files.items()):
            member = tarfile.TarInfo(name)
            member.mtime = (ranks or {}).get(name, 0)
            if path.is_symlink():
                member.type, member.linkname = tarfile.SYMTYPE, str(path.readlink())
                archive.addfile(member)
                continue
            member.size, member.mode = sizes[name], 0o755 if path.stat().st_mode & 0o100 else 0o644
            with path.open("rb") as content:
                archive.addfile(member, content)
            if packed.tell() > MAX_BYTES:
                raise too_large(f"{MAX_BYTES >> 20} MiB, compressed")
    return packed.getvalue()


def key_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def read_file(data: bytes, name: str, most: int) -> bytes:
    """Return the first bytes of one file at an archive's top."""
    try:
        for member, content in tars.members(data, MAX_UNPACKED_BYTES):
            if content and member.name.removeprefix("./") == name:
                return content.read(most)
    except tars.FAULTS as error:
        raise BadInput(f"the snapshot is no gzipped tar that can be used: {error}") from None
    raise BadInput(f"the snapshot has no {name} at its top")


def unpack(data: bytes, folder: Path) -> None:
    """Unpack into an empty folder, and nowhere else. Links come last, so none is followed."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        links, ranks = {}, {}
        for member, content in tars.members(data, MAX_UNPACKED_BYTES):
            path = folder / member.name
            if content:
                tars.write(content, path)
                path.chmod(member.mode & 0o755 | 0o600)
                ranks[path] = member.mtime
            elif member.issym():
                links[member.name] = member.linkname
        for name, target in links.items():
            path = folder / name
            if Path(os.path.realpath(path.parent)) != folder.resolve() / Path(name).parent:
                raise tars.BadTar(f"{name} lies behind a link")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(target)
        _set_times(folder, ranks)
    except tars.FAULTS as error:
        raise BenchfleetError(f"cannot unpack the sources: {error}") from None


def _set_times(folder: Path, ranks: Mapping[Path, float]) -> None:
    """Date the files so that a build tool which goes by their times makes every product anew.

    Sources are dated now, so they are newer than what another revision left in a shared cache.
    What may be a product is dated in an earlier second, since macOS's make sees no fractions.
    """
    os.utime(folder)
    now = folder.stat().st_mtime_ns  # By the file system's clock.
    this_second = now - now % _SECOND
    distinct = set(ranks.values())
    older = sorted((rank for rank in distinct if rank < 0), reverse=True)
    newer = sorted(rank for rank in distinct if rank >= 0)
    times = {rank: this_second - place * _STEP for place, rank in enumerate(older, 1)}
    times |= {rank: now + place * _STEP for place, rank in enumerate(newer)}
    oldest = min([this_second, *times.values()]) - _SECOND
    for path, rank in ranks.items():
        moment = oldest if is_compiled(path) else times[rank]
        os.utime(path, ns=(moment, moment))
    for parent in {path.parent for path in ranks} - {folder}:  # A folder can be a target too.
        os.utime(parent, ns=(oldest, oldest))
    time.sleep(len(newer) * _STEP / _SECOND + _CLOCK_TICK)  # No file may be from the future.
