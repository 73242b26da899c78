"""An imported file. It is a run with no jobs, which is done as soon as it is stored."""

from dataclasses import dataclass

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.fleet.request import Request
from benchfleet.orchestrator.model.options import ImportOptions
from benchfleet.orchestrator.model.runs import IMPORT

# Raise this when a reader is corrected. A file that comes again is then read again.
READING = 1


@dataclass(frozen=True, kw_only=True)
class FileImport(Request):
    type, kind = "import", IMPORT

    file: str
    import_options: ImportOptions | None = None  # Version 0.1.0 did not record them.
    repeats_others: bool = False  # It left out results that other runs had.
    reading: int = 0  # The READING that it was stored with.

    def describe(self) -> str:
        return self.file

    def check(self) -> None:
        raise BadInput("an import cannot be queued")
