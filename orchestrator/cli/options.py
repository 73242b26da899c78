"""Options that several commands share, and their output."""

import re
import sys
from typing import Annotated

import typer

from benchfleet.agent.errors import BadInput
from benchfleet.kernels.case import BadCase, Threads, parse_threads
from benchfleet.orchestrator.reports import sheet
from benchfleet.orchestrator.reports.sheet import Format, Sheet

Db = Annotated[
    str | None,
    typer.Option(
        "--db",
        metavar="URL",
        help="sqlite:///FILE or postgresql://USER@HOST/NAME. "
        "Default: $BENCHFLEET_DB, else SQLite in your data folder.",
    ),
]
Style = Annotated[Format, typer.Option("--format", help="How to print the data.")]
Patterns = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[PATTERN]...", help="Case names, prefixes of whole segments, or globs."
    ),
]
Selector = Annotated[
    str, typer.Option("--on", metavar="SELECTOR", help="Which nodes: arch=aarch64,dotprod,rack=a")
]

_SECONDS_IN = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def show(data: Sheet, style: Format) -> None:
    sheet.write(data, style, sys.stdout)


def say(text: str) -> None:
    """Everything but data goes to stderr."""
    sys.stdout.flush()
    print(text, file=sys.stderr, flush=True)


def thread_counts(text: str) -> tuple[Threads, ...]:
    try:
        return tuple(parse_threads(part.strip()) for part in text.split(",")) if text else ()
    except BadCase as error:
        raise BadInput(f"--threads: {error}") from None


def seconds(text: str) -> float:
    if not (match := re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]+)?) ?([smhd]?)", text.strip().lower())):
        raise BadInput(f'"{text}" is not a length of time: use one like 90s, 10m or 2h')
    return float(match[1]) * _SECONDS_IN[match[2]]
