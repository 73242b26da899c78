"""Lines that tell the reader of a report how old its figures are."""

from collections import defaultdict
from collections.abc import Iterable

from benchfleet.orchestrator.model.results import Result
from benchfleet.orchestrator.model.sides import Period
from benchfleet.orchestrator.model.wording import moment


def measured(period: Period) -> str:
    first, last = moment(period.first), moment(period.last)
    when = f"at {first}" if first == last else f"from {first} to {last}"
    return f"{period.what}: measured {when} UTC"


def measured_by_node(results: Iterable[Result]) -> list[str]:
    by_node = defaultdict(list)
    for result in results:
        by_node[result.node].append(result)
    return [measured(Period.of(node, found)) for node, found in by_node.items()]
