"""JSON, for programs."""

import json
from datetime import datetime
from typing import Any, TextIO

from benchfleet.orchestrator.model.public import to_data
from benchfleet.orchestrator.reports.table import Table


def write(table: Table[Any], stream: TextIO) -> None:
    document = to_data(table.document) if table.document else table.records()
    print(json.dumps(document, indent=2, allow_nan=False, default=datetime.isoformat), file=stream)
