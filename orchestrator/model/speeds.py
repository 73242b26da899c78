"""How machines stand to each other, and to their own limits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from benchfleet.orchestrator.model.nodes import Node
from benchfleet.orchestrator.model.results import Result, ResultSet
from benchfleet.orchestrator.model.wording import joined

_TIE = 1.01  # No machine repeats a run more closely than this.


class Scope(StrEnum):
    CORE = "per core"
    MACHINE = "per machine"


@dataclass(frozen=True)
class Standing:
    """The ranking of machines in one kind of work."""

    work: str
    scope: Scope
    project: str | None  # None for the built-in suites.
    cases: Sequence[str]  # A machine is ranked only if it has them all,
    revision: str | None  # at this revision.
    speeds: Mapping[str, Sequence[float]]  # Each ranked node's, in the order of the cases.
    scores: Mapping[str, float]  # Their geometric means over the median node's, the best first.
    unranked: Mapping[str, str]  # Each other node that has results of this work, with the reason.
    doubtful: frozenset[str]  # The nodes with a doubtful result among the cases.
    cores_used: Mapping[str, int]  # By node, the fewest in the cases that take all cores.
    warning: str = ""  # If the ranked results come from different versions of the kernels.
    variant: str = ""  # For a work's second ranking, how it differs from the first: "at 1a2b3c".

    @property
    def title(self) -> str:
        return joined(self.work, self.variant, by=" ")

    @property
    def median(self) -> str:
        """The node whose score is 1. Of two in the middle, it is the slower."""
        return list(self.scores)[len(self.scores) // 2]

    def ran_on_some_cores(self, node: Node) -> bool:
        """Return whether a node's figure for all cores was measured on fewer than it has."""
        return 0 < self.cores_used.get(node.name, 0) < node.performance_cores

    @property
    def leaders(self) -> list[str]:
        """The best node, and any that ties with it."""
        best = max(self.scores.values(), default=0)
        return [node for node, score in self.scores.items() if score * _TIE >= best]


@dataclass(frozen=True)
class Speed:
    """A ratio of speeds, where above 1 is faster, with its 95% interval if it has one."""

    name: str  # A case, or a kind of work.
    of: str  # A node, a feature or an instruction-set level.
    value: float
    low: float | None = None
    high: float | None = None
    scope: Scope | None = None
    basis: str = ""  # What it is a mean over, or is set against.
    doubtful: bool = False  # It draws on a result from a disturbed machine.
    base_result: float | None = None  # For one case: the two values that it is the ratio of.
    result: float | None = None
    unit: str | None = None


@dataclass(frozen=True)
class Speeds:
    rows: Sequence[Speed]
    standings: Sequence[Standing] = ()  # Those that the rows come from, or would have.


@dataclass(frozen=True)
class Roofline:
    peak: float  # f32 operations a second.
    slopes: Mapping[str, float]  # The bandwidth of "cache" and of "memory".
    kernels: Sequence[tuple[Result, float]]  # Each product, with its operations per byte.


@dataclass(frozen=True)
class GpuRoofline:
    """A GPU's roofs are the best results of any back end or library, not its maker's figures."""

    place: str  # "gpu", "gpu2" and so on.
    name: str
    bandwidth: Result | None  # A copy that passes its cache.
    products: Mapping[str, Result]  # The fastest of each type.
    kernels: Sequence[tuple[Result, float]]  # Each product, with its operations per byte.

    @property
    def caution(self) -> str | None:
        if self.products.keys() - {"f32"}:
            return None
        return (
            f"{self.place} has no result from its matrix units, which may be ten times as fast. "
            "Install PyTorch for it, and run: benchfleet run matmul/torch/device=all"
        )


@dataclass(frozen=True)
class MachineLimits:
    """One machine's built-in results, arranged for its page."""

    latest: ResultSet
    usual: Sequence[Result]  # Those of one scope, with no other setting.
    roofline: Roofline | None
    speedups: Mapping[str, Mapping[int, float]]  # By case, then by thread count.
    twins: Speeds
    gpus: Sequence[GpuRoofline] = ()
    notes: Sequence[str] = ()  # On results that should not be read as of one machine and code.


Ceilings = Mapping[str, Result | None]  # One node's memory bandwidth and peaks, by their names.


@dataclass(frozen=True)
class MachineComparison:
    """Some machines, each against one baseline."""

    speeds: Speeds  # By kind of work.
    compared: Sequence[Result]  # Each node's results, at the revisions that it shares.
    shared: Sequence[Result]  # The baseline's results of the cases that another node has too.
    broken: Sequence[Result]  # Among every node's latest.
    environments: Mapping[str, Mapping[str, str]]  # By node: that of its last compared result.
    ceilings: Mapping[str, Ceilings]  # By node.
