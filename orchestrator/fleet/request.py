"""What the coordinator needs of any kind of job. orchestrator/jobs has the kinds."""

from abc import ABC
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

from pydantic import ValidationError

from benchfleet.agent.errors import BadInput
from benchfleet.agent.measure.messages import RoundReport
from benchfleet.agent.metrics import ALL, KNOWN_NAMES, METRICS, Metric
from benchfleet.agent.tasks import RoundFunction
from benchfleet.orchestrator.fleet import selector
from benchfleet.orchestrator.model.access import Caller
from benchfleet.orchestrator.model.nodes import Node
from benchfleet.orchestrator.model.options import BUILT_IN, Selection
from benchfleet.orchestrator.model.parameters import bad_input
from benchfleet.orchestrator.model.public import from_stored, to_stored
from benchfleet.orchestrator.model.runs import MEASURE, ActiveJob, Run, Submission
from benchfleet.orchestrator.store.database import Transaction

Loader = Callable[[Any], "Request"]  # Reads a stored request, or raises BadInput.


@dataclass(frozen=True)
class Round:
    """A function that a node runs, with its argument."""

    function: RoundFunction
    request: Any
    longest: float  # Seconds, after which it is taken for stuck.
    may_postpone: bool = True  # If the node turns out to have been busy.


class Later:
    """In place of a round: the job has moved on to another meeting, and has to wait for that."""


@dataclass(frozen=True, kw_only=True)
class Request(Selection, ABC):
    """A run of one kind: what is asked, and how each node's job goes from round to round."""

    type: ClassVar[str]  # By which a stored request is read again.
    kind: ClassVar[str] = MEASURE  # As `runs list` shows it.
    attended: ClassVar[bool] = False  # Someone waits for it: it goes first, and ends with them.
    ready: ClassVar[bool] = True  # If not, something else has to replace the request first.
    takes_drained_nodes: ClassVar[bool] = False  # Those among its targets, that is.

    project: str = BUILT_IN
    detached: bool = False  # It goes on though no command waits for it, whatever its kind.
    background: bool = False  # It gives way to every other run.

    def describe(self) -> str:
        """Say in a few words what it measures."""
        raise NotImplementedError

    def setups_in_words(self) -> str:
        named = {"variant": self.variants, "isa": self.isa}
        return ", ".join(f"{key}={','.join(names)}" for key, names in named.items() if names)

    def next_round(self, transaction: Transaction, job: ActiveJob) -> Round | Later | None:
        """Return a job's first round that is not stored; None if the job is done."""
        raise BadInput(f"a run of kind {self.kind} has no rounds")

    def store_round(
        self,
        transaction: Transaction,
        job: ActiveJob,
        report: RoundReport[Any],
        warning: str | None,
    ) -> None:
        """Store what a round yielded. `warning` says why its node seemed disturbed."""
        raise NotImplementedError

    def conclude(self, transaction: Transaction, run: Run) -> None:
        """Store what follows from all of a run's jobs, now that they have ended."""

    def check(self) -> None:
        """Refuse a request that no node could carry out."""
        selector.parse(self.selector)
        counters = self.counters() if self.metrics else []
        for name in self.metrics:
            if Metric(name, "").short_name not in (*KNOWN_NAMES, *counters):
                known = ", ".join([*METRICS, *counters])
                raise BadInput(f'there is no metric "{name}": use {known} or {ALL}')

    def check_without_fleet(self) -> None:
        """Refuse a request that only a fleet can carry out."""
        if not self.ready:
            raise BadInput(
                "only a fleet fetches a git URL: start `benchfleet serve`, or use `benchfleet run` "
                "in a clone"
            )

    def require_of(self, transaction: Transaction, caller: Caller) -> None:
        """Refuse what the right to start runs does not cover."""

    def counters(self) -> list[str]:
        """Return the names of the benchmarks' own metrics."""
        return []

    def targets(self, nodes: Sequence[Node]) -> list[Node]:
        """Return the nodes that get a job, given the fleet's with the least busy first."""
        return selector.targets(self, nodes)

    def submission(self) -> Submission:
        checked = self.read(to_stored(self))  # So that it can be read back.
        return Submission(self.kind, self.project, {"type": self.type, **to_stored(checked)})

    @classmethod
    def read(cls, stored: object) -> Self:
        try:
            return from_stored(cls, stored)
        except ValidationError as error:
            raise bad_input(error.errors()) from None

    @classmethod
    def of(cls, asked: object, **more: Any) -> Self:
        """Make a request from the fields that it shares with options, or with another request."""
        shared = (field.name for field in fields(cls) if hasattr(asked, field.name))
        return cls(**{name: getattr(asked, name) for name in shared} | more)
