"""The JSON that the public routes take, and the pages that they return."""

from typing import Annotated, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictFloat, StrictInt

from benchfleet.agent.errors import BadInput
from benchfleet.kernels.case import BadCase, parse_threads
from benchfleet.orchestrator.model.alerts import Decision
from benchfleet.orchestrator.model.options import (
    DEFAULT_PRECISION,
    GateOptions,
    Profile,
    RunOptions,
)

Item = TypeVar("Item", bound=BaseModel)
Text = Annotated[str, Field(max_length=1000, pattern="^[^\\x00]*$")]
Texts = Annotated[tuple[Text, ...], Field(max_length=10_000, fail_fast=True)]
Seconds = Annotated[StrictFloat, Field(ge=0, le=1e7)]
ThreadCounts = Annotated[
    tuple[StrictInt | Literal["all"], ...], Field(max_length=1000, fail_fast=True)
]


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: str | None = Field(description="The `after` of the next page; null on the last.")


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Side(Body):
    snapshot: str = Field(pattern="^[0-9a-f]{64}$", description="The key of an uploaded snapshot.")
    revision: Annotated[Text, Field(min_length=1, max_length=200)] | None = None


class Measuring(Body):
    patterns: Texts = ()
    metrics: Texts = ()
    timeout: Seconds = Field(180, description="Seconds, after which a case has hung.")
    offline_wait: Seconds = 600


class NewRun(Measuring):
    source: Side | None = Field(None, description="A project. Without it, the built-in suites.")
    on: Text = Field("", description="A selector.")
    one_per_cpu: StrictBool = False
    profile: Profile = Field(Profile.QUICK, description="The built-in cases, if none is named.")
    threads: ThreadCounts = ()
    isa: Text | None = None
    precision: StrictFloat = Field(
        DEFAULT_PRECISION, gt=0, le=100, description="A share: 0.03 is 3%."
    )
    time_limit: Seconds | None = None

    def options(self) -> RunOptions:
        try:
            threads = tuple(parse_threads(str(count)) for count in self.threads)
        except BadCase as error:
            raise BadInput(f"threads: {error}") from None
        same = self.model_dump(exclude={"source", "on", "threads", "timeout"})
        return RunOptions(**same, selector=self.on, threads=threads, case_timeout=self.timeout)


class NewGate(Measuring):
    base: Side
    head: Side
    on: Texts = Field((), description="One node for each selector. Default: base's `[gate]`.")
    threshold: StrictFloat | None = Field(None, ge=0, le=100, description="A share: 0.02 is 2%.")
    budget: Annotated[Seconds, Field(gt=0)] | None = None
    allow: Texts = ()
    strict: StrictBool = False

    def options(self) -> GateOptions:
        same = self.model_dump(exclude={"base", "head", "timeout"})
        return GateOptions(**same, case_timeout=self.timeout)


class AlertUpdate(Body):
    state: Decision | None = Field(None, description="It needs the scope admin.")
    note: str | None = Field(None, max_length=2000)


class Cancelled(BaseModel):
    cancelled: bool = Field(description="False if the run had ended already.")


class StoredSnapshot(BaseModel):
    snapshot: str = Field(description="Its key, which is the SHA-256 of the body.")


class Health(BaseModel):
    status: Literal["ok", "failed"]
    version: str
    problem: str | None = None
