"""JSON, for programs."""

import json
from datetime import datetime
from typing import TextIO

from benchfleet.orchestrator.reports.sheet import Sheet


def write(sheet: Sheet, stream: TextIO) -> None:
    document = sheet.rows if sheet.document is None else sheet.document
    json.dump(document, stream, indent=2, allow_nan=False, default=datetime.isoformat)
    stream.write("\n")
