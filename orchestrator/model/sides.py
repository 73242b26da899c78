"""The two sides of a comparison of stored results: what can be chosen, and when it was measured."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from benchfleet.orchestrator.model.results import Result


@dataclass(frozen=True)
class Candidate:
    """A revision or a run that has results."""

    name: str  # A revision's name, or a run's number.
    project: str
    position: int | None  # A revision's, in commit order.
    measured_at: datetime  # For the first time.
    revision: str | None
    subject: str | None  # Of the revision's commit.
    origin: str | None  # A revision's branch; a run's schedule, or else its kind.
    in_history: bool  # It is neither of a side branch nor of a dirty tree.

    @property
    def date(self) -> datetime:
        """The time of its commit, or else of its first results."""
        return datetime.fromtimestamp(self.position, UTC) if self.position else self.measured_at


@dataclass(frozen=True)
class Choices:
    """The revisions or runs of one project, and the two that are compared unless others are."""

    projects: Sequence[str]  # All that have two or more.
    project: str
    candidates: Sequence[Candidate]  # Newest first.
    old: str
    new: str
    full_names: Mapping[str, str]  # Of those that were asked for, perhaps by a short hash.
    may_be_comparable: bool = True  # If not, no pair with a case in common was found.


@dataclass(frozen=True)
class Period:
    """When something was measured."""

    what: str  # "run 41", "revision 1a2b3c", or a node.
    first: datetime
    last: datetime

    @classmethod
    def of(cls, what: str, results: Sequence[Result]) -> Self:
        times = [result.measured_at for result in results]
        return cls(what, min(times), max(times))
