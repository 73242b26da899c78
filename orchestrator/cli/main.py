"""The `benchfleet` command."""

import errno
import logging
import os
import re
import signal
import sys
import traceback
from itertools import chain, pairwise
from typing import Annotated

import typer

from benchfleet.agent import VERSION
from benchfleet.agent.errors import BenchfleetError
from benchfleet.orchestrator.cli import (
    alerts,
    bisect,
    compare,
    dashboard,
    db,
    doctor,
    gate,
    imports,
    machine,
    nodes,
    project,
    results,
    run,
    runs,
    schedule,
    services,
)
from benchfleet.orchestrator.cli.options import DB_WAS_GIVEN
from benchfleet.orchestrator.reports.sheet import printable_lines

app = typer.Typer(
    help="Measure every machine in a lab, keep the results, and see what got slower.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command()(run.run)
app.command()(results.results)
app.command()(results.cases)
app.command()(machine.probe)
app.command()(dashboard.dashboard)
app.command("import")(imports.import_files)
app.command()(compare.compare)
app.command()(alerts.detect)
app.command()(project.init)
app.command()(gate.gate)
app.command()(bisect.bisect)
app.command()(imports.rename)
app.command()(services.serve)
app.command()(services.agent)
app.command()(doctor.doctor)
app.add_typer(db.app, name="db")
app.add_typer(alerts.app, name="alerts")
app.add_typer(nodes.app, name="nodes")
app.add_typer(runs.app, name="runs")
app.add_typer(schedule.app, name="schedule")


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
    """Any user can read a process's arguments, so a `--db` with a password moves out of them."""
    split = (it.split("=", 1) if it.startswith("--db=") else [it] for it in sys.orig_argv)
    words = list(chain.from_iterable(split))
    for at, (option, url) in enumerate(pairwise(words)):
        if option == "--db" and re.search(r"://[^/:]*:.*@|password=", url):
            moved = {"BENCHFLEET_DB": url, DB_WAS_GIVEN: "1"}
            os.execve(sys.executable, [*words[:at], *words[at + 2 :]], os.environ | moved)


class _PrintableFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable_lines(super().format(record))


def main() -> None:
    _hide_password()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Clean up as after Ctrl-C.
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As it is under nohup.
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    handler = logging.StreamHandler()
    handler.setFormatter(_PrintableFormatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.getLogger("benchfleet").addHandler(handler)
    logging.getLogger("benchfleet.orchestrator.fleet.client").setLevel(logging.INFO)
    try:
        app()
    except BenchfleetError as error:
        print(printable_lines(f"benchfleet: {error}"), file=sys.stderr)
        sys.exit(error.exit_status)
    except Exception as error:
        if isinstance(error, OSError) and (error.filename or error.errno == errno.ENOSPC):
            print(printable_lines(f"benchfleet: {error}"), file=sys.stderr)
        else:
            traceback.print_exc()
        sys.exit(BenchfleetError.exit_status)
