"""The `benchfleet` command."""

import atexit
import errno
import gc
import io
import logging
import os
import re
import signal
import sys
import traceback
from itertools import chain, pairwise
from typing import Annotated, NoReturn

import typer

from benchfleet.agent import VERSION
from benchfleet.agent.errors import BadInput, BenchfleetError
from benchfleet.orchestrator.cli import (
    alerts,
    check,
    commands,
    db,
    explain,
    gate,
    imports,
    nodes,
    publish,
    rank,
    report,
    run,
    runs,
    schedule,
    tokens,
)
from benchfleet.orchestrator.cli.dashboard import dashboard
from benchfleet.orchestrator.cli.output import DB_WAS_GIVEN
from benchfleet.orchestrator.cli.serving import agent, serve
from benchfleet.orchestrator.model.access import URL_VARIABLE
from benchfleet.orchestrator.model.logs import log_to_stderr
from benchfleet.orchestrator.model.wording import printable_lines

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

app = typer.Typer(
    help="Measure every machine in a lab, keep the results, and see what got slower.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
commands.add(app, run.run, run.results, run.cases, nodes.probe, dashboard, imports.import_)
commands.add(app, rank.rank, check.check, report.report, publish.publish)
commands.add(app, gate.compare, alerts.detect, run.init, gate.gate, gate.bisect, imports.rename)
commands.add(app, explain.explain, explain.profile, serve, agent, nodes.doctor, tokens.audit)
app.add_typer(db.app, name="db")
app.add_typer(alerts.app, name="alerts")
app.add_typer(nodes.app, name="nodes")
app.add_typer(runs.app, name="runs")
app.add_typer(schedule.app, name="schedule")
app.add_typer(tokens.app, name="token")


def _print_version(asked: bool) -> None:
    if asked:
        print("benchfleet", VERSION)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def _hide_password() -> None:
    """Move a `--db` with a password out of the arguments, which any user can read."""
    split = (word.split("=", 1) if word.startswith("--db=") else [word] for word in sys.orig_argv)
    words = list(chain.from_iterable(split))
    for index, (option, url) in enumerate(pairwise(words)):
        if option == "--db" and re.search(r"://[^/:]*:.*@|password=", url):
            moved = {"BENCHFLEET_DB": url, DB_WAS_GIVEN: "1", URL_VARIABLE: ""}
            os.execve(sys.executable, [*words[:index], *words[index + 2 :]], os.environ | moved)


def main() -> None:
    _hide_password()
    # Garbage collections, during imports and at exit, would take a third of a short command.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Clean up as after Ctrl-C.
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As it is under nohup.
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    log_to_stderr()
    logging.getLogger("benchfleet.orchestrator.services.following").setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # As for stderr.
    try:
        _run_command()
    except BenchfleetError as error:
        _fail(str(error), error.exit_status)
    except UnicodeEncodeError as error:  # From a variable or a path, which no option has checked.
        # The text is not shown whole, since it may be a URL with a password.
        character = ascii(error.object[error.start])
        _fail(
            f"a path or an environment variable has the character {character}, which is not valid "
            f"{error.encoding.upper()}: rename it, or set it anew in a UTF-8 terminal",
            BadInput.exit_status,
        )
    except Exception as error:
        if isinstance(error, OSError) and (error.filename or error.errno in _NO_ROOM):
            _fail(str(error), BenchfleetError.exit_status)
        traceback.print_exc()
        sys.exit(BenchfleetError.exit_status)


def _run_command() -> None:
    try:
        app()
    finally:
        _flush_output()


def _flush_output() -> None:
    """Write the last of the output now, so that a full disk is reported as any other error is."""
    try:
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit.
        if not isinstance(error, BrokenPipeError):
            raise BenchfleetError(f"cannot write the output: {error.strerror}") from None


def _fail(message: str, status: int) -> NoReturn:
    print(printable_lines(f"benchfleet: {message}"), file=sys.stderr)
    sys.exit(status)
