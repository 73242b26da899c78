"""What users can ask for. A field here is an option of the commands, of HTTP and of Python."""

import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field

from benchfleet.agent.errors import BadInput
from benchfleet.agent.measure.messages import CASE_TIMEOUT
from benchfleet.agent.metrics import ALL, METRICS
from benchfleet.kernels.catalog import matches, suggestion
from benchfleet.kernels.vector.target import LEVEL_NAMES
from benchfleet.orchestrator.model.parameters import Option, also_named
from benchfleet.orchestrator.model.values import (
    DATE,
    PERCENT,
    SHARD,
    THREAD_COUNTS,
    TIME,
    End,
    Flag,
    Id,
    Levels,
    Names,
    PositiveSeconds,
    PositiveShare,
    Seconds,
    Shard,
    Share,
    Start,
    Text,
    Texts,
    ThreadCounts,
    TimeAsText,
)

BUILT_IN = "benchfleet"  # The project of the built-in suites.
USUAL_MAIN_BRANCHES = ("main", "master", "trunk")
DEFAULT_THRESHOLD = 0.02
Unmatched = Mapping[str, str | None]  # Each pattern that takes in no case → what may be meant.

_PATTERNS = "Case names, prefixes of whole segments, or globs."
_BUDGET = "Measure undecided cases for this long. Default: [gate]'s, or six pairs each and 10m."
_THRESHOLD = "The least change that counts. Default: [gate]'s, or 2%."
_LEVELS = f"{', '.join(LEVEL_NAMES)}, best or all. One can drop a feature, as in avx2-novnni."
Patterns = Annotated[Texts, Option(_PATTERNS, "[PATTERN]...", "pattern", positional=True)]
Selector = Annotated[
    Text,
    Option("Which nodes, as in arch=aarch64,dotprod,rack=a.", "SELECTOR", "on"),
    also_named("on", "selector"),
]
Budget = Annotated[PositiveSeconds | None, Option(_BUDGET, TIME)]
Threshold = Annotated[Share | None, Option(_THRESHOLD, PERCENT)]
OfflineWait = Annotated[Seconds, Option("Wait this long for an offline node.", TIME)]
OnePerCpu = Annotated[Flag, Option("Take one node of each kind of cpu.")]
Chosen = Annotated[
    Text | None, Option("Exit 1 if this entry is clearly slower than the best.", "ENTRY")
]


class Profile(StrEnum):
    QUICK = "quick"
    FULL = "full"


@dataclass(frozen=True, kw_only=True)
class Cases:
    patterns: Patterns = ()
    metrics: Annotated[  # By default, those that each suite asks for.
        Names, Option(f"{', '.join(METRICS)} or {ALL}. It may be repeated.", "NAME", "metric")
    ] = ()


@dataclass(frozen=True, kw_only=True)
class Timeout:
    case_timeout: Annotated[
        PositiveSeconds,
        Option("Stop a case that runs longer than this.", TIME, "timeout"),
        also_named("timeout", "case_timeout"),
    ] = CASE_TIMEOUT


@dataclass(frozen=True, kw_only=True)
class Setups:
    isa: Annotated[Levels, Option(_LEVELS, "LEVEL,...")] = ()
    variants: Annotated[
        Names, Option("Names of a project's [[variant]] tables, or all.", "NAME,...", "variant")
    ] = ()


@dataclass(frozen=True, kw_only=True)
class OnNodes(Setups, Timeout, Cases):
    """What any kind of run is told."""

    offline_wait: OfflineWait = 600
    only_nodes: Annotated[Texts, Field(description="Leave out every node but these.")] = ()


@dataclass(frozen=True, kw_only=True)
class Selection(OnNodes):
    """The cases, metrics and nodes of a run."""

    selector: Selector = ""
    one_per_cpu: OnePerCpu = False


@dataclass(frozen=True, kw_only=True)
class KernelSettings:
    profile: Annotated[Profile, Option("The built-in cases to run when no pattern is given.")] = (
        Profile.QUICK
    )
    threads: Annotated[ThreadCounts, Option("Thread counts.", THREAD_COUNTS)] = ()


@dataclass(frozen=True, kw_only=True)
class Effort:
    """How long a run goes on, once each case has had its fewest rounds."""

    precision: Annotated[
        PositiveShare, Option("A case with a wider interval gets more rounds.", PERCENT)
    ] = 0.03
    time_limit: Annotated[
        Seconds | None,
        Option("Add no such rounds after this time. Default: 48s for the quick profile.", TIME),
    ] = None


@dataclass(frozen=True, kw_only=True)
class RunOptions(Effort, KernelSettings, Selection):
    """How a run measures the built-in suites, or a project."""

    def refuse_built_in_settings(self) -> None:
        """Refuse the settings that a run of a project has no use for."""
        defaults = vars(KernelSettings())
        if given := [name for name, default in defaults.items() if getattr(self, name) != default]:
            raise BadInput(
                f"only the built-in suites take the {' and '.join(given)} option: leave that out, "
                "since a project's benchfleet.toml says how it is measured"
            )


