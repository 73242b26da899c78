"""What `check` tests, and its verdicts. docs/checking.md has the method."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from benchfleet.agent.metrics.metric import HIGHER, LOWER, Metric
from benchfleet.agent.parts.messages import Kind
from benchfleet.orchestrator.model.problems import Error
from benchfleet.orchestrator.model.public import Public, derived
from benchfleet.orchestrator.model.wording import name_some

CHECKS = "benchfleet-check"  # The project that has the measurements.


class CheckVerdict(StrEnum):
    FAULTY = "faulty"
    UNKNOWN = "unknown"
    OK = "ok"


class JudgedBy(StrEnum):
    """What a part is judged against."""

    REFERENCE = "reference"  # The right answer.
    SPECIFICATION = "specification"
    SIBLINGS = "siblings"  # The like parts of its machine; for a link, the others of both its ends.
    TWINS = "twins"  # Machines with the same cpu.
    PAST = "past"
    START = "start"  # Of its soak.


@dataclass(frozen=True)
class PartTest:
    """The shares are those by which a healthy part's cost may exceed the expected one."""

    title: str
    metric: Metric
    among_siblings: float | None = None  # None where that is no basis.
    between_checks: float | None = None
    if_virtual: float | None = None  # Between checks, where unseen guests share the host.

    @property
    def is_exact(self) -> bool:
        return self.metric == _ERRORS


_ERRORS, _TIME = Metric("value", "errors"), Metric("time", "s")
_BYTES, _REQUESTS = Metric("throughput", "bytes/s", HIGHER), Metric("throughput", "op/s", HIGHER)
_PER_CYCLE = Metric("value", "bytes/cycle", HIGHER)
TESTS: Mapping[tuple[str, str], PartTest] = {
    (Kind.CORE, "clock"): PartTest("clock", Metric("value", "Hz", HIGHER), 0.06, 0.1, 0.4),
    (Kind.CORE, "multiply-add"): PartTest(
        "multiply-add", Metric("value", "cycles", LOWER), 0.05, 0.05
    ),
    (Kind.CORE, "l1"): PartTest("L1 bandwidth", _PER_CYCLE, 0.1, 0.1),
    (Kind.CORE, "l2"): PartTest("L2 bandwidth", _PER_CYCLE, 0.3, 0.3),
    (Kind.CORE, "latency"): PartTest("latency to other cores", _TIME, 1),
    (Kind.CORE, "answers"): PartTest("answers", _ERRORS),
    (Kind.CORES, "count"): PartTest("count", Metric("value", "1", HIGHER), None, 0.001),
    # A hypervisor moves a guest's cores between chiplets, each of which has its own way to memory.
    (Kind.CORES, "latency"): PartTest("latency between them", _TIME, None, 0.5, 9),
    (Kind.MEMORY, "bandwidth"): PartTest("bandwidth", _BYTES, 0.15, 0.15, 1.2),
    (Kind.MEMORY, "one-core"): PartTest("bandwidth for one core", _BYTES, 0.15, 0.15, 0.25),
    (Kind.MEMORY, "latency"): PartTest("latency", _TIME, 0.2, 0.2),
    (Kind.MEMORY, "patterns"): PartTest("pattern test", _ERRORS),
    (Kind.MEMORY, "count"): PartTest("count of nodes", Metric("value", "1", HIGHER), None, 0.001),
    (Kind.MEMORY, "size"): PartTest("size", Metric("size", "B", HIGHER), None, 0.03),
    (Kind.DISK, "read"): PartTest("sequential reading", _BYTES, None, 0.4, 1),
    (Kind.DISK, "write"): PartTest("sequential writing", _BYTES, None, 0.6, 1),
    (Kind.DISK, "random-read"): PartTest("random reading", _REQUESTS, None, 0.4, 1),
    (Kind.DISK, "random-write"): PartTest("random writing", _REQUESTS, None, 0.6, 1),
    (Kind.LINK, "send"): PartTest("sending", _BYTES, 0.3, 0.3),
    (Kind.LINK, "receive"): PartTest("receiving", _BYTES, 0.3, 0.3),
    (Kind.LINK, "latency"): PartTest("round trip", _TIME, 9, 9),  # A core that sleeps adds much.
    (Kind.NETWORK, "send"): PartTest("best sending", _BYTES, None, 0.3),
    (Kind.NETWORK, "receive"): PartTest("best receiving", _BYTES, None, 0.3),
    (Kind.COOLING, "sustained"): PartTest(
        "lasting rate", Metric("value", "of its start", HIGHER), None, 0.1, 0.2
    ),
}


