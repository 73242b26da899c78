"""The HTTP API's answers that are no entity of a lab."""

from dataclasses import dataclass
from typing import Annotated, Generic, Literal, TypeVar

from pydantic import Field

Item = TypeVar("Item")
VERSION_HEADER, KEY_HEADER = "Benchfleet-Version", "Idempotency-Key"
MOST_IN_A_PAGE = 1000


@dataclass(frozen=True)
class Page(Generic[Item]):
    items: list[Item]
    next: Annotated[
        str | None, Field(description="The `after` of the next page; null on the last.")
    ] = None


@dataclass(frozen=True)
class Done:
    """The answer to a change that has nothing to report."""


@dataclass(frozen=True)
class Count:
    count: int


@dataclass(frozen=True)
class Cancelled:
    cancelled: Annotated[bool, Field(description="False if the run had ended already.")]


@dataclass(frozen=True)
class StoredSnapshot:
    snapshot: Annotated[str, Field(description="Its key, which is the SHA-256 of the body.")]


@dataclass(frozen=True)
class Health:
    status: Literal["ok", "failed"]
    version: str
    problem: str | None = None
