"""Looking after the database: upgrading, backing up, exporting, restoring and pruning."""

from collections import Counter
from collections.abc import Collection
from datetime import timedelta
from pathlib import Path

from benchfleet.agent.builds import tree
from benchfleet.agent.folders import cache_folder
from benchfleet.agent.measure.host_lock import host_lock
from benchfleet.orchestrator.services import Service
from benchfleet.orchestrator.store import pruning, schema, transfer
from benchfleet.orchestrator.store.database import Database

_LONGEST = 1e10  # Seconds; a date cannot lie much further back.


class Maintenance(Service):
    def open(self, *, create: bool = True) -> str:
        """Open the database now, and return its URL without the password."""
        if not (create or self._lab.is_open):
            self._lab._database = self._lab._up_to_date(Database(self._lab.url, create=False))
        return str(self._database)

    def is_new(self) -> bool:
        return self._database.is_new

    def may_write(self, table: str) -> bool:
        return self._database.may_write(table)

    def upgrade(self) -> str:
        """Bring the database to this version's schema, and return that schema's number."""
        self._lab._database = self._lab._up_to_date(Database(self._lab.url, upgrade=True))
        return schema.HEAD

    def export(self, file: Path, *, whole: bool = False) -> Counter[str]:
        """Write the database to a file, and return the number of its rows in each table.

        Unless it is `whole`, the file has no sources, logs, tokens or audit log.
        """
        self.open(create=False)
        return transfer.export(self._database, file, whole=whole).added

    def restore(
        self, file: Path, same_nodes: Collection[str] = ()
    ) -> tuple[Counter[str], int, list[str]]:
        """Add a file. Return the new rows by table, the count of known runs, and remarks.

        The file's nodes in `same_nodes` are the machines that have those names here.
        """
        merged = transfer.restore(self._database, file, same_nodes)
        if merged.added["results"]:
            if merged.was_upgraded:
                self._lab.detection.after_upgrade()
            self._lab.detection.after_adding(merged.joined_series)
        return merged.added, merged.known_runs, merged.remarks

    def prune(self, seconds: float, *, dry_run: bool) -> dict[str, int]:
        """Drop what is bulky and older than that, here and in the database, and count it."""
        with host_lock():
            builds = tree.old_builds(cache_folder(), seconds)
            tree.drop([] if dry_run else builds)
        age = timedelta(seconds=min(seconds, _LONGEST))
        counts = pruning.prune(self._database, age, dry_run=dry_run)
        attachments = counts.pop("attachments")
        return {**counts, "builds": len(builds), "attachments": attachments}
