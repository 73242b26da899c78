"""What the coordinator asks of a node for a project, and what it gets back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Protocol

from benchfleet.agent.measure.messages import Measurement, Status
from benchfleet.agent.metrics import ALL, FIRST, TIME, Metric

if TYPE_CHECKING:
    from benchfleet.agent.projects.config import Suite


@dataclass(frozen=True)
class Recipe:
    """One revision, with what its benchfleet.toml says for one node."""

    project: str
    title: str  # For messages.
    snapshot: str
    build: str | None
    build_timeout: float
    env: Mapping[str, str]
    suites: "tuple[Suite, ...]"
    case_timeout: float = 180  # For a suite that gives none.
    checkout: str = ""  # Where the user has the repository. No module may come from there.
    install: tuple[str, ...] = ()
    tag: str | None = None  # The latest that names a version.
    archive: bytes | None = field(default=None, repr=False)  # Unless the node should have it.
    build_label: str = ""
    commit: str | None = None  # That it is, or that the working tree is on.


class Step(Protocol):
    """Runs one command of a build, in the tree. With `read`, it returns what that printed."""

    def __call__(self, command: Sequence[str], *, read: bool = False) -> str: ...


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

    def choose_metrics(self, asked: Sequence[str]) -> dict[str, Metric | None]:
        """Return the metrics asked for, or else the suite's, with None for any that it lacks."""
        groups, chosen = {ALL: self.metrics, FIRST: self.metrics[:1]}, dict[str, Metric | None]()
        for word in asked or (FIRST, *self.configured):
            named = groups.get(word) or [own for own in self.metrics if own.is_named(word)]
            chosen |= {own.name: own for own in named} if named else dict.fromkeys([word])
        return chosen

    def why_not(self, metric: str) -> str:
        reason = self.lacking.get(metric)
        return f"cannot measure {metric}: {reason or 'this kind of suite does not have it'}"

    def brief(self) -> "SuiteCase":
        """Return the case without its further metrics, which only the choice among them needs."""
        return replace(self, metrics=self.metrics[:1], configured=(), lacking={})


@dataclass(frozen=True)
class Listing:
    sides: tuple[tuple[SuiteCase, ...], ...] = ()
    failure: str | None = None  # Of a build.


@dataclass(frozen=True)
class CaseRequest:
    sides: tuple[SuiteCase | None, ...]  # As each recipe has the case. Head is the last.
    metric: Metric = TIME  # Every side reports in its unit.
    passes: int = 1
    alone: bool = False  # No other case may run in its process before it.
    budget: float = 1e9  # A gate's seconds, in which the case's fewest pairs have to fit.

    @property
    def case(self) -> SuiteCase:
        return next(side for side in reversed(self.sides) if side)


@dataclass(frozen=True)
class ProjectRound:
    recipes: tuple[Recipe, ...]
    cases: tuple[CaseRequest, ...] = ()
    seconds: float = 1e9  # After which it starts no more of them.


@dataclass(frozen=True)
class Failure:
    side: int
    status: Status
    reason: str
    output: str = ""
    unmeasured: bool = False  # Nothing is broken, yet the case must not pass.


@dataclass
class CaseTiming:
    """The answer to one CaseRequest."""

    request: CaseRequest
    passes: list[list[Measurement]] = field(default_factory=list)  # For each pass, each side's.
    seconds: float = 0
    failure: Failure | None = None
