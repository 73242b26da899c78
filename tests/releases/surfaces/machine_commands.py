"""What the commands print that describe this machine. Only names and types can be recorded."""

from pathlib import Path

from releases.promises import PROSE
from releases.transcript import Transcript

VARYING = PROSE | {
    **dict.fromkeys(("arch", "key", "level", "model", "name"), "<text>"),
    **dict.fromkeys(("count", "logical_cpus"), "<number>"),
    **dict.fromkeys(("adapters", "core_types", "features", "flags", "isa_levels"), "<list>"),
    "environment": "<object>",
    "microarchitecture": "<text or null>",
}


def observe():
    transcript = Transcript()
    transcript.json("probe")
    transcript.json_and_csv("doctor", more_rows=True)
    transcript.json_and_csv("db prune --dry-run", more_rows=True)
    Path("notes.txt").write_text("This file is not a database.\n")
    transcript.exits("runs --db sqlite:///notes.txt", 3)
    return transcript.steps
