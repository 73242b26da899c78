"""Reading results, each beside its machine's limit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from benchfleet.orchestrator.analysis import caches, limits
from benchfleet.orchestrator.analysis.roofline import CEILING_PATTERNS, Rooflines
from benchfleet.orchestrator.fleet import selector
from benchfleet.orchestrator.model.options import BUILT_IN, Selection
from benchfleet.orchestrator.model.results import Result, ResultSet
from benchfleet.orchestrator.model.wording import natural_order
from benchfleet.orchestrator.services import Service
from benchfleet.orchestrator.store import nodes, results, runs


class Results(Service):
    def find(
        self,
        asked: Selection,
        run: int | None = None,
        *,
        every: bool = False,
        most: int | None = None,
    ) -> ResultSet:
        """Return each series' latest result, or a run's results, or `every` one."""
        return self.with_limits(self._read(asked, run, every=every, most=most))

    def page(
        self, asked: Selection, run: int | None, every: bool, after: int, limit: int
    ) -> list[Result]:
        """Return the next so many of what `find` would, in order of id."""
        found = self._read(asked, run, every=every, most=limit, after=after)
        return self._beside_limits(found)

    def _read(self, asked: Selection, run: int | None, **which: Any) -> list[Result]:
        with self._database.reading() as transaction:
            names = list(asked.only_nodes) or None
            if asked.selector:
                chosen = selector.choose(asked.selector, nodes.list_nodes(transaction))
                names = [node.name for node in chosen]
            run = None if run is None else runs.get(transaction, run).id
            what = asked.patterns, asked.metrics
            return results.find(transaction, *what, nodes=names, run=run, **which)

    def _beside_limits(self, found: Sequence[Result]) -> list[Result]:
        with self._database.reading() as transaction:
            names = {result.node for result in found if result.project == BUILT_IN}
            features = nodes.cpu_features(transaction)
            where: dict[str, Any] = {"nodes": names, "project": BUILT_IN}
            roofs = Rooflines(results.find(transaction, CEILING_PATTERNS, **where) if names else [])
        return [replace(own, limit=roofs.limit(own), features=features[own.cpu]) for own in found]

    def with_limits(self, found: Sequence[Result]) -> ResultSet:
        rows, built_in = (
            self._beside_limits(found),
            [own for own in found if own.project == BUILT_IN],
        )
        rows.sort(key=lambda own: (own.project, natural_order(own.title), own.node))
        levels = {
            (node, core): caches.cache_levels(
                caches.read_curve((own for own in built_in if own.node == node), core)
            )
            for node, core in sorted(
                {(own.node, own.params["core"]) for own in built_in if "core" in own.params}
            )
        }
        known = {key: own for key, own in levels.items() if own}
        return ResultSet(rows, known, limits.headlines(rows))

    def samples(self, result: int) -> list[list[float]]:
        with self._database.reading() as transaction:
            return results.samples(transaction, result)

    def attachments(self, result: int) -> dict[str, bytes]:
        with self._database.reading() as transaction:
            return results.attachments(transaction, result)
