"""An error as JSON: the body of a refusal, or the reason why a gate or a run has failed."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import GetPydanticSchema
from pydantic_core import core_schema

from benchfleet.agent.errors import (
    BadInput,
    BenchfleetError,
    Forbidden,
    NotFound,
    NothingToCompare,
    Unavailable,
)

# Each comes before its base class.
_KINDS = (Forbidden, NotFound, BadInput, NothingToCompare, Unavailable, BenchfleetError)


@dataclass(frozen=True)
class Problem:
    error: str
    kind: str

    @classmethod
    def of(cls, error: BenchfleetError) -> Self:
        return cls(str(error), next(kind for kind in _KINDS if isinstance(error, kind)).__name__)

    def as_error(self) -> BenchfleetError:
        """Return the error. A kind that a later version has added counts as the most general."""
        known = {kind.__name__: kind for kind in _KINDS}
        return known.get(self.kind, BenchfleetError)(self.error)


def _as_a_problem(_: object, schema_of: Any) -> core_schema.CoreSchema:
    problem = schema_of(Problem)
    writing = core_schema.plain_serializer_function_ser_schema(Problem.of, return_schema=problem)
    return core_schema.no_info_after_validator_function(
        Problem.as_error, problem, serialization=writing
    )


Error = Annotated[BenchfleetError, GetPydanticSchema(_as_a_problem)]
