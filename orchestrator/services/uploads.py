"""The user's side of an import: what only their machine knows, and the files themselves."""

import gzip
import io
import os
import tarfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats import read
from benchfleet.agent.formats.entry import KnownCpu
from benchfleet.agent.formats.faults import explained
from benchfleet.agent.machine.probe import host_name
from benchfleet.agent.measure.kernel_runner import describe, without_worker_facts
from benchfleet.agent.node import NodeSettings
from benchfleet.orchestrator.model.options import ImportOptions, ImportOrigin
from benchfleet.orchestrator.model.results import Imported
from benchfleet.orchestrator.services import Service
from benchfleet.orchestrator.services.sources.placing import Clone

MAX_BYTES, _MAX_UNPACKED_BYTES, _MOST_FILES = read.MAX_BYTES, 4 << 30, 200_000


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


def _pack(path: Path) -> tuple[bytes, Upload]:
    """Pack all that reading a path looks at, with the files' times and their folders' names."""
    read.digest(path)  # It refuses what is too large, or no regular file.
    whole, packed = Path(os.path.abspath(path)), io.BytesIO()  # noqa: PTH100
    top = whole.parent.parent
    with (
        explained(path),
        tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1, dereference=True) as archive,
    ):
        for file in dict.fromkeys([whole, *read.all_that_is_read(whole)]):
            archive.add(file, str(file.relative_to(top)), recursive=False)
            if packed.tell() > MAX_BYTES:
                raise BadInput(f"packed, it is over the limit of {MAX_BYTES >> 20} MiB: split it")
    return packed.getvalue(), Upload(str(path), str(whole.relative_to(top)))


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
            return folder / member
        with tarfile.open(fileobj=io.BytesIO(content), mode="r|gz") as archive:
            for count, entry in enumerate(archive):
                if entry.offset_data + entry.size > _MAX_UNPACKED_BYTES or count > _MOST_FILES:
                    raise ValueError(f"it is over 4 GiB, or has over {_MOST_FILES:,} files")
                if not (entry.isfile() or entry.isdir()) or entry.issparse():
                    raise ValueError(f"{entry.name} is no plain file")
                archive.extract(entry, folder, filter="data")
    except (tarfile.TarError, gzip.BadGzipFile, ValueError, EOFError, zlib.error) as error:
        raise BadInput(f"{upload.path}: cannot unpack it: {error}") from None
    return folder / member
