"""A gate's pairs, and the verdicts of any comparison."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from statistics import median
from typing import Annotated, Any, Self

from pydantic import PlainSerializer

from benchfleet.agent.engine.messages import Failure, SuiteCase
from benchfleet.agent.metrics import MEAN, P99, TIME, Metric
from benchfleet.agent.setups import LevelUsed
from benchfleet.kernels.catalog import matches
from benchfleet.orchestrator.model.explanations import Explanation
from benchfleet.orchestrator.model.options import DEFAULT_THRESHOLD
from benchfleet.orchestrator.model.problems import Error
from benchfleet.orchestrator.model.public import (
    MetricByName,
    OfMetric,
    Public,
    derived,
    derived_as,
    internal,
    to_stored,
)
from benchfleet.orchestrator.model.results import case_title
from benchfleet.orchestrator.model.sides import Period

BASE, HEAD = 0, 1
DEFAULT_BUDGET = 600  # Seconds.
BothSides = tuple[float, float]
TrialKey = tuple[str, str]  # A case, and the name of a metric.


@dataclass(frozen=True)
class GateSettings:
    threshold: float = DEFAULT_THRESHOLD
    thresholds: tuple[tuple[str, float], ...] = ()  # By pattern.
    on: tuple[str, ...] = ()  # One node for each selector.
    allow: tuple[str, ...] = ()
    budget: float | None = None  # Seconds of measuring on each node, if the user gave them.
    shard: tuple[int, int] = (1, 1)
    bisecting: bool = False
    strict: bool = False  # An inconclusive or removed case fails the gate.
    explain: int = 0  # So many of the worst regressions are profiled.
    changed: bool = False  # Cases that cannot reach the change are left out.

    @property
    def most_seconds(self) -> float:
        return self.budget or DEFAULT_BUDGET

    def with_threshold(self, threshold: float | None, metrics: Sequence[str]) -> Self:
        """Apply a command's own threshold: to first metrics, and to those that it names."""
        if threshold is None:
            return self
        named = {f"* ({name})": threshold for name in metrics}
        thresholds = tuple((dict(self.thresholds) | named).items())
        return replace(self, threshold=threshold, thresholds=thresholds)

    def threshold_of(self, case: str, metric: Metric = TIME) -> float:
        """Return the threshold of the longest pattern that covers a case, or the usual one."""
        fitting = (pair for pair in self.thresholds if _covers(pair[0], case, metric))
        usual = metric.threshold_or(self.threshold)
        return max(fitting, key=lambda pair: len(pair[0]), default=("", usual))[1]

    def allows(self, case: str, metric: Metric) -> bool:
        return any(_covers(pattern, case, metric) for pattern in self.allow)


def _covers(pattern: str, case: str, metric: Metric) -> bool:
    """Match a case's first metric; or another, if the pattern names it, as `io/* (memory)` does."""
    suffixes = (case_title("", metric), "" if metric.is_first else f" ({metric.short_name})")
    return any(
        pattern.endswith(end) and matches(pattern.removesuffix(end), case) for end in suffixes
    )


FIRST_CALL, REAL_TIME = "first call", "real time"  # Hidden costs, as the `basis` of a verdict.


class Verdict(StrEnum):
    """The verdicts, in order from the worst."""

    BROKEN = "broken"
    REGRESSED = "regressed"
    UNMEASURED = "unmeasured"
    INCONCLUSIVE = "inconclusive"
    IMPROVED = "improved"
    NEW = "new"
    REMOVED = "removed"
    UNCHANGED = "unchanged"


@dataclass(frozen=True)
class CaseVerdict(OfMetric):
    case: str
    suite: str
    metric: MetricByName
    verdict: Verdict
    reason: str | None = None
    node: str = ""
    cpu: str | None = None
    cpu_name: str | None = None
    change: float | None = None
    low: float | None = None
    high: float | None = None
    base: float | None = None  # Each side's value.
    head: float | None = None
    # Without pairs: that of a change beyond the threshold.
    p_value: Annotated[float | None, internal()] = None
    confidence: float | None = None  # Of the interval from `low` to `high`.
    doubtful: bool = False  # A result on one side was measured on a disturbed machine.
    project: str | None = None
    cycles_change: float | None = None  # Between two nodes: the change that is not the clock's.
    # As a Series has them.
    params: Annotated[Mapping[str, Any], internal()] = field(default_factory=dict, compare=False)
    # The rest are a paired gate's.
    threshold: float | None = None
    pairs: int | None = None
    allowed: bool = False
    basis: str = "samples"  # What its figures are of; or the name of a hidden cost.
    edited: bool = False  # The benchmark itself differs between the sides.
    output: str = ""  # The end of what a broken case printed.
    isa: LevelUsed | None = None
    variant: str | None = None

    @property
    def title(self) -> str:
        return case_title(self.case, self.metric)

    @property
    def is_compared(self) -> bool:
        """Whether both sides have the case, or the second fails in it."""
        return self.verdict not in (Verdict.NEW, Verdict.REMOVED)

    def to_explain(self) -> Explanation:
        """Return an explanation that has this verdict's figures, and as yet no functions."""
        metric, note = MEAN if self.basis == MEAN.name else self.metric, None
        if metric == P99:
            note = "the profile is of all calls, and is scaled to the slowest"
        figures = self.base, self.head, self.change, self.low, self.high
        return Explanation(self.case, metric, self.node, *figures, note=note)


