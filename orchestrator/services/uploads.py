"""The user's side of an import: what only their machine knows, and the files themselves."""

import gzip
import io
import os
import tarfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchfleet.agent import tars
from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats import read
from benchfleet.agent.formats.entry import KnownCpu
from benchfleet.agent.formats.faults import explained
from benchfleet.agent.machine.probe import host_name
from benchfleet.agent.measure.describe import describe, without_worker_facts
from benchfleet.agent.node import NodeSettings
from benchfleet.orchestrator.model.options import ImportOptions, ImportOrigin
from benchfleet.orchestrator.model.results import Imported
from benchfleet.orchestrator.services import Service
from benchfleet.orchestrator.services.sources.placing import Clone

MAX_BYTES, _MAX_UNPACKED_BYTES = read.MAX_BYTES, 4 << 30
# Reading a result file takes many times its size in memory, so a small upload must stay small.
_ALWAYS_ALLOWED_BYTES, _MOST_EXPANSION = 4 << 20, 40


@dataclass(frozen=True)
class Importer:
    """The machine on which `import` was typed."""

    host: str | None = None  # The node of results that name none.
    clone: Clone | None = None
    cpu: KnownCpu | None = None  # These two are for --here.
    environment: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Upload:
    path: str  # As the user gave it.
    member: str | None  # Its place in a gzipped tar. None if the content is the file itself.


class Uploads(Service):
    def add(
        self,
        files: Sequence[Path],
        origin: ImportOrigin,
        options: ImportOptions,
        repository: Path | None = None,
    ) -> tuple[list[Imported], list[str]]:
        """Store each file whole or not at all, and return what went in and what was refused."""
        clone = Clone.read(repository, options.main_branch) if repository else None
        importer = with_this_machine(clone) if options.here else Importer(host_name(), clone)
        if not self._lab.is_remote:
            return self._lab.imports.add(files, origin, options, importer)
        self._lab.runs.on_fleet()  # So that a wrong token is not reported as a fault of each file.
        done, refusals = [], []
        for path in files:
            try:
                done.append(self._lab.imports.add_upload(*_pack(path), origin, options, importer))
            except BadInput as error:
                refusals.append(str(error))
        return done, list(dict.fromkeys(refusals))


def with_this_machine(clone: Clone | None) -> Importer:
    machine = describe(NodeSettings())
    cpu = KnownCpu(machine.cpu.key, machine.cpu.arch, machine.cpu.name, machine.cpu.features)
    return Importer(host_name(), clone, cpu, without_worker_facts(machine.environment))


def _room_for(content: bytes) -> int:
    """Return the most bytes to which an upload may unpack."""
    return min(_ALWAYS_ALLOWED_BYTES + _MOST_EXPANSION * len(content), _MAX_UNPACKED_BYTES)


def _pack(path: Path) -> tuple[bytes, Upload]:
    """Pack all that reading a path looks at, with the files' times and their folders' names."""
    read.digest(path)  # It refuses what is too large, or no regular file.
    whole = Path(os.path.abspath(path))  # noqa: PTH100
    top = whole.parent.parent
    with explained(path):
        files = list(dict.fromkeys([whole, *read.all_that_is_read(whole)]))
        content, unpacked_bytes = _tar_of(files, top, compresslevel=1)
        if unpacked_bytes > _room_for(content):  # It is so repetitive that it would be refused.
            content, _ = _tar_of(files, top, compresslevel=0)
    return content, Upload(str(path), str(whole.relative_to(top)))


def _tar_of(files: Sequence[Path], top: Path, compresslevel: int) -> tuple[bytes, int]:
    """Return a gzipped tar, and its size before it was compressed."""
    packed = io.BytesIO()
    with tarfile.open(
        fileobj=packed, mode="w:gz", compresslevel=compresslevel, dereference=True
    ) as archive:
        for file in files:
            archive.add(file, str(file.relative_to(top)), recursive=False)
            if packed.tell() > MAX_BYTES:
                raise BadInput(f"packed, it is over the limit of {MAX_BYTES >> 20} MiB: split it")
    return packed.getvalue(), archive.offset


def unpack(content: bytes, upload: Upload, folder: Path) -> Path:
    """Write an upload into an empty folder, and return the path to import."""
    member = Path(upload.member or Path(upload.path).name)
    if member.is_absolute() or ".." in member.parts or not member.name:
        raise BadInput(f'"{upload.path}" cannot name a file')
    # Readers look two folders up, which must not leave the one that was given.
    (folder := folder / "upload" / "top").mkdir(parents=True)
    try:
        if not upload.member:
            (folder / member).write_bytes(content)
        else:
            _untar(content, folder)
        for file in filter(Path.is_file, folder.rglob("*.[gG][zZ]")):  # Its reader will unpack it.
            with gzip.open(file) as unzipped:
                if unzipped.seek(_room_for(content) + 1) > _room_for(content):
                    raise ValueError(f"it grows over {_MOST_EXPANSION} times: send it unpacked")
    except tars.FAULTS as error:
        cause = getattr(error, "strerror", None) or error
        raise BadInput(f"{upload.path}: cannot unpack it: {cause}") from None
    return folder / member


def _untar(content: bytes, folder: Path) -> None:
    for entry, entry_content in tars.members(content, _room_for(content)):
        if entry_content:
            tars.write(entry_content, folder / entry.name)
            os.utime(folder / entry.name, (entry.mtime, entry.mtime))
        elif entry.isdir():
            (folder / entry.name).mkdir(parents=True, exist_ok=True)
        else:
            raise tars.BadTar(f"{entry.name} is no plain file")
