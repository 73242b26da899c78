"""Reads any result file, whichever its format."""

import gzip
import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats import (
    asv,
    bencher,
    benchmark_action,
    catch2,
    criterion,
    csv_rows,
    go,
    google_benchmark,
    hyperfine,
    jmh,
    others,
    own,
    pyperf,
    pytest_benchmark,
    table,
)
from benchfleet.agent.formats.entry import LARGEST, Entry, Remark, Remarks
from benchfleet.agent.formats.faults import explained
from benchfleet.agent.formats.spelling import Spelling
from benchfleet.agent.names import check_name, storable, told_apart

MAX_BYTES = 256 << 20

# Each has recognises(document) and read(document, spelling). The first that fits is taken.
_JSON_FORMATS: tuple[Any, ...] = (
    pyperf,
    bencher,
    google_benchmark,
    pytest_benchmark,
    hyperfine,
    benchmark_action,
    jmh,
    own,
)
_XML = re.compile(r"(^|[\r\n])\s*<(\?xml |Catch|testsuite)")
_GO_EVENT = re.compile(r'\{("Time":"[^"]*",)?"(Action|ImportPath)":')
_KNOWN = (
    "JSON of Google Benchmark, pytest-benchmark, hyperfine, JMH, pyperf, Bencher or benchfleet; "
    "asv's results folder; criterion's folder or text; Go's text; Catch2's XML; "
    "github-action-benchmark's data.js; or CSV with the columns case, value and unit"
)


def digest(path: Path) -> str:
    """Return a hash of what would be read. It refuses what is too large before reading any."""
    total = hashlib.sha256()
    with explained(path):
        for file in _files_in(path) if path.is_dir() else [path]:
            if file.stat().st_size > MAX_BYTES:
                raise BadInput(f"it is over the limit of {MAX_BYTES >> 20} MiB: split it")
            if not file.is_file():
                raise BadInput("it is not a regular file: save it to one first")
            with file.open("rb") as stream:
                total.update(hashlib.file_digest(stream, "sha256").digest())
    return total.hexdigest()


def _files_in(folder: Path) -> list[Path]:
    if machines := asv.machine_folders(folder):
        return asv.result_files(machines)
    folders = criterion.benchmark_folders(folder)
    return [folder / name for folder in folders for name in ("benchmark.json", "sample.json")]


def all_that_is_read(path: Path) -> list[Path]:
    """Return the files that reading an absolute path may open."""
    if not path.is_dir():
        content = _unzipped(path) if path.suffix.lower() == ".gz" else path.read_bytes()
        beside = [path.parent.parent / "benchmarks.json"] if b'"commit_hash"' in content else []
        return [path, *filter(Path.is_file, beside)]
    machines = asv.machine_folders(path)
    beside = [folder / "machine.json" for folder in machines]
    beside += [folder.parent / "benchmarks.json" for folder in machines]
    return [*_files_in(path), *filter(Path.is_file, beside)]


def entries(path: Path, spelling: Spelling, remark: Remarks = lambda _: None) -> Iterator[Entry]:
    """Yield a file's results. Use it within `explained`."""
    count, first_remark = 0, list[Remark]()

    def note(new: Remark) -> None:
        first_remark[:] = first_remark or [new]
        remark(new)

    for count, entry in enumerate(_entries(path, spelling, note), 1):
        try:
            yield _checked(entry)
        except BadInput as error:
            raise BadInput(f"result {count}: {error}") from None
    if not count:
        cause = f": {first_remark[0].text}" if first_remark else f". benchfleet reads {_KNOWN}"
        raise BadInput(f"it holds no results{cause}")


