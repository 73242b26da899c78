"""What `serve` has found out about an alert by measuring its commits in pairs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Annotated

from benchfleet.agent.machine.features import FEATURES
from benchfleet.agent.names import short_revision
from benchfleet.orchestrator.model.public import (
    Public,
    derived,
    derived_as,
    internal,
)
from benchfleet.orchestrator.model.wording import counted, joined, name_some

INVESTIGATOR = "benchfleet"  # Its name in runs, notes and the audit log.


class Outcome(StrEnum):
    RUNNING = "running"
    CULPRIT = "culprit"
    MACHINE = "machine"
    ENVIRONMENT = "environment"
    NOT_REPRODUCED = "not reproduced"
    INCONCLUSIVE = "inconclusive"


@dataclass(frozen=True)
class Subject:
    """One case of an alert on one node, as it was when taken up. Detection may move it later."""

    case: str
    metric: str
    node: str
    series: int  # On that node.
    since: float
    until: float
    size: float
    good: str
    bad: str
    wider: tuple[str, str]  # Noise can put a step in the history a little early or late.
    level_before: float
    environment_change: str


@dataclass(frozen=True)
class CpuVerdict:
    """What a commit does on one kind of cpu."""

    cpu_name: str
    features: Annotated[tuple[str, ...], internal(())]
    verdict: str
    node: str | None = None  # These three are None where nothing was measured.
    change: float | None = None
    run: int | None = None


@dataclass(frozen=True)
class GuiltyCommit(Public):
    """A commit that is worse than its parent, in pairs that were run for that question alone."""

    revision: str
    author: str
    subject: str
    case: str  # With its metric, unless that is its first.
    change: float
    low: float | None  # A few pairs can prove a change, and yet give no interval.
    high: float | None
    run: int
    untested: tuple[str, ...] = ()  # Commits just before it, which may be to blame instead.
    edited: bool = False  # It changes the benchmark itself.
    functions: tuple[str, ...] = ()
    cpus: tuple[CpuVerdict, ...] = ()  # The first is the cpu on which it was found.

    @derived
    def feature(self) -> str | None:
        """A feature that every cpu on which it regresses has, and none on which it does not."""
        hit, spared = self._cpus("regressed"), self._cpus("unchanged", "improved")
        telling = (
            name
            for name in FEATURES
            if all(name in cpu.features for cpu in hit)
            if not any(name in cpu.features for cpu in spared)
        )
        return next(telling, None) if hit and spared else None

    def _cpus(self, *verdicts: str) -> list[CpuVerdict]:
        return [cpu for cpu in self.cpus if cpu.verdict in verdicts]

    @property
    def where(self) -> str:
        """Such as "+12.0% on cpus with avx512f, unchanged on the others"."""
        hit, spared = self._cpus("regressed"), self._cpus("unchanged", "improved")
        changes = sorted({cpu.change or 0 for cpu in hit} or {self.change})
        size = " to ".join(dict.fromkeys(f"{end:+.1%}" for end in (changes[0], changes[-1])))
        if self.feature:
            names = f"cpus with {self.feature}"
        elif hit[1:] and len(hit) == len(self.cpus):
            names = f"all {len(hit)} cpus"
        else:
            names = name_some([cpu.cpu_name for cpu in hit])
        parts, rest = [joined(size, names, by=" on ")], [cpu for cpu in self.cpus if cpu not in hit]
        if spared and rest == self._cpus("unchanged"):
            return f"{parts[0]}, unchanged on the others"
        for verdict in dict.fromkeys(cpu.verdict for cpu in rest):
            parts.append(f"{verdict} on {name_some([cpu.cpu_name for cpu in self._cpus(verdict)])}")
        return ", ".join(parts)

    def __str__(self) -> str:
        commit = f'{short_revision(self.revision)} by {self.author}, "{self.subject}"'
        if self.untested:
            others = counted(len(self.untested), "commit")
            commit += f" (or {others} just before it, which could not be measured)"
        functions = self.functions and f"in {', '.join(self.functions)}"
        edited = self.edited and "it edits the benchmark itself"
        return f"{commit}: {joined(f'{self.case} {self.where}', functions, edited, by=', ')}"


@dataclass(frozen=True)
class Investigation(Public):
    outcome: Outcome = Outcome.RUNNING
    # What it is doing; or what it found beside any culprit.
    remarks: Annotated[Sequence[str], internal()] = ()
    culprits: Sequence[GuiltyCommit] = ()
    restored_by: str | None = None  # A later revision that is as fast as before the change.
    subjects: Annotated[Sequence[Subject], internal()] = ()
    # Places in `subjects` whose code is no worse in pairs. That says nothing of other nodes.
    cleared: Annotated[Sequence[int], internal()] = ()
    # Its runs, by the question that each answers; and why no run could be made for a question.
    runs: Annotated[Mapping[str, int], internal()] = field(default_factory=dict)
    refusals: Annotated[Mapping[str, str], internal()] = field(default_factory=dict)
    # A hash of what it knew of the alert when it concluded.
    concluded_on: Annotated[str, internal()] = ""

    @derived
    def summary(self) -> str:
        restored = self.restored_by and f"the level is back at {short_revision(self.restored_by)}"
        return joined(*self.culprits, *self.remarks, restored)

    def has_culprit_in(self, case: str) -> bool:
        return any(culprit.case == case for culprit in self.culprits)

    @property
    def points_to(self) -> str | None:
        """The kind of the alert's cause, if pairs have settled that."""
        if self.outcome == Outcome.CULPRIT:
            return "code"
        blames = self.outcome in (Outcome.MACHINE, Outcome.ENVIRONMENT)
        return (
            self.outcome if blames else "noise" if self.outcome == Outcome.NOT_REPRODUCED else None
        )

    @derived_as("runs")
    def run_ids(self) -> list[int]:
        return sorted(self.runs.values())
