"""What commands print: data goes to stdout, and everything else to stderr."""

import os
import shlex
import shutil
import sys
from typing import Any

from benchfleet.orchestrator.model.wording import counted, printable_lines
from benchfleet.orchestrator.reports.table import Table, write
from benchfleet.orchestrator.services import Lab

DB_WAS_GIVEN = "BENCHFLEET_DB_WAS_GIVEN"  # Set once a --db has moved into the environment.


def show(table: Table[Any], style: str, if_empty: str = "") -> None:
    write(table, style, sys.stdout)
    if if_empty and not table.rows:
        say(if_empty)


def say(text: str) -> None:
    sys.stdout.flush()
    print(printable_lines(text), file=sys.stderr, flush=True)


def mention_alerts(lab: Lab) -> None:
    if waiting := lab.alerts.find("open"):
        say(f"{counted(len(waiting), 'open alert')} (see: benchfleet alerts)")


def mention_if_new(lab: Lab) -> None:
    if lab.url and lab.maintenance.is_new():
        say(f"There was no database at {lab.maintenance.open()}, so this one is new and empty.")


def command_line(lab: Lab, arguments: str) -> str:
    """Return a command for the user to type, spelt so that it works where they are."""
    program = "benchfleet" if shutil.which("benchfleet") else os.path.relpath(sys.argv[0])
    shown = shlex.quote(lab.url) if lab.url and lab.url.startswith("sqlite") else "URL"
    given = lab.url or DB_WAS_GIVEN in os.environ
    return f"{program} {arguments} --db {shown}" if given else f"{program} {arguments}"
