"""Reads a gzipped tar that anyone may have made, in little memory.

`tarfile` loads a header of any size, keeps every member, and can refuse unsafe names only from
Python 3.11.4 on.
"""

import gzip
import io
import shutil
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

MOST_MEMBERS = 500_000
_MAX_HEADER_BYTES = 16 << 10  # Of one member: enough for a name and a link of the longest kind.
_MOST_ATTRIBUTES = 100  # Of one member, which inherits those of every global header before it.
_MAX_PADDING_BYTES = 1 << 20
_CHUNK_BYTES = 1 << 16


class BadTar(Exception):
    """The archive is damaged, too large, or unsafe to unpack."""


# What reading an archive, or writing its files, can raise.
FAULTS = (BadTar, tarfile.TarError, OSError, ValueError, EOFError, OverflowError, zlib.error)


class _Metered(gzip.GzipFile):
    """Refuses to read more than `header_bytes_left`, unless that is None."""

    header_bytes_left: int | None = _MAX_HEADER_BYTES

    def read(self, size: int | None = -1) -> bytes:
        if self.header_bytes_left is not None:
            if size is None or not 0 <= size <= self.header_bytes_left:
                raise BadTar(f"a file's header is over {_MAX_HEADER_BYTES >> 10} KiB")
            self.header_bytes_left -= size
        return super().read(size)


def members(data: bytes, max_bytes: int) -> Iterator[tuple[tarfile.TarInfo, IO[bytes] | None]]:
    """Yield each file with its content, and each folder and symbolic link with None.

    A content can be read only until the next member is asked for. No name leads out of the folder.
    """
    with (
        _Metered(fileobj=io.BytesIO(data)) as stream,
        tarfile.open(fileobj=stream, mode="r:") as archive,
    ):
        remembered: list[Any] = vars(archive)["members"]
        for count, member in enumerate(iter(archive.next, None), 1):
            if count > MOST_MEMBERS:
                raise BadTar(f"it has over {MOST_MEMBERS:,} files")
            if member.offset_data + member.size > max_bytes:
                raise BadTar(f"unpacked, it is over the limit of {max_bytes >> 20:,} MiB")
            _check(member)
            stream.header_bytes_left = None
            yield member, archive.extractfile(member) if member.isfile() else None
            stream.header_bytes_left = _MAX_HEADER_BYTES
            remembered.clear()
        # tarfile takes a damaged header for the end. Reading on also checks gzip's checksum.
        stream.header_bytes_left = None
        if any(stream.read(_MAX_PADDING_BYTES)) or stream.read(1):
            raise BadTar("a header is damaged, or more data follows the last file")


def _check(member: tarfile.TarInfo) -> None:
    if member.name.startswith("/") or ".." in member.name.split("/"):
        raise BadTar(f"{member.name} lies outside its folder")
    if member.size < 0 or len(member.pax_headers) > _MOST_ATTRIBUTES:
        raise BadTar(f"the header of {member.name} is damaged")
    if member.issparse() or not (member.isfile() or member.isdir() or member.issym()):
        raise BadTar(f"{member.name} is no plain file, folder or symbolic link")


def write(content: IO[bytes], path: Path) -> None:
    """Write a member's content. The caller must have made no link on the way to `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        shutil.copyfileobj(content, file, _CHUNK_BYTES)
