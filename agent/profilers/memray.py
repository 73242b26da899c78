"""Reads what memray found in a worker, or in a whole Python program."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.profilers import symbols, tools, whole_program
from benchfleet.agent.profilers.stacks import BYTES, Frame, Profile, Run


def profile_of(probed: Sequence[Any], weighs: str) -> Profile:
    """Return the profile in the reply of a probe from agent/workers/heap.py."""
    stacks = ((tuple(_frame(*frame) for frame in frames), weight) for frames, weight in probed)
    return Profile.of("memray", weighs, stacks)


def _frame(name: str, file: str, line: int) -> Frame:
    return Frame(name if file.endswith(".py") else symbols.plain_name(name), file, line or None)


def record(run: Run, command: Sequence[str], scratch: Path) -> Profile:
    """Return the stacks at the peak of the largest Python process that a command starts."""
    spare = tools.spare_memray()
    if not (found := whole_program.observe(run, command, scratch, "heap.BytesAtPeak", spare=spare)):
        raise Refused(Status.SKIPPED, f"{tools.NO_MEMRAY}; and Python must run without -S or -I")
    profiles = (profile_of(process, BYTES) for process in found)
    return max(profiles, key=lambda profile: profile.total)
