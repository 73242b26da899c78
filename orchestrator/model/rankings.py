"""Which of some competitors is fastest, on each CPU."""

from collections.abc import Sequence
from dataclasses import dataclass

from benchfleet.agent.setups import LevelUsed
from benchfleet.orchestrator.model.problems import Error
from benchfleet.orchestrator.model.public import MetricByName, OfMetric, Public, derived


@dataclass(frozen=True, kw_only=True)
class Ranked(OfMetric):
    """One competitor of a group, on one node."""

    node: str
    cpu: str | None
    group: str
    entry: str
    rank: int | None = None  # Ties share one. Without one, `reason` says why.
    change: float | None = None  # Against the best, with its 90% interval.
    low: float | None = None
    high: float | None = None
    value: float | None = None
    metric: MetricByName
    case: str
    cpu_name: str | None = None
    pairs: int | None = None
    reason: str | None = None
    isa: LevelUsed | None = None


@dataclass(frozen=True)
class Winner:
    """The entry that a dispatcher should take for a group, on one kind of CPU."""

    group: str
    cpu: str | None
    cpu_name: str | None
    winner: str
    ties: Sequence[str]  # Other entries that would do as well.
    nodes: Sequence[str]
    # Features that tell the CPUs with this winner from the others.
    has: Sequence[str] = ()
    lacks: Sequence[str] = ()
    separated: bool = True  # If not, features are not enough, and a dispatcher needs the model.
    agreed: bool = True  # It is first on every node with this CPU.


@dataclass(frozen=True)
class Ranking(Public):
    run: int
    title: str
    threshold: float
    entries: Sequence[Ranked]  # By node and group, the best first.
    winners: Sequence[Winner]
    chosen: str | None
    error: Error | None  # Why not all is ranked.

    @property
    def losses(self) -> list[Ranked]:
        """The chosen entry, wherever it is clearly slower than the best."""
        return [row for row in self.entries if row.entry == self.chosen and (row.rank or 1) > 1]

    @derived
    def passed(self) -> bool:
        return not (self.error or self.losses)