@dataclass(frozen=True)
class Pair:
    """What one replicate showed of a trial. Each reading is base's, and then head's."""

    ratio: float  # log(head ÷ base)
    values: BothSides
    shared: bool = False  # Other lanes worked meanwhile.
    isolated: bool = False  # No other case had run in its processes.
    first_call: BothSides | None = None
    until_first_call: BothSides | None = None
    real_time: BothSides | None = None
    mean: BothSides | None = None
    usual: BothSides | None = None  # The values in a median turn, which go with the ratio.

    @property
    def figures(self) -> BothSides:
        """The values that a report shows."""
        return self.usual or self.values


@dataclass(frozen=True)
class Trial:
    """One metric of one case in a gate, on one node."""

    case: str
    base: SuiteCase | None
    head: SuiteCase | None
    metric: Metric = TIME
    tests: int = 1  # The trials of the whole gate, which share its error rate.
    watch_mean: bool = False  # Nobody asked for its mean. If that has grown, its row shows it.
    note: str | None = None  # What the two listings showed, such as its name on base.
    unreached: bool = False  # Its case uses nothing that has changed.
    # The rest is what measuring has shown.
    pairs: tuple[Pair, ...] = ()  # In twos, of which the second had the opposite order.
    has_run: bool = False
    seconds: float = 0
    exclusive: bool = False  # It needs the machine to itself, or is not known to do without.
    absent: bool = False  # Neither side reports this counter.
    failure: Failure | None = None
    warning: str | None = None
    # So far, at the gate's own threshold.
    verdict: Annotated[CaseVerdict | None, PlainSerializer(to_stored)] = None
    decided: bool = False  # It needs no more pairs.

    @property
    def key(self) -> TrialKey:
        return self.case, self.metric.name

    @property
    def listed(self) -> SuiteCase:
        return self.head or self.base or SuiteCase(self.case, "")

    def level(self, side: int) -> float:
        """Return a side's median value."""
        return median(pair.values[side] for pair in self.pairs) if self.pairs else 0

    def threshold(self, settings: GateSettings) -> float:
        relative = settings.threshold_of(self.case, self.metric)
        return self.metric.threshold_at(self.level(BASE), relative)


@dataclass(frozen=True)
class SuiteMean:
    """The geometric mean of a suite's changes, as cost: a rate that fell counts as a rise."""

    suite: str
    change: float | None
    cases: int
    left_out: int
    project: str | None = None


@dataclass(frozen=True)
class LeftOut:
    name: str  # Of a suite, a case or a metric.
    reason: str


@dataclass(frozen=True)
class NotRun:
    """A function that has changed, and that none of a gate's cases ran."""

    function: str
    level: str | None  # One at which a case does run it.


@dataclass(frozen=True)
class Comparison(Public):
    cases: Sequence[CaseVerdict]  # Worst first.
    verdict: Verdict
    suites: Sequence[SuiteMean]
    error: Error | None  # Why a gate with these verdicts fails, unless by a regression.
    problem: str | None  # What fails it as a whole, apart from any one case.
    differences: Sequence[str] = ()
    left_out: Annotated[Mapping[str, str], internal()] = field(default_factory=dict)  # With why.
    title: str | None = None
    run: int | None = None  # A gate's.
    explanations: Sequence[Explanation] = ()
    reproduce: str | None = None  # If it failed, the command that repeats that on another machine.
    of_machines: bool = False  # It sets two nodes against each other.
    periods: Sequence[Period] = ()  # Of its run, or of each side.
    not_run: Sequence[NotRun] = ()

    @property
    def projects(self) -> list[str]:
        """The projects of its cases, from the one with the worst."""
        return list(dict.fromkeys(case.project for case in self.cases if case.project))

    @derived
    def passed(self) -> bool:
        return not self.error and self.verdict != Verdict.REGRESSED

    @derived_as("left_out")
    def omissions(self) -> list[LeftOut]:
        return [LeftOut(name, reason) for name, reason in self.left_out.items()]


@dataclass(frozen=True)
class Commit:
    revision: str
    subject: str
    note: str | None  # Why it was stepped over.


@dataclass(frozen=True)
class Culprit(Public):
    """What a bisection found."""

    # Oldest first. More than one if no test could tell them apart.
    commits: Annotated[Sequence[Commit], internal()]
    before: Annotated[str, internal()]  # The last commit that was found to be without the change.
    step: Annotated[CaseVerdict, internal()]  # From there to the last of the commits.
    whole: Annotated[CaseVerdict, internal()]  # From one end to the other.
    skipped: Mapping[str, str]
    remarks: Sequence[str] = ()  # On further culprits, and on what none accounts for.

    @derived
    def candidates(self) -> list[str]:
        return [commit.revision for commit in self.commits]

    @derived
    def revision(self) -> str | None:
        return None if self.commits[1:] else self.commits[0].revision

    @derived
    def range(self) -> str:
        return f"{self.before}..{self.commits[-1].revision}"

    @derived
    def whole_change(self) -> float | None:
        return self.whole.change
