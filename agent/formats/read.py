"""Reads any result file, whichever its format."""

import gzip
import hashlib
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats import (
    action_custom,
    asv,
    bencher,
    benchmark_action,
    catch2,
    checkasm,
    console,
    criterion,
    csv_rows,
    documents,
    go_events,
    google_benchmark,
    hyperfine,
    jmh,
    llama_bench,
    others,
    own,
    pyperf,
    pytest_benchmark,
    table,
)
from benchfleet.agent.formats.entry import Entry, Remark, Remarks
from benchfleet.agent.formats.faults import explained
from benchfleet.agent.formats.records import Record, accounted
from benchfleet.agent.formats.spelling import Spelling
from benchfleet.agent.formats.text import decoded, lines_of

MAX_BYTES = 256 << 20

# Each has recognises(document), and read(document, spelling), which gives records.
# The first that fits is taken.
_JSON_FORMATS: tuple[Any, ...] = (
    checkasm,
    pyperf,
    bencher,
    google_benchmark,
    pytest_benchmark,
    hyperfine,
    benchmark_action,
    action_custom,
    jmh,
    llama_bench,
)
_OPENING = 4096  # Characters, by which a file's format is told.
_KNOWN = (
    "JSON of Google Benchmark, pytest-benchmark, hyperfine, JMH, pyperf, Bencher, llama-bench, "
    "checkasm, github-action-benchmark or benchfleet; the folders of asv and criterion; the text "
    "of go test and cargo bench; Catch2's XML; JMH's CSV; or CSV with the columns case, value "
    "and unit"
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
    beside = asv.files_beside(path) if machines else criterion.files_beside(path)
    return [*_files_in(path), *filter(Path.is_file, beside)]


def entries(path: Path, spelling: Spelling, remark: Remarks = lambda _: None) -> Iterator[Entry]:
    """Yield a file's results, and remark on all that is left out. Use it within `explained`."""
    found, first_remark = False, list[Remark]()

    def note(new: Remark) -> None:
        first_remark[:] = first_remark or [new]
        remark(new)

    try:
        for entry in accounted(_records(path, spelling, note), note):
            found = True
            yield entry
    except (BadInput, ValueError):
        if found or not others.name_of(path):
            raise
    if found:
        return
    if name := others.name_of(path):
        raise BadInput(f"benchfleet does not read {name}")
    cause = f": {first_remark[0].text}" if first_remark else f". benchfleet reads {_KNOWN}"
    raise BadInput(f"it holds no results{cause}")


def _records(path: Path, spelling: Spelling, remark: Remarks) -> Iterator[Record]:
    if path.is_dir():
        machines = asv.machine_folders(path)
        yield from asv.read_folders(path) if machines else criterion.read_folder(path)
    elif path.suffix.lower() == ".gz":
        if (text := decoded(_unzipped(path))).lstrip()[:1] not in ("{", "["):
            raise BadInput("only JSON is read compressed: unpack it")
        yield from _from_json(text, path, spelling)
    else:
        yield from _from_text(path, spelling, remark)


def _from_text(path: Path, spelling: Spelling, remark: Remarks) -> Iterator[Record]:
    opening = _opening(path)
    packed = "".join(opening.split())
    if packed.startswith(benchmark_action.PREFIX):
        yield from _from_json(benchmark_action.json_in(decoded(path.read_bytes())), path, spelling)
    elif packed.startswith(("{", "[{", "[]")) and not go_events.EVENT.match(packed):
        yield from _from_json(decoded(path.read_bytes()), path, spelling)
    elif catch2.recognises(opening):
        records, rest = catch2.read(decoded(path.read_bytes()))
        yield from _with_console(records, rest.splitlines(keepends=True))
    elif header := csv_rows.find_header(path, table.REQUIRED, jmh.COLUMNS):
        rows = (
            jmh.read_csv(path, header, spelling)
            if header.required == jmh.COLUMNS
            else table.read(path, header, spelling, remark)
        )
        yield from _with_console(rows, islice(lines_of(path), header.line - 1))
    else:
        yield from console.read(lines_of(path))


def _with_console(records: Iterable[Record], around: Iterable[str]) -> Iterator[Record]:
    """Yield the records of a table or a document, and those in the text around it."""
    yield from records
    yield from console.read(around, beside_results=True)


def _opening(path: Path) -> str:
    opening = ""
    for line in lines_of(path):
        if len(opening := opening + (line[:_OPENING] if line.strip() else "")) >= _OPENING:
            break
    return opening


def _from_json(text: str, path: Path, spelling: Spelling) -> Iterator[Record]:
    parser = documents.Parser()
    parsed = list(parser.documents(text))
    del text
    if not any(map(_has_reader, parsed)) and _has_reader(parsed):
        parsed = [parsed]  # JSON Lines has a list's items without its brackets.
    for number, document in enumerate(parsed, 1):
        if asv.recognises(document):
            yield from asv.read([path])
        elif reader := _reader_of(document):
            yield from reader.read(document, spelling)
        elif own.recognises(document):
            yield from map(Record.of, own.read(document, spelling))
        elif len(parsed) > 1 or parser.rest:
            yield Record(f"JSON document {number}", why_not="its format is not known")
    for key in parser.overwritten:
        yield Record(f'the first "{key[:100]}"', why_not="the same object has that key again")
    if parser.rest:
        yield from console.read(parser.rest.splitlines(True), any(map(_has_reader, parsed)))


def _reader_of(document: Any) -> Any:
    return next((reader for reader in _JSON_FORMATS if reader.recognises(document)), None)


def _has_reader(document: Any) -> bool:
    return bool(asv.recognises(document) or _reader_of(document))


def _unzipped(path: Path) -> bytes:
    with gzip.open(path) as file:
        if len(content := file.read(MAX_BYTES + 1)) > MAX_BYTES:
            raise BadInput(f"unpacked, it is over the limit of {MAX_BYTES >> 20} MiB: split it")
    return content
