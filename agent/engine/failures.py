"""Runs a case that has failed in other ways, where that changes what its failure means."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from benchfleet.agent.engine.messages import CaseRequest, Failure
from benchfleet.agent.engine.turns import Side, take_turns
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.metrics import MEAN, P99, TIME


def explained(
    failure: Failure, sides: Sequence[Side], request: CaseRequest, restart: Callable[[], None]
) -> Failure:
    """Return the failure to report. `restart` puts the samplers back into their replicate."""
    failure = _with_other_side(failure, sides, request)
    needs_no_tool = request.taken_with in (MEAN, P99) and failure.status.broken
    if failure.unmeasured or request.taken_with == TIME or needs_no_tool:
        return failure
    plain_failure = _without_tool(sides, request)
    restart()
    reason = f"cannot measure {request.metric.short_name}: {failure.reason}"
    return plain_failure or replace(failure, status=Status.SKIPPED, reason=reason, unmeasured=True)


def _with_other_side(failure: Failure, sides: Sequence[Side], request: CaseRequest) -> Failure:
    if failure.unmeasured or not sides[1:]:
        return failure
    base, *_, head = sorted(sides, key=lambda side: side.number)
    if failure.side != head.number:  # Head may be broken too, which matters more.
        return _failure_of([head], request) or failure
    if failure.status == Status.SKIPPED and not _failure_of([base], request):
        return replace(failure, reason=f"on head, skipped: {failure.reason}", unmeasured=True)
    return failure


def _without_tool(sides: Sequence[Side], request: CaseRequest) -> Failure | None:
    """Run the case plainly. If that works, the metric's tool failed, and the case is not broken."""
    for side in sides:
        side.sampler.begin_replicate([side.case], 0, TIME)
    plain = CaseRequest(request.sides, request.case.metrics[0], budget=request.budget)
    failure = _failure_of(sides, plain)
    return failure and _with_other_side(failure, sides, plain)


def _failure_of(sides: Sequence[Side], request: CaseRequest) -> Failure | None:
    found = take_turns(sides, request)
    return found if isinstance(found, Failure) else None
