"""What commands print: data goes to stdout, and everything else to stderr."""

import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO, cast

from benchfleet.agent.errors import BadInput, BenchfleetError
from benchfleet.orchestrator.model.wording import counted, printable_lines
from benchfleet.orchestrator.reports.table import Table, write
from benchfleet.orchestrator.services import Lab

DB_WAS_GIVEN = "BENCHFLEET_DB_WAS_GIVEN"  # Set once a --db has moved into the environment.


def show(table: Table[Any], style: str, if_empty: str = "") -> None:
    write(table, style, sys.stdout)
    if if_empty and not table.rows:
        say(if_empty)


def writable(**named: Path | None) -> dict[str, Path]:
    """Return the files that were named, and refuse before any work one that has no folder."""
    files = {kind: path for kind, path in named.items() if path}
    if missing := [path for path in files.values() if not path.absolute().parent.is_dir()]:
        raise BadInput(f"cannot write {missing[0]}: there is no such folder")
    return files


@contextmanager
def opened(path: Path, mode: str = "w") -> Iterator[TextIO]:
    try:
        with path.open(mode, encoding="utf-8") as file:
            yield cast(TextIO, file)
    except OSError as error:
        raise BenchfleetError(f"cannot write {path}: {error.strerror}") from None


def say(text: str) -> None:
    sys.stdout.flush()
    print(printable_lines(text), file=sys.stderr, flush=True)


def mention_alerts(lab: Lab) -> None:
    if waiting := lab.alerts.count_open():
        say(f"{counted(waiting, 'open alert')} (see: benchfleet alerts)")


def mention_if_new(lab: Lab) -> None:
    if lab.url and lab.maintenance.is_new():
        say(f"There was no database at {lab.maintenance.open()}, so this one is new and empty.")


def command_line(lab: Lab, arguments: str) -> str:
    """Return a command for the user to type, spelt so that it works where they are."""
    program = "benchfleet" if shutil.which("benchfleet") else os.path.relpath(sys.argv[0])
    shown = shlex.quote(lab.url) if lab.url and lab.url.startswith("sqlite") else "URL"
    given = lab.url or DB_WAS_GIVEN in os.environ
    return f"{program} {arguments} --db {shown}" if given else f"{program} {arguments}"
