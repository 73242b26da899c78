"""Which CPU features Valgrind hides. A program that chooses its code by them then runs other code.

It asks the CPU as a program would, once by itself and once under Valgrind.
"""

import hashlib
import json
import platform
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchfleet.agent.machine.model import Machine
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.node import NodeSettings
from benchfleet.agent.profilers import tools
from benchfleet.agent.targets import cpu_features

_LEVELS = ("avx512f", "avx2", "avx", "sse4_2", "sve", "dotprod", "neon")  # The widest first.


@dataclass(frozen=True)
class Level:
    shown: tuple[str, ...] = ()  # The features that a program sees under Valgrind.
    hidden: tuple[str, ...] = ()  # Those that it sees only without.
    absent: tuple[str, ...] = ()

    def without(self, features: Collection[str]) -> "Level":
        """Return what it shows where the CPU itself seems to lack some features."""
        shown, hidden = (
            tuple(feature for feature in part if feature not in features)
            for part in (self.shown, self.hidden)
        )
        return Level(shown, hidden, (*self.absent, *sorted(features)))

    @property
    def name(self) -> str:
        return next((level for level in _LEVELS if level in self.shown), "baseline")

    @property
    def note(self) -> str:
        """What a reader of a count should know."""
        # The rest of a family goes with its first member.
        first = {"avx512": "avx512f", "amx": "amx_tile"}
        families = [start for start, member in first.items() if member in self.hidden]
        others = [feature for feature in self.hidden if not feature.startswith(tuple(families))]
        hidden = f", without this CPU's {', '.join(families + others)}" if self.hidden else ""
        return f"Valgrind ran it at {self.name}{hidden}"


def of(node: NodeSettings, machine: Machine) -> Level:
    """Return what Valgrind shows of a node's CPU. It needs the host lock."""
    if not (known := cpu_features.known(platform.machine())):
        return Level()
    valgrind = tools.require(node, "valgrind")
    asked = (machine.cpu.key, valgrind, Path(valgrind).stat().st_mtime, sorted(known))
    key = hashlib.sha256(repr(asked).encode()).hexdigest()[:16]
    if not (record := Path(node.cache, f"valgrind-level-{key}.json")).exists():
        seen = [_features(node, under) for under in ([], [valgrind, "--quiet", "--tool=none"])]
        record.with_suffix(".part").write_text(json.dumps(seen))
        record.with_suffix(".part").replace(record)
    real, shown = map(set, json.loads(record.read_text()))
    return Level(*(tuple(sorted(features)) for features in (shown, real - shown, known - real)))


def _features(node: NodeSettings, under: Sequence[str]) -> list[str]:
    try:
        return sorted(cpu_features.seen_under(under, {**node.variables, "DEBUGINFOD_URLS": ""}))
    except cpu_features.CannotAsk:
        reason = "cannot tell which CPU features Valgrind hides: it does not run Python"
        raise Refused(Status.SKIPPED, reason) from None
