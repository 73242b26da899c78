"""Series over time, with their steps and their changes of environment."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import cache, partial
from itertools import pairwise

from benchfleet.orchestrator.analysis.causes import describe, differences
from benchfleet.orchestrator.model import links
from benchfleet.orchestrator.model.alerts import Alert, TimelinePoint
from benchfleet.orchestrator.model.results import Series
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

    def commit_page(self, project: str, revision: str | None) -> str | None:
        with self._database.reading() as transaction:
            return links.commit(runs.web_address(transaction, project), revision)

    def environments(self, node: str) -> list[tuple[datetime, str]]:
        """Return when a node's environment changed, and how, newest first."""
        with self._database.reading() as transaction:
            known = nodes.environments(transaction, node)
        first = [(since, ", ".join(map(" ".join, facts.items()))) for since, facts in known[:1]]
        later = [(new[0], describe(differences(old[1], new[1]))) for old, new in pairwise(known)]
        return [*first, *later][::-1]
