"""Snapshots: a revision's files as an archive whose bytes depend on their content alone."""

import gzip
import hashlib
import io
import os
import tarfile
import zlib
from collections.abc import Mapping
from pathlib import Path

from benchfleet.agent.errors import BadInput, BenchfleetError

MAX_BYTES, MAX_UNPACKED_BYTES = 256 << 20, 4 << 30  # A snapshot is stored in the database.


def pack(files: Mapping[str, Path]) -> bytes:
    """Return an archive of `files`, which maps each name in it to the path of its content."""
    sizes = {name: path.lstat().st_size for name, path in files.items()}

    def too_large(limit: str) -> BadInput:
        largest = max(sizes, key=sizes.__getitem__)
        return BadInput(
            f"the sources are over the limit of {limit}. The largest file is {largest} "
            f"({sizes[largest] >> 20} MiB): if it is not a source, list it in .gitignore"
        )

    if sum(sizes.values()) > MAX_UNPACKED_BYTES:
        raise too_large(f"{MAX_UNPACKED_BYTES >> 30} GiB")
    packed = io.BytesIO()
    with (
        gzip.GzipFile(fileobj=packed, mode="wb", compresslevel=1, mtime=0) as stream,
        tarfile.open(fileobj=stream, mode="w|") as archive,
    ):
        for name, path in sorted(files.items()):
            member = tarfile.TarInfo(name)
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
        with tarfile.open(fileobj=io.BytesIO(data), mode="r|gz") as archive:
            for member in archive:
                if member.offset_data + member.size > 2 * MAX_UNPACKED_BYTES:
                    raise BadInput(f"the snapshot is over {MAX_UNPACKED_BYTES >> 30} GiB unpacked")
                is_it = member.name.removeprefix("./") == name and member.isfile()
                if is_it and (file := archive.extractfile(member)):
                    return file.read(most)
    except (tarfile.TarError, OSError, EOFError, zlib.error) as error:
        raise BadInput(f"the snapshot is no gzipped tar: {error}") from None
    raise BadInput(f"the snapshot has no {name} at its top")


def unpack(data: bytes, folder: Path) -> None:
    """Unpack into an empty folder, and nowhere else. Links come last, so none is followed."""
    try:
        links, total = [], 0
        with tarfile.open(fileobj=io.BytesIO(data), mode="r|gz") as archive:
            for member in archive:
                total += member.size
                if member.name.startswith("/") or ".." in member.name.split("/"):
                    raise ValueError(f"{member.name} lies outside its folder")
                if member.isdir():  # `git archive` lists them.
                    continue
                if total > MAX_UNPACKED_BYTES or not (member.isfile() or member.issym()):
                    raise ValueError(f"{member.name} is too large, or no file or link")
                if member.issym():
                    links.append(member)
                else:  # With today's time: a build tool may take 1970 for missing.
                    archive.extract(member, folder, set_attrs=False, filter="data")
                    (folder / member.name).chmod(member.mode & 0o755 | 0o600)
        for member in links:
            path = folder / member.name
            if Path(os.path.realpath(path.parent)) != folder.resolve() / Path(member.name).parent:
                raise ValueError(f"{member.name} lies behind a link")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(member.linkname)
    except (tarfile.TarError, ValueError, OSError, EOFError, zlib.error) as error:
        raise BenchfleetError(f"cannot unpack the sources: {error}") from None
