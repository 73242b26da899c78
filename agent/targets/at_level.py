"""The node's own machine, as if its CPU had no more than an instruction-set level."""

import json
import platform
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from statistics import median

from benchfleet.agent.machine.model import Machine
from benchfleet.agent.measure.process import Worker
from benchfleet.agent.setups import BY_CPUID, BY_HWCAPS, BY_VARIABLES, LevelUsed
from benchfleet.agent.targets import cpu_features, level_variables
from benchfleet.agent.targets.cpu_features import CannotAsk
from benchfleet.agent.targets.here import Here
from benchfleet.kernels.vector.target import Target, Unsupported, split_level

_TRACER = "import sys; sys.path.append(sys.argv.pop(1)); from tracer.main import main; main()"
_STARTS = 9  # That are timed, to tell what hiding adds to one.


@dataclass(frozen=True)
class AtLevel(Here):
    """Without a `level`, it serves only to run the tracer."""

    level: LevelUsed | None = None
    hidden: frozenset[str] = frozenset()
    tracing: Mapping[str, object] = field(default_factory=dict)  # The tracer's settings.

    def start(
        self,
        python: str,
        program: Sequence[str],
        variables: Mapping[str, str],
        cpus: Sequence[int],
        folder: Path | None = None,
    ) -> Worker:
        ours = {}
        if self.level and self.level.set_by == BY_VARIABLES:
            ours = level_variables.instead_of_hiding(self.level.name, self.hidden, variables)
        elif self.level and self.hidden:
            ours = level_variables.beside_hiding(self.level.name)
        under = tracer(self.tracing) if self.tracing else []
        return Worker(python, program, {**variables, **ours}, cpus, folder, under)

    def start_up_seconds(self) -> float:
        """Return what the tracer adds to the start of a small program."""
        return _start_up_seconds(tuple(tracer(self.tracing))) if self.tracing else 0


def at_level(machine: Machine, name: str) -> AtLevel:
    """Return the target for a level. Raise Unsupported if it cannot be set."""
    arch = machine.cpu.arch
    Target.choose(arch, machine.cpu.features, split_level(name)[0])
    if sys.platform != "linux":
        raise Unsupported("only Linux can hide a CPU's features, or show which a program used")
    if platform.machine() != arch:
        raise Unsupported(
            f"this node emulates {arch}, and its projects run on {platform.machine()}"
        )
    try:
        real = _seen_under(())
    except CannotAsk as error:
        raise Unsupported(f"cannot ask the CPU for its features: {error}") from None
    hidden = frozenset(real & cpu_features.hidden_at(arch, name))
    shown = cpu_features.for_computing(real - hidden)
    tracing = {"masks": cpu_features.masks(arch, hidden)}
    if not _hides(tracing, real - hidden):
        return AtLevel(machine, LevelUsed(name, BY_VARIABLES, shown), hidden)
    method = BY_CPUID if arch == "x86_64" else BY_HWCAPS
    return AtLevel(machine, LevelUsed(name, method, shown), hidden, tracing)


def tracer(settings: Mapping[str, object]) -> list[str]:
    """Return the start of a command that runs under the tracer."""
    return [sys.executable, "-ISc", _TRACER, str(Path(__file__).parent), json.dumps(settings)]


def _hides(tracing: Mapping[str, object], wanted: frozenset[str]) -> bool:
    """Return whether a program under the tracer sees just these features."""
    try:
        return _seen_under(tuple(tracer(tracing))) == wanted
    except CannotAsk:
        return False


@cache
def _seen_under(under: tuple[str, ...]) -> frozenset[str]:
    return frozenset(cpu_features.seen_under(under))


@cache
def _start_up_seconds(under: tuple[str, ...]) -> float:
    def seconds(prefix: Sequence[str]) -> float:
        script, times = "while read -r _; do /bin/sh -c :; echo; done", []
        pipe = subprocess.PIPE
        with subprocess.Popen([*prefix, "sh", "-c", script], 0, stdin=pipe, stdout=pipe) as shell:
            assert shell.stdin and shell.stdout
            for _ in range(_STARTS):
                started = time.perf_counter()
                shell.stdin.write(b"\n")
                shell.stdout.readline()
                times.append(time.perf_counter() - started)
        return median(times)

    return max(0, seconds(under) - seconds([]))
