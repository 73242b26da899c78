"""How machines stand to each other, and to their own limits."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from benchfleet.orchestrator.model.nodes import Lag
from benchfleet.orchestrator.model.results import Result, ResultSet

_TIE = 1.01  # No machine repeats a run more closely than this.


class Scope(StrEnum):
    CORE = "per core"
    MACHINE = "per machine"


@dataclass(frozen=True)
class Standing:
    """The nodes' scores in one kind of work."""

    scores: Mapping[str, float]  # Each node's geometric mean, over the median node's.
    cases: frozenset[Hashable]  # Those that are ok on all of these nodes.
    left_out: int  # The number of other cases.
    unranked: tuple[str, ...] = ()  # The nodes that have too few of the cases for a score.
    doubtful: frozenset[str] = frozenset()  # The nodes with a doubtful result among the cases.

    @property
    def leaders(self) -> list[str]:
        """The best node, and any that ties with it."""
        best = max(self.scores.values(), default=0)
        ranked = sorted(self.scores, key=lambda node: (-self.scores[node], node))
        return [node for node in ranked if self.scores[node] * _TIE >= best]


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


@dataclass(frozen=True)
class Speeds:
    rows: Sequence[Speed]
    unranked: Mapping[str, Sequence[str]] = field(default_factory=dict)  # Nodes, by kind of work.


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
    lag: Lag | None = None


Ceilings = Mapping[str, Result | None]  # One node's memory bandwidth and peaks, by their names.
