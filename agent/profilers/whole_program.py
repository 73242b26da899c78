"""Runs a command with one of the workers' probes inside each Python process that it starts."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchfleet.agent.profilers import tools
from benchfleet.agent.profilers.stacks import Run
from benchfleet.agent.workers import whole_program

_WITH_HOOK = (
    'export PYTHONPATH="$0${PYTHONPATH:+:$PYTHONPATH}" BENCHFLEET_PROBE="$1"; shift; exec "$@"'
)


def observe(
    run: Run, command: Sequence[str], scratch: Path, probe: str, **settings: str
) -> list[Any]:
    """Return what the probe found in each process. Python must run without -S or -I."""
    folder, hook = tools.empty_folder(scratch / "probed"), Path(whole_program.__file__).parent
    run(["sh", "-c", _WITH_HOOK, str(hook), json.dumps([str(folder), probe, settings]), *command])
    return [json.loads(file.read_text()) for file in folder.iterdir()]
