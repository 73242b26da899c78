"""What `import --better` says of the direction of a file's results."""

from collections.abc import Sequence
from dataclasses import replace

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats.entry import Entry
from benchfleet.agent.metrics import Metric
from benchfleet.agent.names import check_name
from benchfleet.kernels.catalog import matches


class DirectionRules:
    """Rules such as "score/*=higher", of which the longest pattern that fits counts.

    A pattern of cases overrules the file for their first metric. It may instead be the name of a
    further metric. A bare "higher" or "lower" is for results that have no direction otherwise.
    """

    def __init__(self, rules: Sequence[str]) -> None:
        self._directions: dict[str, str] = {}
        for rule in sorted(rules, key=lambda rule: -len(rule.rpartition("=")[0])):
            check_name(rule, "--better")
            pattern, _, better = rule.rpartition("=")
            if better not in ("lower", "higher"):
                raise BadInput(f'--better is "{rule}": use higher, lower or PATTERN=higher')
            if self._directions.setdefault(pattern, better) != better:
                raise BadInput(f"--better gives both directions for {pattern or 'all cases'}")
        self._used: set[str] = set()
        self._metrics: dict[tuple[str, Metric], Metric | None] = {}

    def applied(self, entry: Entry) -> Entry:
        if (key := (entry.case, entry.metric)) not in self._metrics:
            self._metrics[key] = self._directed(*key)
        if metric := self._metrics[key]:
            entry.metric, entry.better_is_set = metric, True
        return entry

    def unused(self) -> list[str]:
        rules = self._directions.items()
        return [
            f"{pattern}={better}" if pattern else better
            for pattern, better in rules
            if pattern not in self._used
        ]

    def _directed(self, case: str, metric: Metric) -> Metric | None:
        is_open = not metric.has_direction
        fitting = [
            pattern
            for pattern in self._directions
            if not metric.is_first and metric.is_named(pattern)
        ]
        for pattern in self._directions:
            if (metric.is_first or is_open) and matches(pattern, case) if pattern else is_open:
                fitting.append(pattern)
        if not fitting:
            return None
        self._used.add(fitting[0])
        return replace(metric, better=self._directions[fitting[0]])
