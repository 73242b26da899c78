"""The runs and changes that a lab can be asked for. Over HTTP, each is the body of a request."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from benchfleet.orchestrator.model.access import Scope
from benchfleet.orchestrator.model.alerts import Decision
from benchfleet.orchestrator.model.nodes import NodeMode
from benchfleet.orchestrator.model.options import (
    CheckOptions,
    GateOptions,
    Patterns,
    ProfileOptions,
    RankOptions,
    RunOptions,
)
from benchfleet.orchestrator.model.parameters import Option
from benchfleet.orchestrator.model.runs import Source
from benchfleet.orchestrator.model.values import Lifetime, PositiveSeconds, Text, Texts


@dataclass(frozen=True, kw_only=True)
class FromCheckout:
    checkout: Annotated[Text, Field(description="The folder that the sources came from.")] = ""
    web_address: Annotated[Text | None, Field(description="That of their repository.")] = None


@dataclass(frozen=True, kw_only=True)
class Attended:
    holder: Annotated[
        Text | None,
        Field(description="Any unique text. With it, the run is cancelled unless it is attended."),
    ] = None


@dataclass(frozen=True, kw_only=True)
class NewRun(FromCheckout, RunOptions):
    """A run of a snapshot, of a git URL, or else of the built-in suites."""

    source: Source | None = None
    repository: Annotated[Text | None, Option("A git repository, to fetch and measure.", "URL")] = (
        None
    )
    branch: Annotated[Text | None, Option("That repository's. Default: its HEAD.", "NAME")] = None


@dataclass(frozen=True, kw_only=True)
class NewGate(Attended, FromCheckout, GateOptions):
    base: Source
    head: Source
    kind: Annotated[
        Literal["gate", "bisect", "explain"],
        Field(description="The others are the pairs that those commands need. They gate nothing."),
    ] = "gate"


@dataclass(frozen=True, kw_only=True)
class NewProfile(Attended, FromCheckout, ProfileOptions):
    """A profile of one case in one revision."""

    source: Source


@dataclass(frozen=True, kw_only=True)
class NewRanking(Attended, FromCheckout, RankOptions):
    """A ranking of a snapshot's cases, or else of built-in ones."""

    source: Source | None = None


@dataclass(frozen=True, kw_only=True)
class NewCheck(CheckOptions):
    """A check of nodes' parts."""


@dataclass(frozen=True)
class GateCase:
    case: Text
    metric: Text
    node: Text
    metric_source: Text | None = None


@dataclass(frozen=True, kw_only=True)
class NewExplanations(Attended):
    """Profiles of both sides of some cases that a gate has measured."""

    gate: int
    cases: Annotated[tuple[GateCase, ...], Field(min_length=1, max_length=1000)]
    budget: Annotated[
        PositiveSeconds | None, Field(description="Seconds. Default: as many as a gate takes.")
    ] = None


@dataclass(frozen=True)
class Retry:
    """A run like an ended one, on the nodes that did not finish; or, if all did, on all."""

    run: int


Order = NewRun | NewGate | NewProfile | NewRanking | NewCheck | NewExplanations | Retry


@dataclass(frozen=True)
class Cancellation:
    reason: Text = "by request"


@dataclass(frozen=True)
class RunIds:
    runs: tuple[int, ...]


@dataclass(frozen=True)
class AlertUpdate:
    state: Annotated[Decision | None, Field(description="It needs the scope admin.")] = None
    note: Annotated[str | None, Field(max_length=2000)] = None


@dataclass(frozen=True)
class Search:
    patterns: Patterns = ()


@dataclass(frozen=True)
class Renaming:
    old: Text
    new: Text
    project: Text | None = None


@dataclass(frozen=True)
class ModeChange:
    names: Texts
    mode: NodeMode


@dataclass(frozen=True)
class Named:
    name: Text


@dataclass(frozen=True)
class NewSchedule:
    name: Text
    cron: Text
    timezone: Text = "UTC"
    run: NewRun = NewRun()
    check: Annotated[NewCheck | None, Field(description="In place of a run.")] = None


@dataclass(frozen=True)
class NewToken:
    name: Text
    scope: Scope
    sha256: Annotated[
        str,
        Field(pattern="^[0-9a-f]{64}$", description="That of a random secret, which you keep."),
    ]
    projects: Texts = ()
    expires: Annotated[Lifetime | None, Field(description="Seconds. Default: never.")] = None
