"""A route's query string, from the same options that a command takes."""

from inspect import Parameter, Signature
from typing import Annotated, Any

from fastapi import Depends, Path, Query

from benchfleet.orchestrator.model.answers import MOST_IN_A_PAGE
from benchfleet.orchestrator.model.parameters import parameters, read_options

Id = Annotated[int, Path(ge=1)]
Limit = Annotated[int, Query(ge=1, le=MOST_IN_A_PAGE)]
After = Annotated[int | None, Query(ge=0, lt=1 << 31, description="The last page's `next`.")]


def query_of(kind: type) -> Any:
    """Return the dependency that reads a dataclass of options from the query."""

    async def read(**given: object) -> object:
        return read_options(kind, given)

    declared = [
        Parameter(
            parameter.name,
            Parameter.KEYWORD_ONLY,
            default=parameter.default,
            annotation=Annotated[parameter.type, Query(description=parameter.option.help)],
        )
        for parameter in parameters(kind)
    ]
    setattr(read, "__signature__", Signature(declared))  # noqa: B010
    return Depends(read)
