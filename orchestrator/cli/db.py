"""`db`."""

from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from benchfleet.agent.errors import BadInput
from benchfleet.agent.spans import seconds
from benchfleet.orchestrator.cli.options import Db, Style, say, show
from benchfleet.orchestrator.reports.sheet import Format, Sheet, field

app = typer.Typer(
    help="Upgrade, export, restore or prune the database.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


def _size(rows: Mapping[str, int]) -> str:
    verdicts = f" and {rows['trials']:,} verdicts of gates" * bool(rows["trials"])
    return f"{rows['runs']:,} runs, with {rows['results']:,} results{verdicts},"


@app.command()
def upgrade(db: Db = None) -> None:
    """Bring the database to this version's schema. Stop `serve` first; queued runs wait."""
    from benchfleet.orchestrator.store.database import Database
    from benchfleet.orchestrator.store.schema import HEAD

    with Database(db, upgrade=True) as database:
        say(f"{database} has schema {HEAD}.")


@app.command()
def export(file: Annotated[Path, typer.Argument(help="A new file.")], db: Db = None) -> None:
    """Write the whole database to one file. It may be in use meanwhile."""
    from benchfleet.orchestrator.store import transfer
    from benchfleet.orchestrator.store.database import Database

    with Database(db, create=False) as database:
        added = transfer.export(database, file).added
    say(f"Wrote {_size(added)} to {file}.")


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(help="An export, or another benchfleet.db.")],
    db: Db = None,
) -> None:
    """Add all that a file holds to the database, except the runs that it has already."""
    from benchfleet.orchestrator.history import detection
    from benchfleet.orchestrator.store import transfer
    from benchfleet.orchestrator.store.database import Database

    with Database(db) as database:
        merged = transfer.restore(database, file)
        if merged.added["results"]:
            detection.detect(database, merged.joined_series)
    known = f" It already had {merged.known_runs:,} of the file's runs." * bool(merged.known_runs)
    say(f"Added {_size(merged.added)} to {database}.{known}")


@app.command()
def prune(
    older_than: Annotated[str, typer.Option(metavar="TIME", help="Such as 30d.")] = "90d",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count.")] = False,
    db: Db = None,
    style: Style = Format.TABLE,
) -> None:
    """Drop old raw samples, logs and snapshots, and this machine's old builds."""
    from benchfleet.agent.folders import cache_folder
    from benchfleet.agent.measure.host_lock import host_lock
    from benchfleet.agent.projects import tree
    from benchfleet.orchestrator.store import pruning
    from benchfleet.orchestrator.store.database import Database

    if older_than.strip().lower()[-1:] not in ("d", "h"):  # 6m would be minutes, and for good.
        raise BadInput(f'--older-than needs days or hours, as in 180d, not "{older_than}"')
    age = min(seconds(older_than), 1e10)
    with host_lock():
        builds = tree.old_builds(cache_folder(), age)
        tree.drop([] if dry_run else builds)
    with Database(db) as database:
        counts = pruning.prune(database, timedelta(seconds=age), dry_run=dry_run)
    counts["builds"] = len(builds)
    rows = [{"what": name, "count": count} for name, count in counts.items()]
    title = "would drop" if dry_run else "dropped"
    show(Sheet(rows, [field("what"), field("count", title, right=True)]), style)
