"""The options that several commands share."""

from typing import Annotated, Any

import typer

from benchfleet.orchestrator.cli.commands import Group
from benchfleet.orchestrator.reports.table import Format
from benchfleet.orchestrator.services import Lab
from benchfleet.orchestrator.services.opening import open_lab, require_database


def option(metavar: str | None, summary: str, *flags: str, **more: Any) -> Any:
    return typer.Option(*flags, metavar=metavar, help=summary, **more)


def switch(flag: str, summary: str) -> Any:
    return typer.Option(flag, help=summary)


_DB = "sqlite:///FILE or postgresql://USER@HOST/NAME. "
_DB += (
    "Default: the server at $BENCHFLEET_URL, else $BENCHFLEET_DB, else SQLite in your data folder."
)

Url = Annotated[str | None, option("URL", _DB)]
Style = Annotated[Format, option(None, "How to print the data.", "--format")]
Local = Annotated[bool, switch("--local", "Measure this machine, even if there is a fleet.")]
BuiltIn = Annotated[bool, switch("--built-in", "The built-in suites, even in a project's folder.")]
Target = Annotated[str | None, option(None, "ssh://HOST or qemu:ARCH[:CPU], in this one's place.")]
Labels = Annotated[list[str] | None, option("KEY=VALUE", "For selectors.")]
AllowProjects = Annotated[bool, switch("--allow-projects", "Build and run any queued project.")]
Wait = Annotated[bool, option(None, "Follow the run, or only queue it on the fleet.")]


def _lab(db: Url = None) -> Lab:
    return open_lab(db)


def _database(db: Url = None) -> Lab:
    return Lab(db)


def _own_database(db: Url = None) -> Lab:
    require_database(db)
    return Lab(db)


Db = Annotated[Lab, Group(_lab)]  # A database, or a server.
ServedDb = Annotated[Lab, Group(_database)]
MaintainedDb = Annotated[Lab, Group(_own_database)]
