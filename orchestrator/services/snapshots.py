"""Storing a revision's sources, on their way to nodes."""

from benchfleet.agent.builds import archive
from benchfleet.agent.errors import BadInput, BenchfleetError
from benchfleet.agent.projects import config
from benchfleet.orchestrator.model.runs import Source
from benchfleet.orchestrator.services import Service
from benchfleet.orchestrator.services.sources.checkout import checked_config
from benchfleet.orchestrator.store import snapshots


class Snapshots(Service):
    def add(self, content: bytes) -> str:
        """Store a gzipped tar of a revision's files, and return its key."""
        if not content.startswith(b"\x1f\x8b"):
            raise BadInput("a snapshot must be a gzipped tar, as `tar -czf` writes")
        with self._database.writing() as transaction:
            return snapshots.add(transaction, content)

    def source(self, key: str, revision: str | None) -> Source:
        """Describe a snapshot that came without a repository. Its results feed no history."""
        with self._database.reading() as transaction:
            try:
                content = snapshots.get(transaction, key)
            except BenchfleetError:
                raise BadInput(f"there is no snapshot {key}: upload it first") from None
        raw = archive.read_file(content, config.FILE, config.MAX_BYTES + 1)
        where = f"{config.FILE} of the snapshot {key[:12]}"
        return Source(key, checked_config(config.decode(raw, where), where), revision)
