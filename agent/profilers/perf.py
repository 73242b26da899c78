"""Samples a program with Linux's perf, by a timer. It needs no hardware counter, and no root."""

import re
import subprocess
from bisect import bisect
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from benchfleet.agent.measure import watchdog
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.node import NodeSettings
from benchfleet.agent.profilers import symbols, tools
from benchfleet.agent.profilers.stacks import (
    SAMPLES,
    USUAL_SECONDS,
    Frame,
    Profile,
    Run,
    Stack,
    rate_for,
)

_RATE = 4999  # Samples a second. It is prime, so that no loop keeps step with it.
_STACK_BYTES = 8192  # Copied with each sample, since optimised code has no frame pointers.
_RECORD = ("record", "--quiet", "--no-buildid", "--no-buildid-cache", "--no-bpf-event")
_TIMER = ("--event=cpu-clock", "--clockid=CLOCK_MONOTONIC")
_HEADER = re.compile(r"\s*([\d.]+):\s+(\S+)")
_FRAME = re.compile(r"\s+([0-9a-f]+) (.*) \(([/[].*)\)")

Place = tuple[str, int, str]  # A compiled file, an offset into it, and perf's name for it.


@dataclass(frozen=True)
class Recording:
    samples: list[tuple[float, tuple[Place, ...]]]  # When each was taken, and its callers.
    sees_kernel: bool  # Unless the system allows it, perf samples only user code.
    rate: int = _RATE

    @property
    def spans(self) -> list[tuple[float, float]]:
        """The span from its first sample to its last, if it has any."""
        times = [time for time, _ in self.samples]
        return [(min(times), max(times))] if times else []

    def within(self, spans: Sequence[tuple[float, float]]) -> "Recording":
        """Keep the samples from these spans of the monotonic clock, which are in order."""
        edges = [edge for span in spans for edge in span]
        kept = [sample for sample in self.samples if bisect(edges, sample[0]) % 2]
        return replace(self, samples=kept)

    def real_time_profile(self, tree: Path, spans: Sequence[tuple[float, float]]) -> Profile:
        """Return the stacks of some spans, and their waiting, which no function must pay for."""
        timed, due = self.within(spans), self.rate * sum(end - start for start, end in spans)
        return timed.profile(tree).with_unsampled(1 - len(timed.samples) / due if due else 0)

    def profile(self, tree: Path) -> Profile:
        """Return the stacks, with lines and inlined functions for what was built in `tree`."""
        offsets, known = defaultdict(set), dict[tuple[str, int], Stack]()
        for _, places in self.samples:
            for binary, offset, _ in places:
                offsets[binary].add(offset)
        for binary in filter(lambda name: name.startswith(f"{tree}/"), offsets):
            addresses = symbols.addresses_of(binary, offsets[binary])
            frames = symbols.frames_at(binary, addresses.values())
            known |= {(binary, at): frames.get(address, ()) for at, address in addresses.items()}

        @cache
        def frames_of(place: Place) -> Stack:
            binary, offset, name = place
            if binary.startswith("[kernel"):
                return (Frame("(kernel)"),)
            name = f"({Path(binary).name})" if name == "[unknown]" else symbols.plain_name(name)
            return known.get((binary, offset)) or (Frame(name, binary),)

        stacks = (sum(map(frames_of, places), ()) for _, places in self.samples)
        return Profile.of("perf", SAMPLES, ((stack, 1) for stack in stacks if stack))


def rate(seconds: float) -> int:
    """Return the samples a second. A kernel that finds sampling slow lowers its limit."""
    limit = int(Path("/proc/sys/kernel/perf_event_max_sample_rate").read_text())
    return min(rate_for(_RATE, seconds), max(1, limit // 2))


def usable(node: NodeSettings) -> bool:
    """Return whether perf is installed and allowed. Ubuntu allows it only to root."""
    return bool((perf := tools.find(node, "perf")) and _can_record(perf))


@cache
def _can_record(perf: str) -> bool:
    command = [perf, *_RECORD, *_TIMER, "--output=/dev/null", "true"]
    return not subprocess.run(command, capture_output=True).returncode


def record(
    node: NodeSettings,
    run: Run,
    command: Sequence[str],
    scratch: Path,
    *,
    frame_pointers: bool = False,
    seconds: float = USUAL_SECONDS,
) -> Recording:
    """Sample a command whose timed calls take about so many seconds."""
    perf, data = tools.require(node, "perf"), tools.empty_folder(scratch / "perf") / "perf.data"
    unwinding = "fp" if frame_pointers else f"dwarf,{_STACK_BYTES}"
    frequency = rate(seconds)
    how = [f"--freq={frequency}", f"--call-graph={unwinding}", f"--output={data}"]
    try:
        run([perf, *_RECORD, *_TIMER, *how, "--", *command])
        fields = ["--fields=time,event,ip,sym,dso", "--ns", "--no-inline", f"--input={data}"]
        # Without this variable, perf asks a server for the debugging data of system libraries.
        offline = {"DEBUGINFOD_URLS": "", "HOME": str(data.parent)}
        with watchdog.step():  # Unwinding many stacks can be slow. The round's own limit holds.
            done = subprocess.run([perf, "script", *fields], capture_output=True, env=offline)
    finally:
        data.unlink(missing_ok=True)
    if done.returncode:
        raise Refused(Status.FAILED, f"perf script failed: {done.stderr.decode(errors='replace')}")
    return replace(parse(done.stdout.decode(errors="replace")), rate=frequency)


def parse(text: str) -> Recording:
    samples, sees_kernel = [], False
    for block in text.split("\n\n"):
        first, *lines = block.strip("\n").split("\n")
        if header := _HEADER.match(first):
            frames = filter(None, map(_FRAME.fullmatch, reversed(lines)))
            places = [(frame[3], int(frame[1], 16), frame[2]) for frame in frames]
            known = (place for place in places if place[0] != "[unknown]")
            samples.append((float(header[1]), tuple(known)))
            sees_kernel = not header[2].endswith(":u:")
    return Recording(samples, sees_kernel)
