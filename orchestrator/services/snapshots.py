"""Storing a revision's sources, on their way to nodes."""

import re
from dataclasses import replace

from benchfleet.agent.builds import archive
from benchfleet.agent.errors import BadInput
from benchfleet.agent.names import check_name
from benchfleet.agent.projects import config
from benchfleet.orchestrator.model.runs import Source
from benchfleet.orchestrator.services import Service
from benchfleet.orchestrator.services.sources.project_file import checked_config
from benchfleet.orchestrator.store import snapshots


class Snapshots(Service):
    def add(self, content: bytes) -> str:
        """Store a gzipped tar of a revision's files, and return its key."""
        if not content.startswith(b"\x1f\x8b"):
            raise BadInput("a snapshot must be a gzipped tar, as `tar -czf` writes")
        with self._database.writing() as transaction:
            return snapshots.add(transaction, content)

    def checked(self, source: Source) -> Source:
        """Return a source that came over the network, with the snapshot's config if it has none."""
        key = source.snapshot
        for what, name in {"revision": source.revision, "branch": source.branch}.items():
            check_name(name or "-", f"the {what}")
        where, text = f"{config.FILE} of the snapshot {key[:12]}", source.config
        with self._database.reading() as transaction:
            if not (re.fullmatch("[0-9a-f]{64}", key) and snapshots.exists(transaction, key)):
                raise BadInput(f"there is no snapshot {key[:64]!r}: upload it first")
            content = b"" if text else snapshots.get(transaction, key)
        raw = text.encode() or archive.read_file(content, config.FILE, config.MAX_BYTES + 1)
        return replace(source, config=checked_config(config.decode(raw, where), where))
