"""The command `db`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from benchfleet.agent.errors import BadInput
from benchfleet.agent.spans import seconds
from benchfleet.orchestrator.cli import commands
from benchfleet.orchestrator.cli.options import MaintainedDb, Style, option, switch
from benchfleet.orchestrator.cli.output import say, show
from benchfleet.orchestrator.model.wording import counted
from benchfleet.orchestrator.reports.table import Format, Table, field

NewFile = Annotated[Path, typer.Argument(help="A new file.")]


@dataclass(frozen=True)
class Pruned:
    what: str
    count: int


def _size(rows: Mapping[str, int]) -> str:
    verdicts = f" and {counted(rows['trials'], 'verdict')} of gates" if rows["trials"] else ""
    return f"{counted(rows['runs'], 'run')}, with {counted(rows['results'], 'result')}{verdicts},"


def upgrade(lab: MaintainedDb) -> None:
    """Bring the database to this version's schema. Stop `serve` first; queued runs wait."""
    schema = lab.maintenance.upgrade()
    say(f"{lab.maintenance.open()} has schema {schema}.")


def backup(file: NewFile, lab: MaintainedDb) -> None:
    """Write the whole database to one file, sources included. It may be in use meanwhile."""
    say(f"Wrote {_size(lab.maintenance.export(file, whole=True))} to {file}.")


def export(file: NewFile, lab: MaintainedDb) -> None:
    """Write the history to one file for passing on, without sources, logs or tokens."""
    say(f"Wrote {_size(lab.maintenance.export(file))} to {file}.")
    say("It leaves out sources, logs, tokens and the audit log. `benchfleet db backup` keeps all.")


def restore(
    file: Annotated[Path, typer.Argument(help="A backup, an export, or another benchfleet.db.")],
    lab: MaintainedDb,
    same_node: Annotated[
        list[str] | None,
        option("NAME", "The file's node of this name is the machine that has it here."),
    ] = None,
) -> None:
    """Add all that a file holds to the database, except the runs that it has already."""
    added, known, remarks = lab.maintenance.restore(file, same_node or ())
    for remark in remarks:
        say(remark)
    rest = f" It already had {known:,} of the file's runs." if known else ""
    say(f"Added {_size(added)} to {lab.maintenance.open()}.{rest}")


def prune(
    lab: MaintainedDb,
    older_than: Annotated[str, option("TIME", "Such as 30d.")] = "90d",
    dry_run: Annotated[bool, switch("--dry-run", "Only count.")] = False,
    style: Style = Format.TABLE,
) -> None:
    """Drop old raw samples, attachments, logs and snapshots, and this machine's old builds."""
    if older_than.strip().lower()[-1:] not in ("d", "h"):  # 6m would be minutes, and for good.
        raise BadInput(f'--older-than needs days or hours, as in 180d, not "{older_than}"')
    counts = lab.maintenance.prune(seconds(older_than), dry_run=dry_run)
    rows = [Pruned(what, count) for what, count in counts.items()]
    columns = [field("what"), field("count", "would drop" if dry_run else "dropped", right=True)]
    show(Table(rows, columns, Pruned), style)


_SUMMARY = "Upgrade, back up, export, restore or prune the database."
app = typer.Typer(help=_SUMMARY, no_args_is_help=True, rich_markup_mode=None)
commands.add(app, upgrade, backup, export, restore, prune)
