"""Lists a Go test program's benchmarks. Only running a function shows its sub-benchmarks."""

from collections.abc import Callable, Sequence

from benchfleet.agent.engine.messages import SuiteCase
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.suites.served_program import (
    Event,
    ServedProgram,
    exited_early,
    failure_in,
    skip_in,
)

Listed = dict[str, list[Event] | SuiteCase]
Unlisted = Callable[[str, Refused, str], SuiteCase]  # As Runner.unlisted.


def run_once(
    functions: Sequence[str], serve: Callable[[], ServedProgram], unlisted: Unlisted
) -> Listed:
    """Return for each function that ran its parts' first calls and skips, or why it failed.

    One process runs them all. After a function has ended it, another goes on with the rest.
    """
    listed: Listed = {}
    while due := [function for function in functions if function not in listed]:
        if _run_in(serve(), due, listed, unlisted):
            break
    return listed


def _run_in(program: ServedProgram, due: Sequence[str], listed: Listed, unlisted: Unlisted) -> bool:
    """Add to what is listed, and return whether the program came to its end."""
    function, events, has_failed = "", list[Event](), False
    try:
        while not program.has_ended:
            event, request = program.event, "pass"
            if event["event"] == "at" and (function or event["name"] in due):
                function, request = function or event["name"], "enter"
            elif event["event"] == "ran" or skip_in(event):
                events.append(event)
            elif failure := failure_in(event):
                has_failed = True
                listed.setdefault(
                    function, unlisted(function, failure, event["log"] or str(failure))
                )
            if event["event"] == "left" and event["name"] == function:
                listed.setdefault(function, events)
                function, events = "", []
            program.tell_in_listing(request, due)
        if function or (program.event["code"] and not has_failed):
            raise failure_in(program.event) or exited_early()
    except Refused as error:
        if not function:
            raise
        listed.setdefault(function, unlisted(function, error, ""))
        return False
    return True