@dataclass(frozen=True)
class Figures:
    """Values that a test's are judged by."""

    make: str  # As in a reading.
    values: Sequence[float]
    is_meant: bool = False  # The part is unlike its siblings or twins, and somebody accepted that.


@dataclass(frozen=True, kw_only=True)
class Judged:
    """One test of one part."""

    test: str
    verdict: CheckVerdict
    value: float | None = None  # The median of its looks.
    expected: float | None = None
    limit: float | None = None  # The part is faulty if even its best look is worse than this.
    unit: str | None = None
    basis: str | None = None  # That which it comes nearest to failing by, or fails by furthest.
    reason: str | None = None
    has_failed: bool = False  # The test itself broke.


@dataclass(frozen=True, kw_only=True)
class _OfNode:
    node: str
    part: str


@dataclass(frozen=True, kw_only=True)
class Finding(Judged, _OfNode):
    """A part's verdict, with the figures of the test that decided it."""

    role: str = ""  # A core's.
    tests: Sequence[Judged] = ()
    # It is unknown for another cause than the want of a basis, or of such a part.
    is_hindered: bool = False

    @property
    def kind(self) -> Kind:
        return Kind.of(self.part)


@dataclass(frozen=True)
class Standing:
    """How a node's parts of one kind stand, by the last check that could judge them."""

    verdict: CheckVerdict
    faulty: Sequence[str] = ()  # The first few such parts.
    reason: str | None = None  # That of the worst.
    behind_twins: float | None = None  # The share by which the worst is, if that is its fault.
    is_hindered: bool = False
    parts: int = 1
    faulty_parts: int = 0
    has_failed: bool = False
    run: int = 0

    @property
    def fault(self) -> str:
        """A line such as "core 3: its clock is 2.0 GHz, against 3.0 GHz for its siblings"."""
        return f"{name_some(self.faulty)}: {self.reason}"


@dataclass(frozen=True)
class NodeCheck(Public):
    """A node's checks in brief."""

    run: int  # The last.
    time: datetime
    kinds: Mapping[str, Standing] = field(default_factory=dict)
    action: str | None = None  # What --drain did in that run.

    @derived
    def verdict(self) -> CheckVerdict:
        standings = self.kinds.values()
        verdicts = {standing.verdict for standing in standings}
        if CheckVerdict.FAULTY in verdicts:
            return CheckVerdict.FAULTY
        is_ok = CheckVerdict.OK in verdicts and not any(
            standing.is_hindered for standing in standings
        )
        return CheckVerdict.OK if is_ok else CheckVerdict.UNKNOWN

    @property
    def faults(self) -> list[str]:
        return [one.fault for one in self.kinds.values() if one.verdict == CheckVerdict.FAULTY]


@dataclass(frozen=True)
class CheckReport(Public):
    """The verdicts of one run."""

    run: int
    findings: Sequence[Finding]
    nodes: Mapping[str, NodeCheck]  # By this run alone.
    error: Error | None  # Why some nodes were not checked, or none could be judged.

    @derived
    def passed(self) -> bool:
        return not (self.error or self.is_faulty)

    @property
    def is_faulty(self) -> bool:
        return any(finding.verdict == CheckVerdict.FAULTY for finding in self.findings)


def typical_key(kind: str, test: str, role: str = "") -> str:
    """Return what names a figure in a specification, and among twins."""
    return "/".join(filter(None, (kind, test, role)))


def most_drained(nodes: int) -> int:
    """Return how many nodes checks may have drained at once. More suggest one common cause."""
    return max(1, nodes // 10)
