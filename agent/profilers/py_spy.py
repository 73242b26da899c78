"""Samples Python, and the native code under it, with py-spy."""

import re
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

from benchfleet.agent.measure.process import Refused
from benchfleet.agent.node import NodeSettings
from benchfleet.agent.profilers import symbols, tools
from benchfleet.agent.profilers.stacks import SAMPLES, Frame, Profile, Run, Stack, rate_for

# Samples a second. Unwinding native frames keeps the program stopped for longer.
_RATE, _NATIVE_RATE = 1499, 701
_FRAME = re.compile(r"(.*?) \((.*?)(?::(\d+))?\)")
_ENDING_SECONDS = 5
# A py-spy that has to wait for a core takes its samples in bursts. In a short profile that is a
# large error, so of two lanes only one at a time takes such a profile.
_SHORT_SECONDS, _short_profile = 0.5, threading.Lock()


class Unavailable(Exception):
    """py-spy is missing, or cannot read the interpreter. On macOS that takes root."""


def _command(node: NodeSettings, output: Path, rate: int) -> list[str]:
    output.unlink(missing_ok=True)
    # With --idle, a call that sleeps or waits is sampled too, as it is timed.
    how = ["--format=raw", "--full-filenames", "--idle", f"--rate={rate}", f"--output={output}"]
    if not (program := tools.find(node, "py-spy")):
        raise Unavailable
    return [program, "record", *how]


def attach(
    node: NodeSettings,
    process: int,
    work: Callable[[], object],
    scratch: Path,
    *,
    native: bool,
    seconds: float,
) -> Profile:
    """Sample a running interpreter while `work` is done, which takes about so many seconds."""
    output = scratch / "py-spy"
    rate = rate_for(_NATIVE_RATE if native else _RATE, seconds)
    command = [*_command(node, output, rate), f"--pid={process}"]
    command += ["--native"] if native else []
    turn = _short_profile if seconds < _SHORT_SECONDS else nullcontext()
    with turn, _interruptible(command) as spy:
        assert spy.stdout
        try:
            said = b""
            while b"Sampling process" not in said and (line := spy.stdout.readline()):
                said += line
            if attached := b"Sampling process" in said:
                work()
                spy.send_signal(signal.SIGINT)
                with suppress(subprocess.TimeoutExpired):
                    spy.communicate(timeout=_ENDING_SECONDS)
        finally:
            spy.kill()
    if not attached and native:  # Only some platforms can unwind native frames.
        return attach(node, process, work, scratch, native=False, seconds=seconds)
    if not (attached and output.exists() and output.stat().st_size):
        raise Unavailable
    return Profile.of("py-spy", SAMPLES, _stacks(output))


def _interruptible(command: list[str]) -> "subprocess.Popen[bytes]":
    """Start a command that gets SIGINT, which Ray blocks in its tasks."""
    blocked = signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    try:
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


def record(node: NodeSettings, run: Run, command: Sequence[str], scratch: Path) -> Profile:
    """Sample a whole Python program, from when py-spy has found its interpreter."""
    output = scratch / "py-spy"
    with suppress(Refused):  # It can fail to collect a child that has ended, after its work.
        run([*_command(node, output, _RATE), "--subprocesses", "--", *command])
    return Profile.of("py-spy", SAMPLES, _stacks(output) if output.exists() else ())


def _stacks(output: Path) -> Iterator[tuple[Stack, float]]:
    for line in output.read_text(errors="replace").splitlines():
        frames, _, count = line.rpartition(" ")
        frames = re.sub(r'^(process \d+:".*?"(;|$))+', "", frames)
        matches = filter(None, map(_FRAME.fullmatch, re.split(r"(?<=\));", frames)))
        if count.isdigit() and (stack := tuple(map(_frame, matches))):
            yield stack, int(count)


def _frame(match: re.Match[str]) -> Frame:
    name, file, line = match[1], match[2], int(match[3] or 0)
    if name.startswith("0x"):
        name = f"({Path(file).name})"
    return Frame(name if file.endswith(".py") else symbols.plain_name(name), file, line or None)
