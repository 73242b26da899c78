"""Reads any result file, whichever its format."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats import (
    criterion,
    google_benchmark,
    hyperfine,
    own,
    pytest_benchmark,
    table,
)
from benchfleet.agent.formats.entry import Entry

MAX_BYTES = 256 << 20
MAX_NAME = 500  # Characters; PostgreSQL cannot index much more.

# Each has recognises(document) and read(document).
_JSON_FORMATS: tuple[Any, ...] = (google_benchmark, pytest_benchmark, hyperfine, own)
_KNOWN = (
    "JSON of Google Benchmark, pytest-benchmark, hyperfine or benchfleet; criterion's folder or "
    "text; or CSV with the columns case, value and unit"
)


def digest(path: Path) -> str:
    """A hash of what would be read. It refuses what is too large before reading any."""
    total = hashlib.sha256()
    with explained(path):
        folders = criterion.benchmark_folders(path) if path.is_dir() else []
        files = [it / name for it in folders for name in ("benchmark.json", "sample.json")]
        for file in files if path.is_dir() else [path]:
            if file.stat().st_size > MAX_BYTES:
                raise BadInput(f"it is over the limit of {MAX_BYTES >> 20} MiB: split it")
            if not file.is_file():
                raise BadInput("it is not a regular file: save it to one first")
            with file.open("rb") as stream:
                total.update(hashlib.file_digest(stream, "sha256").digest())
    return total.hexdigest()


def entries(path: Path, spelling: table.Spelling) -> Iterator[Entry]:
    """Use it within `explained`."""
    count = 0
    for entry in _entries(path, spelling):
        count += 1
        if not entry.case.strip():
            raise BadInput(f"result {count} has no name")
        origin = entry.origin
        for name in (entry.case, origin.node, origin.revision, origin.project, origin.branch):
            if name and (len(name) > MAX_NAME or "\0" in name):
                raise BadInput(
                    f"result {count}: a name has a NUL, or over {MAX_NAME} characters: "
                    f"{name[:60]!r}"
                )
        yield entry
    if not count:
        raise BadInput(f"it holds no results. benchfleet reads {_KNOWN}")


def _entries(path: Path, spelling: table.Spelling) -> Iterator[Entry]:
    if path.is_dir():
        for folder in criterion.benchmark_folders(path):
            with explained(folder.relative_to(path)):
                benchmark = criterion.Benchmark.model_validate(_json(folder / "benchmark.json"))
                sample = criterion.Sample.model_validate(_json(folder / "sample.json"))
                # The folder keeps benchmarks that the last run left out; their time shows it.
                written = datetime.fromtimestamp((folder / "sample.json").stat().st_mtime, UTC)
                yield criterion.read_benchmark(benchmark, sample, written)
        return
    with table.open_text(path) as file:
        opening = "".join(file.read(4096).split())[:2]
    if opening.startswith("{") or opening in ("[{", "[]"):
        document = _json(path)
        yield from next((it.read(document) for it in _JSON_FORMATS if it.recognises(document)), ())
    elif header := table.find_header(path):
        yield from table.read(path, header, spelling)
    else:
        with table.open_text(path) as file:
            yield from criterion.read_text(file)


def _json(path: Path) -> Any:
    return json.loads(path.read_bytes())


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turns whatever is wrong with a file into its name, the place and the cause."""
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"[{it}]" if isinstance(it, int) else f".{it}" for it in first["loc"])
        raise BadInput(
            f"{path}: at {place.lstrip('.') or 'the top'}: {first['msg'].lower()}"
        ) from None
    except json.JSONDecodeError as error:
        raise BadInput(f"{path}: line {error.lineno}, column {error.colno}: {error.msg}") from None
    except UnicodeError:
        raise BadInput(
            f'{path}: it is not UTF-8 text: save it as that (in Excel, "CSV UTF-8")'
        ) from None
    except RecursionError:
        raise BadInput(f"{path}: it is nested too deeply") from None
    except OSError as error:
        raise BadInput(f"{error.filename or path}: {error.strerror}") from None
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None
