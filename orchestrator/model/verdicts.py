"""A gate's pairs, and the verdicts of any comparison."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from statistics import median
from typing import Any, Self

from benchfleet.agent.errors import BenchfleetError
from benchfleet.agent.metrics import TIME, Metric
from benchfleet.agent.projects.messages import Failure, SuiteCase
from benchfleet.kernels.catalog import matches
from benchfleet.orchestrator.model.explanations import Explanation
from benchfleet.orchestrator.model.options import DEFAULT_THRESHOLD
from benchfleet.orchestrator.model.results import case_title
from benchfleet.orchestrator.model.sides import Period

BASE, HEAD = 0, 1
Pairs = tuple[tuple[float, float], ...]  # Seconds on base and on head, for each process pair.
TrialKey = tuple[str, str]  # A case, and the name of a metric.


@dataclass(frozen=True)
class GateSettings:
    threshold: float = DEFAULT_THRESHOLD
    thresholds: tuple[tuple[str, float], ...] = ()  # By pattern.
    on: tuple[str, ...] = ()  # One node for each selector.
    allow: tuple[str, ...] = ()
    budget: float = 600  # Seconds of measuring on each node.
    shard: tuple[int, int] = (1, 1)
    bisecting: bool = False
    strict: bool = False  # An inconclusive or removed case fails the gate.
    explain: int = 0  # So many of the worst regressions are profiled.
    changed: bool = False  # Cases that cannot reach the change are left out.

    def with_threshold(self, threshold: float | None, metrics: Sequence[str]) -> Self:
        """Apply a command's own threshold: to first metrics, and to those that it names."""
        if threshold is None:
            return self
        own = {f"* ({name})": threshold for name in metrics}
        thresholds = tuple((dict(self.thresholds) | own).items())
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
        pattern.endswith(own) and matches(pattern.removesuffix(own), case) for own in suffixes
    )


@dataclass(frozen=True)
class Trial:
    """One metric of one case in a gate, on one node. Each pair gives log(head ÷ base)."""

    case: str
    base: SuiteCase | None
    head: SuiteCase | None
    metric: Metric = TIME
    failure: Failure | None = None
    screening: tuple[float, ...] = ()
    confirming: tuple[float, ...] = ()
    alpha: float | None = None  # Its share of the error rate, once it is a suspect.
    base_values: tuple[float, ...] = ()  # One for each process.
    head_values: tuple[float, ...] = ()
    seconds: float = 0
    glaring_pairs: int | None = None  # Planned for an early confirmation; 0 once that has failed.
    first_calls: Pairs = ()
    until_first_calls: Pairs = ()
    alone: bool = False  # Its first calls differ, so no other case shares its processes.
    real_times: Pairs = ()
    warning: str | None = None
    watched: bool = False  # Nobody asked for this mean. If it has grown, its case's row shows it.
    unreached: bool = False  # Its case uses nothing that has changed.
    usual_spread: float | None = None  # Of one pair, in this node's last gates.
    absent: bool = False  # Neither side reports this counter.
    note: str | None = None  # What the two listings showed, such as its name on base.

    @property
    def key(self) -> TrialKey:
        return self.case, self.metric.name

    @property
    def listed(self) -> SuiteCase:
        return self.head or self.base or SuiteCase(self.case, "")

    @property
    def pair_seconds(self) -> float:
        """The time that one pair takes. It is never zero, so that it can divide."""
        return max(self.seconds / max(1, len(self.head_values)), 1e-6)

    def threshold(self, settings: GateSettings) -> float:
        level = median(self.base_values) if self.base_values else 0
        relative = settings.threshold_of(self.case, self.metric)
        if self.watched:  # Whoever accepts a larger change in time accepts it in the mean too.
            relative = max(relative, settings.threshold_of(self.case))
        return self.metric.threshold_at(level, relative)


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
class CaseVerdict:
    case: str
    suite: str
    metric: Metric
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
    p_value: float | None = None  # Without pairs: that of a change beyond the threshold.
    confidence: float | None = None  # Of the interval from `low` to `high`.
    doubtful: bool = False  # A result on one side was measured on a disturbed machine.
    project: str | None = None
    params: Mapping[str, Any] = field(default_factory=dict, compare=False)  # As a Series has them.
    # The rest are a paired gate's.
    threshold: float | None = None
    pairs: int | None = None
    allowed: bool = False
    basis: str = "samples"  # What its figures are of; or "first call", "real time" or "mean".
    edited: bool = False  # The benchmark itself differs between the sides.
    output: str = ""  # The end of what a broken case printed.

    @property
    def title(self) -> str:
        return case_title(self.case, self.metric)

    @property
    def is_compared(self) -> bool:
        """Whether both sides have the case, or the second fails in it."""
        return self.verdict not in (Verdict.NEW, Verdict.REMOVED)


@dataclass(frozen=True)
class SuiteMean:
    """The geometric mean of a suite's changes, as cost: a rate that fell counts as a rise."""

    suite: str
    change: float | None
    cases: int
    left_out: int
    project: str | None = None


@dataclass(frozen=True)
class Comparison:
    cases: Sequence[CaseVerdict]  # Worst first.
    verdict: Verdict
    suites: Sequence[SuiteMean]
    error: BenchfleetError | None  # Why a gate with these verdicts fails, unless by a regression.
    problem: str | None  # What fails it as a whole, apart from any one case.
    differences: Sequence[str] = ()
    left_out: Mapping[str, str] = field(default_factory=dict)  # Suite or case → the reason.
    title: str | None = None
    run: int | None = None  # A gate's.
    explanations: Sequence[Explanation] = ()
    reproduce: str | None = None  # If it failed, the command that repeats that on another machine.
    of_machines: bool = False  # It sets two nodes against each other.
    periods: Sequence[Period] = ()  # Of its run, or of each side.

    @property
    def projects(self) -> list[str]:
        """The projects of its cases, from the one with the worst."""
        return list(dict.fromkeys(case.project for case in self.cases if case.project))

    @property
    def passed(self) -> bool:
        return not self.error and self.verdict != Verdict.REGRESSED

    @property
    def left_out_cases(self) -> list[dict[str, str]]:
        return [{"name": name, "reason": reason} for name, reason in self.left_out.items()]


@dataclass(frozen=True)
class Commit:
    revision: str
    subject: str
    note: str | None  # Why it was stepped over.


@dataclass(frozen=True)
class Culprit:
    """What a bisection found."""

    commits: Sequence[Commit]  # Oldest first. More than one if no test could tell them apart.
    before: str  # The last commit that was found to be without the change.
    step: CaseVerdict  # From there to the last of the commits.
    whole: CaseVerdict  # From one end to the other.
    skipped: Mapping[str, str]

    @property
    def candidates(self) -> list[str]:
        return [commit.revision for commit in self.commits]

    @property
    def revision(self) -> str | None:
        return None if self.commits[1:] else self.commits[0].revision

    @property
    def range(self) -> str:
        return f"{self.before}..{self.commits[-1].revision}"
