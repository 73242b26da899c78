"""Series over time, with their steps and their changes of environment."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import cache, partial
from itertools import pairwise

from benchfleet.orchestrator.analysis.causes import describe, differences
from benchfleet.orchestrator.analysis.trends import recent_change
from benchfleet.orchestrator.model import links
from benchfleet.orchestrator.model.alerts import Alert, Change, TimelinePoint, Trend
from benchfleet.orchestrator.model.results import Series, severity
from benchfleet.orchestrator.services import Service
from benchfleet.orchestrator.store import alerts, history, nodes, runs, series

_LINES, _BEFORE, _AFTER = 4, 30, 20  # Of an alert's chart: its series, and results on each side.
_SAME_NIGHT = timedelta(hours=6)  # Other nodes may have measured the same revision this much later.


class Histories(Service):
    def cases(self) -> dict[str, list[str]]:
        """Return each project's cases."""
        with self._database.reading() as transaction:
            return series.case_names(transaction)

    def series_of(self, project: str, case: str) -> list[Series]:
        with self._database.reading() as transaction:
            found = series.find(transaction, [case])
        return [own for own in found if (own.project, own.case) == (project, case)]

    def timeline(
        self, chosen: Sequence[Series], most: int, until: datetime | None = None
    ) -> list[TimelinePoint]:
        """Return the last so many results of each of these series, which are of one case."""
        ids, rows = [own.series for own in chosen], []
        with self._database.reading() as transaction:
            changes = alerts.changes_in(transaction, ids)
            steps = {change.first.result: change for change in changes if change.size}
            pasts = history.read(transaction, ids, most, until)
            facts = cache(partial(nodes.environment, transaction))
            address = runs.web_address(transaction, chosen[0].project) if chosen else None
            for own in chosen:
                points = sorted(pasts[own.series].points, key=lambda point: point.measured_at)
                for earlier, point in pairwise([*points[:1], *points]):
                    changed = differences(facts(earlier.environment), facts(point.environment))
                    page = links.commit(address, point.revision)
                    step = steps.get(point.result)
                    rows.append(TimelinePoint(own, point, describe(changed) or None, page, step))
        return rows

    def further_metrics(self, project: str | None = None) -> list[str]:
        with self._database.reading() as transaction:
            return series.further_metrics(transaction, project)

    def nodes_of(self, project: str) -> list[str]:
        """Return the nodes that have measured a project, first those with most of its cases."""
        with self._database.reading() as transaction:
            return series.node_names(transaction, project)

    def trends(self, project: str, node: str, metric: str, most: int) -> list[Trend]:
        """Return the last results of each of a project's cases on a node, the most moved first."""
        with self._database.reading() as transaction:
            found = series.find(transaction, (), metric, project=project, node=node)
            ids = [own.series for own in found]
            pasts, changes = (
                history.read(transaction, ids, most),
                alerts.changes_in(transaction, ids),
            )
        steps, trends = {change.first.result: change for change in changes if change.size}, {}
        measured = (own for own in found if pasts[own.series].points)
        # Where a node has had another cpu or GPU, the series on its present one counts.
        for own in sorted(measured, key=lambda own: pasts[own.series].points[-1].measured_at):
            past = pasts[own.series]
            inside = {
                point.result: steps[point.result] for point in past.points if point.result in steps
            }
            trends[own.title] = Trend(own, past.points, recent_change(past), inside)
        return sorted(trends.values(), key=lambda own: (-severity(own.change), own.series.title))

    def steps_before(self, rows: Sequence[TimelinePoint]) -> list[Change]:
        """Return the steps in these points' series that lie outside them, the latest first."""
        with self._database.reading() as transaction:
            changes = alerts.changes_in(transaction, sorted({row.series.series for row in rows}))
        shown = {row.point.result for row in rows}
        hidden = (own for own in changes if own.size and own.first.result not in shown)
        return sorted(hidden, key=lambda change: change.first.measured_at, reverse=True)

    def around(self, alert: Alert) -> list[TimelinePoint]:
        """Return an alert's worst case around the change: on affected nodes and one other."""
        worst, affected = alert.changes[0], alert.nodes
        hit = {change.series for change in alert.changes}
        with self._database.reading() as transaction:
            alike = series.alike(transaction, worst.series)
            until = history.time_after(transaction, worst.series, worst.first.measured_at, _AFTER)
        alike.sort(key=lambda own: (own.series != worst.series, own.cpu != worst.cpu))
        spared = [own for own in alike if own.node not in affected]
        chosen = [own for own in alike if own.series in hit][: _LINES - 1] + spared[:1]
        return self.timeline(chosen, _BEFORE + _AFTER, until + _SAME_NIGHT)

    def forges(self) -> links.Forges:
        with self._database.reading() as transaction:
            return links.Forges(runs.web_addresses(transaction))

    def environments(self, node: str) -> list[tuple[datetime, str]]:
        """Return when a node's environment changed, and how, newest first."""
        with self._database.reading() as transaction:
            known = nodes.environments(transaction, node)
        first = [(since, ", ".join(map(" ".join, facts.items()))) for since, facts in known[:1]]
        later = [(new[0], describe(differences(old[1], new[1]))) for old, new in pairwise(known)]
        return [*first, *later][::-1]