@dataclass(frozen=True, kw_only=True)
class Revisions:
    """Which commits of a checkout a run measures."""

    revision: Annotated[
        Text | None,
        Option("A project's commit, or each of A..B. Default: the working tree.", "REV"),
    ] = None
    branch: Annotated[
        Text | None,
        Option("The branch that the commit is on, if the checkout is detached.", "NAME"),
    ] = None


@dataclass(frozen=True, kw_only=True)
class JudgeOptions(Cases):
    """How a gate, or a stored run, is judged."""

    threshold: Threshold = None
    allow: Annotated[
        Texts, Option("Let these cases pass, even if slower or not measured.", "PATTERN")
    ] = ()
    strict: Annotated[Flag, Option("Fail if any case is inconclusive or removed.")] = False


@dataclass(frozen=True, kw_only=True)
class GateOptions(OnNodes, JudgeOptions):
    """What a user sets for a gate, over the project's `[gate]`."""

    budget: Budget = None
    on: Annotated[Texts, Option("Measure on one node for each that is given.", "SELECTOR")] = ()
    changed: Annotated[Flag, Option("Leave out cases that cannot reach the change.")] = False
    shard: Annotated[Shard, Option("Take every Nth case.", SHARD)] = (1, 1)
    explain: Annotated[
        Annotated[int, Field(ge=0, le=1000)] | None,
        Option("Profile so many regressions. Default: [gate]'s, or 3.", "N"),
    ] = None


@dataclass(frozen=True, kw_only=True)
class OneCase(Setups, Timeout):
    case: Annotated[Text | None, Option("The case's name.", "CASE", positional=True)] = None
    metric: Annotated[
        Text | None, Option("Such as memory. Default: the case's first, or an alert's.", "NAME")
    ] = None
    selector: Selector = ""

    @property
    def patterns(self) -> tuple[str, ...]:
        return (self.case,) if self.case else ()

    @property
    def metrics(self) -> tuple[str, ...]:
        return (self.metric,) if self.metric else ()

    @property
    def on(self) -> tuple[str, ...]:
        return (self.selector,) if self.selector else ()


@dataclass(frozen=True, kw_only=True)
class BisectOptions(OneCase):
    good: Annotated[Text | None, Option("A commit before the change.", "REV")] = None
    bad: Annotated[Text | None, Option("A commit after the change.", "REV")] = None
    alert: Annotated[Id | None, Option("Take the case, the ends and the node from it.", "ID")] = (
        None
    )
    threshold: Threshold = None
    budget: Budget = None


@dataclass(frozen=True, kw_only=True)
class ProfileOptions(OneCase):
    budget: Annotated[PositiveSeconds | None, Option("Profile for this long.", TIME)] = None


@dataclass(frozen=True, kw_only=True)
class RankOptions(Setups, Timeout):
    competitors: Annotated[
        Text | None,
        Option("Cases, with {} where their names differ.", "PATTERN", positional=True),
    ] = None
    chosen: Chosen = None
    threshold: Annotated[Share, Option("Entries that differ by less tie.", PERCENT)] = (
        DEFAULT_THRESHOLD
    )
    budget: Annotated[
        PositiveSeconds | None,
        Option("Measure for this long. Default: six pairs each and 10m.", TIME),
    ] = None
    selector: Selector = ""
    one_per_cpu: OnePerCpu = False


@dataclass(frozen=True, kw_only=True)
class CheckSettings:
    parts: Annotated[
        Names, Option("Only cores, memory, disk or links. Default: all.", "PART,...", "part")
    ] = ()
    soak: Annotated[
        PositiveSeconds | None,
        Option("Then load all cores for so long, to test the cooling.", TIME),
    ] = None
    drain: Annotated[Flag, Option("Drain a node that is faulty twice running.")] = False
    accept: Annotated[Flag, Option("Forget the nodes' past, as after a change that was meant.")] = (
        False
    )
    disk: Annotated[
        Text | None, Option("Test the disk of this folder. Default: that of the cache.", "FOLDER")
    ] = None
    specification: Annotated[
        dict[Text, Annotated[float, Field(gt=0, le=1e30)]],
        Field(max_length=1000, description="Figures to reach, by a key like memory/bandwidth."),
    ] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class CheckOptions(CheckSettings):
    selector: Selector = ""
    offline_wait: OfflineWait = OnNodes.offline_wait


@dataclass(frozen=True)
class RankQuery:
    chosen: Chosen = None