def _checked(entry: Entry) -> Entry:
    """Refuse a result that could not be stored, or that would break what reads it later."""
    origin, cpu, device = entry.origin, entry.origin.cpu, entry.origin.device
    _check_names("the case's name", entry.case)
    _check_names("the unit", entry.metric.unit, entry.metric.name)
    where = (origin.node, origin.revision, origin.project, origin.branch, entry.suite)
    _check_names("a name", *(name or None for name in where))
    if cpu:
        _check_names("a name of the cpu", cpu.key, cpu.arch, cpu.name, *cpu.features)
    if device:
        _check_names("a name of the device", device.name, device.key)
    if entry.params:
        _check_names("a parameter", *(str(value) or None for value in entry.params.values()))
    for number in (entry.value, *entry.rates.values()):
        if number and not 1 / LARGEST < abs(number) < LARGEST:
            raise BadInput(f'{number:g} is out of range, in case "{entry.case}"')
    if entry.value and entry.value < 0 and entry.metric.unit == "s":
        raise BadInput(f'the time of case "{entry.case}" is negative')
    entry.reason = entry.reason and storable(entry.reason)
    entry.warning = entry.warning and storable(entry.warning)
    return entry


@lru_cache(maxsize=4096)  # Most rows repeat the names of earlier ones.
def _check_names(what: str, *names: str | None) -> None:
    for name in names:
        if name is not None:
            check_name(name, what)


def _entries(path: Path, spelling: Spelling, remark: Remarks) -> Iterator[Entry]:
    """Yield what the fitting reader finds. If that is nothing or a fault, name a foreign format."""
    found = False
    try:
        for entry in _by_format(path, spelling, remark):
            found = True
            yield entry
    except (BadInput, ValueError):
        if found or not others.name_of(path):
            raise
    if not found and (name := others.name_of(path)):
        raise BadInput(f"benchfleet does not read {name}")


def _by_format(path: Path, spelling: Spelling, remark: Remarks) -> Iterable[Entry]:
    if path.is_dir():
        machines = asv.machine_folders(path)
        return asv.read(asv.result_files(machines)) if machines else _criterion_folder(path)
    if path.suffix.lower() == ".gz":
        return _from_json(json.loads(_unzipped(path)), path, spelling)
    with csv_rows.open_text(path) as file:
        opening = "".join((text := file.read(4096)).split())
        if opening.startswith(benchmark_action.PREFIX):
            document = json.loads((text + file.read()).partition("=")[2].strip().rstrip(";"))
            return _from_json(document, path, spelling)
        if _XML.search(text):
            return catch2.read(text + file.read())
        if _GO_EVENT.match(opening):
            return go.read(go.printed_in_json((text + file.read()).splitlines()))
    if opening.startswith(("{", "[{", "[]")):
        return _from_json(_json(path), path, spelling)
    if header := csv_rows.find_header(path):
        return table.read(path, header, spelling, remark)
    with csv_rows.open_text(path) as file:
        found = criterion.read_text(file)
        file.seek(0)
        return found or go.read(file)


def _from_json(document: Any, path: Path, spelling: Spelling) -> Iterable[Entry]:
    if asv.recognises(document):
        return asv.read([path])
    readers = (reader for reader in _JSON_FORMATS if reader.recognises(document))
    return next((reader.read(document, spelling) for reader in readers), ())


def _criterion_folder(root: Path) -> list[Entry]:
    found = []
    for folder in criterion.benchmark_folders(root):
        with explained(folder.relative_to(root)):
            benchmark = criterion.Benchmark.model_validate(_json(folder / "benchmark.json"))
            sample = criterion.Sample.model_validate(_json(folder / "sample.json"))
            # The folder keeps benchmarks that the last run left out; their time shows it.
            written = datetime.fromtimestamp((folder / "sample.json").stat().st_mtime, UTC)
            found.append(criterion.read_benchmark(benchmark, sample, written))
    for entry, name in zip(found, told_apart([entry.case for entry in found]), strict=True):
        entry.case = name
    return found


def _json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _unzipped(path: Path) -> bytes:
    with gzip.open(path) as file:
        if len(content := file.read(MAX_BYTES + 1)) > MAX_BYTES:
            raise BadInput(f"unpacked, it is over the limit of {MAX_BYTES >> 20} MiB: split it")
    return content
