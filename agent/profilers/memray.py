"""Reads what memray found in a worker, or in a whole Python program."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.profilers import symbols, tools
from benchfleet.agent.profilers.stacks import BYTES, Frame, Profile, Run
from benchfleet.agent.workers import whole_program


def profile_of(probed: Sequence[Any], weighs: str) -> Profile:
    """Return the profile in the reply of a probe from agent/workers/heap.py."""
    stacks = ((tuple(_frame(*frame) for frame in frames), weight) for frames, weight in probed)
    return Profile.of("memray", weighs, stacks)


def _frame(name: str, file: str, line: int) -> Frame:
    return Frame(name if file.endswith(".py") else symbols.plain_name(name), file, line or None)


def record(run: Run, command: Sequence[str], scratch: Path, given: Mapping[str, str]) -> Profile:
    """Return the stacks at the peak of the largest Python process that a command starts."""
    folder, hook = tools.empty_folder(scratch / "memray"), Path(whole_program.__file__).parent
    path = ":".join(filter(None, [str(hook), given.get("PYTHONPATH")]))
    settings = json.dumps([str(folder), tools.spare_memray()])
    run(["env", f"PYTHONPATH={path}", f"BENCHFLEET_HEAP={settings}", *command])
    if not (files := list(folder.iterdir())):
        raise Refused(Status.SKIPPED, f"{tools.NO_MEMRAY}; and Python must run without -S or -I")
    profiles = (profile_of(json.loads(file.read_text()), BYTES) for file in files)
    return max(profiles, key=lambda profile: profile.total)
