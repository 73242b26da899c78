"""Series over time, with their steps and their changes of environment."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cache, partial
from itertools import pairwise

from benchfleet.agent.metrics import ALL
from benchfleet.orchestrator.analysis.causes import describe, differences
from benchfleet.orchestrator.analysis.columns import columns
from benchfleet.orchestrator.model import links
from benchfleet.orchestrator.model.alerts import Alert, Change, TimelinePoint
from benchfleet.orchestrator.model.nodes import Node
from benchfleet.orchestrator.model.ordering import in_order
from benchfleet.orchestrator.model.results import Point, Result, Series
from benchfleet.orchestrator.services import Service
from benchfleet.orchestrator.store import alerts, clocks, history, nodes, results, runs, series
from benchfleet.orchestrator.store.database import Transaction

_LINES, _BEFORE, _AFTER = 4, 30, 20  # Of an alert's chart: its series, and results on each side.
_CLOCK_POINTS = 400


class Histories(Service):
    def cases(self, *, with_history: bool = False) -> dict[str, list[str]]:
        """Return each project's cases. A side branch's or a dirty tree's have no history."""
        with self._database.reading() as transaction:
            return series.case_names(transaction, with_history=with_history)

    def series_of(self, project: str, case: str) -> list[Result]:
        """Return a case's series, each as its latest result."""
        with self._database.reading() as transaction:
            found = results.find(transaction, [case], [ALL], project=project)
        return sorted((row for row in found if row.case == case), key=lambda row: row.series)

    def timeline(self, chosen: Sequence[Series], most: int | None) -> list[TimelinePoint]:
        """Return the last so many results of each of these series of one case, or else all."""
        with self._database.reading() as transaction:
            pasts = history.read(transaction, [line.series for line in chosen], most)
            points = {number: past.points for number, past in pasts.items()}
            return _timeline(transaction, chosen, points)

    def length_to_reach(self, result: int) -> int:
        """Return how many of its series' last results it takes to include this one, or 0."""
        with self._database.reading() as transaction:
            if not (point := history.points_by_id(transaction, [result]).get(result)):
                return 0
            points = history.read(transaction, [point.series])[point.series].points
        return len(points) - points.index(point) if point in points else 0

    def further_metrics(self, project: str | None = None) -> list[str]:
        with self._database.reading() as transaction:
            return series.further_metrics(transaction, project)

    def steps_before(self, rows: Sequence[TimelinePoint]) -> list[Change]:
        """Return the steps in these points' series that lie outside them, the latest first."""
        with self._database.reading() as transaction:
            changes = alerts.changes_in(transaction, sorted({row.series.series for row in rows}))
        shown = {row.point.result for row in rows}
        hidden = {step.first: step for step in changes if step.size}
        return [hidden[first] for first in in_order(hidden)[::-1] if first.result not in shown]

    def around(self, alert: Alert) -> list[TimelinePoint]:
        """Return an alert's worst case around the change: on affected nodes and one other."""
        worst, affected = alert.changes[0], alert.nodes
        hit = {change.series for change in alert.changes}
        with self._database.reading() as transaction:
            alike = series.alike(transaction, worst.series)
            alike.sort(key=lambda line: (line.series != worst.series, line.cpu != worst.cpu))
            spared = [line for line in alike if line.node not in affected]
            chosen = [line for line in alike if line.series in hit][: _LINES - 1] + spared[:1]
            pasts = history.read(transaction, [line.series for line in chosen])
            points = {number: past.points for number, past in pasts.items()}
            return _timeline(transaction, chosen, _near(worst, points))

    def forges(self) -> links.Forges:
        with self._database.reading() as transaction:
            return links.Forges(runs.web_addresses(transaction))

    def clocks(self, node: Node) -> dict[str, list[Point]]:
        """Return a node's clock in its last runs, with one thread at work and with several."""
        with self._database.reading() as transaction:
            found = clocks.read(transaction, [node.name])
        return {
            "several threads" if key.is_threaded else "one thread": points[-_CLOCK_POINTS:]
            for key, points in found.items()
            if key.cpu == node.cpu
        }

    def environments(self, node: str) -> list[tuple[datetime, str]]:
        """Return when a node's environment changed, and how, newest first."""
        with self._database.reading() as transaction:
            known = nodes.environments(transaction, node)
        first = [(since, ", ".join(map(" ".join, facts.items()))) for since, facts in known[:1]]
        later = [(new[0], describe(differences(old[1], new[1]))) for old, new in pairwise(known)]
        return [*first, *later][::-1]


def _near(change: Change, points: Mapping[int, Sequence[Point]]) -> dict[int, list[Point]]:
    """Return each series' points within a stretch of the changed one that has the whole change."""
    changed, column = points.get(change.series, []), columns(list(points.values()))
    if change.before not in changed or change.after not in changed:
        return {}
    start, stop = changed.index(change.before), changed.index(change.after)
    stretch = changed[max(0, start + 1 - _BEFORE) : max(start, stop) + _AFTER]
    first, last = column[stretch[0].result], column[stretch[-1].result]
    # One revision may have been measured for years, so the other series are cut by time too.
    earliest, latest = (pick(point.measured_at for point in stretch) for pick in (min, max))

    def beside(others: Sequence[Point]) -> list[Point]:
        inside = [point for point in others if first <= column[point.result] <= last]
        if len(inside) <= 2 * len(stretch):
            return inside
        return [point for point in inside if earliest <= point.measured_at <= latest]

    return {number: beside(others) for number, others in points.items()} | {
        change.series: list(stretch)
    }


def _timeline(
    transaction: Transaction, chosen: Sequence[Series], points: Mapping[int, Sequence[Point]]
) -> list[TimelinePoint]:
    changes = alerts.changes_in(transaction, list(points))
    steps = {change.first.result: change for change in changes if change.size}
    facts, column = cache(partial(nodes.environment, transaction)), columns(list(points.values()))
    address = runs.web_address(transaction, chosen[0].project) if chosen else None
    rows = {}
    for line in chosen:
        of_line = points.get(line.series, [])
        for earlier, point in pairwise([*of_line[:1], *of_line]):
            changed = describe(differences(facts(earlier.environment), facts(point.environment)))
            page, step = links.commit(address, point.revision), steps.get(point.result)
            rows[point] = TimelinePoint(
                line, point, changed or None, page, step, column[point.result]
            )
    return sorted((rows[point] for point in in_order(rows)), key=lambda row: row.column)
