"""What an experiment is asked to measure, and what it finds.

A *side* is the number of a variant. In a comparison, base is 0 and head is 1.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from benchfleet.agent.measure.messages import Measurement, Status
from benchfleet.agent.metrics import ALL, COUNTER, FIRST, TIME, Metric
from benchfleet.agent.setups import LevelUsed, ending


@dataclass(frozen=True)
class SuiteCase:
    """A case that a revision has; or, if it is not ok, a part of a suite that is not timed."""

    name: str
    suite: str
    address: str = ""  # By which its runner finds it.
    metrics: tuple[Metric, ...] = (TIME,)  # All that its runner can measure.
    configured: tuple[str, ...] = ()  # The metrics that its suite asks for, beside the first.
    status: Status = Status.OK
    reason: str | None = None
    output: str = ""
    sources: Mapping[str, str] = field(default_factory=dict)  # What defines it → a hash of that.
    lacking: Mapping[str, str] = field(default_factory=dict)  # Metric → why this node cannot.
    watch_mean: bool = False  # A gate looks at its mean even when it is not asked to.
    # A hash of its code and parameters, without its name, by which a renamed case is recognised.
    body: str = ""
    note: str | None = None  # What a reader of its verdict should know.
    # On base: head lacks this case, and nothing shows that it was deleted. This says why not.
    missing: str | None = None
    filtered: bool = False  # Its suite's own filter leaves it out.
    process: str = ""  # Cases of one suite that differ in this cannot share a process.
    extra_seconds: float = 0  # That its size explains. It gets them on top of its timeout.
    on_gpu: bool = False  # It is known to need a GPU, before it has run.
    variant: str = ""  # A named one.
    isa: str = ""  # Its level, unless that is left to the CPU.
    level: LevelUsed | None = None  # How that is set.
    unmeasured: bool = False  # It stands for a suite at a level that could not be set.

    @property
    def may_hide_cases(self) -> bool:
        """Whether it is a part that could not be listed, so that any pattern may mean it."""
        return self.status.broken or self.unmeasured

    @property
    def runner(self) -> str:
        """The key of its runner. Each suite has one for each variant and level."""
        return self.suite + ending(self.variant, self.isa)

    def choose_metrics(self, asked: Sequence[str]) -> dict[str, Metric | None]:
        """Return the metrics asked for, or else the suite's, with None for any that it lacks."""
        groups, chosen = {ALL: self.metrics, FIRST: self.metrics[:1]}, dict[str, Metric | None]()
        for word in asked or (FIRST, *self.configured):
            named = groups.get(word) or [metric for metric in self.metrics if metric.is_named(word)]
            chosen |= {metric.name: metric for metric in named} if named else dict.fromkeys([word])
        return chosen

    def why_not(self, metric: str) -> str:
        reason = self.lacking.get(metric)
        return f"cannot measure {metric}: {reason or 'this kind of suite does not have it'}"

    def brief(self) -> "SuiteCase":
        """Return the case without its further metrics, which only the choice among them needs."""
        return replace(self, metrics=self.metrics[:1], configured=(), lacking={})


@dataclass(frozen=True)
class CaseRequest:
    """One metric of one case, and how a replicate is to measure it."""

    sides: tuple[SuiteCase | None, ...]  # As each variant has the case. Head is the last.
    metric: Metric = TIME  # Every side reports in its unit.
    turns: int = 10  # The most that each side gets.
    seconds: float = 0.1  # After which no further turn begins.
    compared: bool = False  # Only the ratio of its sides matters: no value is stored.
    isolated: bool = False  # No other case may run in its process before it.
    by_first_call: bool = False  # Its first call is its only sample.
    means: int = 0  # So many of the batch's replicates also time the mean of many calls.
    budget: float = 1e9  # A gate's seconds, in which the case's fewest replicates have to fit.

    @property
    def case(self) -> SuiteCase:
        return next(side for side in reversed(self.sides) if side)

    @property
    def taken_with(self) -> Metric:
        """The metric whose processes yield this one. Most disturb timing, and have their own."""
        return TIME if self.metric.is_first or self.metric.source == COUNTER else self.metric

    @property
    def group(self) -> tuple[tuple[str, ...], Metric, str]:
        """What is the same for all the requests that can share each side's process."""
        runners = tuple((side or self.case).runner for side in self.sides)
        return runners, self.taken_with, self.case.process


@dataclass(frozen=True)
class Batch:
    """Requests of one group, for one lane. Those at the end are left out if time runs short."""

    requests: Sequence[CaseRequest]
    replicates: int = 1  # Each has the sides in the opposite order to the one before.
    shared: bool = False  # Other lanes work meanwhile, so it keeps to its own core.
    most_seconds: float = 1e9  # After which the first replicate begins no further case.
    least_seconds: float = 0  # For which it goes on after its first case, whatever that took.


@dataclass(frozen=True)
class Failure:
    side: int
    status: Status
    reason: str
    output: str = ""
    unmeasured: bool = False  # Nothing is broken, yet the case must not pass.
    level_unset: bool = False  # That is because its level could not be set.


@dataclass
class CaseTiming:
    """The answer to one CaseRequest: all the replicates of its batch, or a failure."""

    request: CaseRequest
    replicates: list[list[Measurement]] = field(default_factory=list)  # In each, every side's.
    seconds: float = 0
    failure: Failure | None = None
    shared: bool = False  # As its batch was.
