"""How a project's cases have fared lately. The page Projects and the static site both show this."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta

from benchfleet.agent.measure.messages import Status
from benchfleet.agent.metrics import FIRST
from benchfleet.orchestrator.analysis.trends import levels
from benchfleet.orchestrator.model.alerts import Alert, Change
from benchfleet.orchestrator.model.ordering import in_order
from benchfleet.orchestrator.model.results import History, Point, Result, severity
from benchfleet.orchestrator.model.trends import Grids, Movement, Outage, Trend
from benchfleet.orchestrator.model.wording import joined
from benchfleet.orchestrator.services import Service
from benchfleet.orchestrator.store import alerts, history, results, series

_STALE = timedelta(days=30)
_Place = tuple[str, str, str | None, str | None]  # A case, a node, a cpu and a device.


class Trends(Service):
    def usual_project(self, projects: Sequence[str], open_alerts: Sequence[Alert]) -> str:
        """Return the project of the worst open alert, or else the first that has a history."""
        if open_alerts:
            return str(open_alerts[0].project)
        with_history = self._lab.histories.cases(with_history=True)
        return max(projects, key=with_history.__contains__)

    def nodes_of(self, project: str, open_alerts: Sequence[Alert] = ()) -> dict[str, bool]:
        """Return whether each node with a history has a broken case or one of these alerts.

        Those that do come first.
        """
        with self._database.reading() as transaction:
            broken = series.nodes_with_history(transaction, project)
        alerted = {node for alert in open_alerts for node in alert.nodes}
        names = sorted(broken, key=lambda node: (not broken[node], node not in alerted))
        return {node: broken[node] or node in alerted for node in names}

    def of_project(self, project: str, most: int) -> Grids:
        metrics = [FIRST, *self._lab.histories.further_metrics(project)]
        views = ((node, metric) for node in self.nodes_of(project) for metric in metrics)
        return {view: found for view in views if (found := self.of(project, *view, most))}

    def of(self, project: str, node: str, metric: str, most: int) -> list[Trend]:
        """Return the last results of a project's series on a node, the most worrying first.

        A node may have several series of a case, as when its cpu alternates. Each is returned that
        has one of the case's last `most` results.
        """
        with self._database.reading() as transaction:
            # A case that breaks gives no further metrics, so its first says what became of them.
            found = results.find(transaction, (), [FIRST, metric], nodes=[node], project=project)
            chosen = [
                row for row in found if row.in_history and row.metric.is_first == (metric == FIRST)
            ]
            ids = [latest.series for latest in chosen]
            pasts = history.read(transaction, ids, most)
            steps = [change for change in alerts.changes_in(transaction, ids) if change.size]
            alerted = _by_series(alerts.needing_attention(transaction, steps))
            stopped = _stopped(found)
            shown = list(_in_use(chosen, pasts, stopped, most))
            places = {_place(latest) for latest, _ in shown} & stopped.keys()
            outages = {place: history.outage(transaction, stopped[place]) for place in places}
        steps_of = _by_series(steps)
        newest = max((row.measured_at for row in chosen), default=None)
        trends = [
            Trend(
                latest=latest,
                points=pasts[latest.series].points,
                levels=levels(pasts[latest.series], len(shown)),
                steps={step.first.result: step for step in steps_of[latest.series]},
                alerted=alerted[latest.series],
                outage=outages.get(_place(latest)),
                is_stale=newest is not None and newest - latest.measured_at > _STALE,
                variant=variant,
            )
            for latest, variant in shown
        ]
        return sorted(trends, key=_rank)

    def outages(self, latest: Sequence[Result]) -> list[Outage]:
        """Return where the series of these latest results have ceased to get values."""
        with self._database.reading() as transaction:
            found = [history.outage(transaction, row) for row in _stopped(latest).values()]
        return sorted(found, key=lambda outage: not outage.latest.status.broken)


def _place(result: Result) -> _Place:
    return result.case, result.node, result.cpu, result.device_key


def _by_series(changes: Sequence[Change]) -> defaultdict[int, list[Change]]:
    """Return each series' changes, in the order of its history."""
    by_first, found = {change.first: change for change in changes}, defaultdict(list)
    for first in in_order(by_first):
        found[first.series].append(by_first[first])
    return found


def _stopped(latest: Sequence[Result]) -> dict[_Place, Result]:
    """Return the latest result in each place where that is broken, or where the case is skipped."""
    ordered = in_order(result for result in latest if result.in_history)
    # A failure may not say which statistic it would have had, and so lie in a series of its own.
    last = {(_place(row), row.metric.is_first or row.metric.name): row for row in ordered}.values()
    skipped = (row for row in last if row.status == Status.SKIPPED and row.metric.is_first)
    return {_place(row): row for row in (*skipped, *(row for row in last if row.status.broken))}


def _in_use(
    latest: Sequence[Result],
    pasts: Mapping[int, History],
    stopped: Mapping[_Place, Result],
    most: int,
) -> Iterator[tuple[Result, str]]:
    """Yield the series that have something recent to show, each with what sets it apart."""
    by_title = defaultdict(list)
    for row in latest:
        by_title[row.title].append(row)
    for of_case in by_title.values():
        rows = [row for row in of_case if pasts[row.series].points]
        drawn = {_place(row) for row in rows}
        rows += (
            row
            for row in of_case
            if row.status.broken and stopped.get(_place(row)) is row and _place(row) not in drawn
        )
        if rows[1:]:
            merged: list[Point | Result] = [row for row in rows if row.value is None]
            merged += (point for row in rows for point in pasts[row.series].points)
            recent = {item.series for item in in_order(merged)[-most:]}
            rows = [row for row in rows if row.series in recent]
        yield from ((row, _variant(row, rows)) for row in rows)


def _variant(row: Result, siblings: Sequence[Result]) -> str:
    return joined(
        any(other.cpu != row.cpu for other in siblings) and (row.cpu_name or "an unknown cpu"),
        any(other.device_key != row.device_key for other in siblings) and row.device,
        any(other.statistic != row.statistic for other in siblings) and row.statistic,
        by=", ",
    )


def _rank(trend: Trend) -> tuple[bool, bool, bool, float, str]:
    is_steady, size = trend.movement == Movement.STEADY, severity(trend.change)
    return not trend.is_broken, not trend.needs_attention, is_steady, -size, trend.latest.title