@dataclass(frozen=True, kw_only=True)
class ResultQuery(Cases):
    """Each series' latest result; or all those of a run or a span of time."""

    selector: Selector = ""
    run: Annotated[Id | None, Option("The results of one run.", "ID")] = None
    every: Annotated[Flag, Option("Every result, not only the latest.", name="all")] = False
    since: Annotated[
        Start | None, Option("Every result from then on: 2027-01-31 (UTC), or 7d ago.", DATE)
    ] = None
    until: Annotated[
        End | None, Option("Every result up to then. A date includes its whole day.", DATE)
    ] = None
    environment: Annotated[Flag, Option("Add each result's environment to JSON or CSV.")] = False
    samples: Annotated[Flag, Option("Add each result's raw samples to JSON or CSV.")] = False


@dataclass(frozen=True)
class NodeQuery:
    selector: Selector = ""


class Compared(StrEnum):
    NODES = "nodes"
    REVISIONS = "revisions"
    RUNS = "runs"
    DATES = "dates"
    ENVIRONMENTS = "environments"


@dataclass(frozen=True, kw_only=True)
class CompareOptions(Cases):
    threshold: Annotated[Share, Option("Smaller changes do not count.", PERCENT)] = (
        DEFAULT_THRESHOLD
    )
    project: Annotated[Text | None, Option("Compare only this project's cases.", "NAME")] = None
    selector: Selector = ""


@dataclass(frozen=True)
class Place:
    """Where to measure. With no fleet, that is this machine in any case."""

    local: Annotated[Flag, Option("Measure this machine, even if there is a fleet.")] = False
    node: Annotated[
        Text | None, Option("Store its results under this name. Default: the host's.", "NAME")
    ] = None
    target: Annotated[
        Text | None, Option("Measure ssh://HOST or qemu:ARCH[:CPU], from this machine.", "TARGET")
    ] = None

    @property
    def is_here(self) -> bool:
        """Whether this machine carries the run out, even if there is a fleet."""
        return self.local or self.target is not None


@dataclass(frozen=True)
class ImportOrigin:
    """What a user says of a file's results. With other values, the file is another measurement."""

    project: Annotated[Text | None, Option('Default: the file\'s, else "imported".')] = None
    node: Annotated[Text | None, Option("Default: the file's, else this host's name.")] = None
    revision: Annotated[Text | None, Option("Default: the file's.")] = None
    time: Annotated[TimeAsText | None, Option("Default: the file's, else now.")] = None


@dataclass(frozen=True)
class ImportOptions:
    """The options of an import that a second import of the same file can correct."""

    branch: Annotated[Text | None, Option("A side branch's results feed no history.")] = None
    main_branch: Annotated[
        Text | None, Option("The project's from now on. Default: main, master or trunk.")
    ] = None
    here: Annotated[Flag, Option("The results are from this machine: add its cpu.")] = False
    decimal: Annotated[
        Literal[".", ","] | None, Option("The decimal mark, if a CSV does not show it.")
    ] = None
    dates: Annotated[
        Literal["dmy", "mdy", "ymd"] | None,
        Option("The order in dates, if a file does not show it."),
    ] = None
    better: Annotated[
        Texts,
        Option(
            "The direction of the cases that match; without a pattern, of those that have none.",
            "[PATTERN=]higher|lower",
        ),
    ] = ()

    def corrected_by(self, later: "ImportOptions") -> "ImportOptions":
        return replace(self, **{name: value for name, value in vars(later).items() if value})


def is_wanted(patterns: Sequence[str], case: str) -> bool:
    """Return whether patterns take in a case. No pattern at all takes in every case."""
    return not patterns or any(matches(pattern, case) for pattern in patterns)


def unmatched(patterns: Sequence[str], cases: Collection[str]) -> Unmatched:
    """Return the patterns that take in none of these cases."""
    lacking = (pattern for pattern in patterns if not any(matches(pattern, case) for case in cases))
    return {pattern: suggestion(pattern, cases) for pattern in lacking}


def advice_on(lacking: Unmatched, command: str = "cases") -> str:
    """Return what may have been meant, as a shell takes it, and the command that lists cases."""
    meant = " ".join(shlex.quote(pattern) for pattern in lacking.values() if pattern)
    return f"({meant and f'did you mean {meant}? '}see: benchfleet {command})"


def no_match(lacking: Unmatched) -> BadInput:
    return BadInput(f"no case matches {' '.join(lacking)} {advice_on(lacking)}")


def the_one_case(pattern: str, cases: Sequence[str], otherwise: Sequence[str] = ()) -> str:
    """Return the case that a pattern names; or, if it matches none, the first of `otherwise`."""
    matching = [pattern] if pattern in cases else [name for name in cases if matches(pattern, name)]
    if len(matching := list(dict.fromkeys(matching))) > 1:
        raise BadInput(f"{pattern} matches {len(matching)} cases: name one, such as {matching[0]}")
    if not (matching or otherwise):
        raise no_match(unmatched([pattern], cases))
    return (matching or otherwise)[0]
