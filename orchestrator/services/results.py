"""Reading results, each beside its machine's limit."""

from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any

from benchfleet.orchestrator.analysis import caches, intervals, limits
from benchfleet.orchestrator.analysis.roofline import CEILING_PATTERNS, Rooflines
from benchfleet.orchestrator.analysis.unpaired import grouped
from benchfleet.orchestrator.fleet import selector
from benchfleet.orchestrator.model.options import BUILT_IN, Selection, Unmatched
from benchfleet.orchestrator.model.ordering import in_order
from benchfleet.orchestrator.model.results import Result, ResultSet
from benchfleet.orchestrator.model.toolchains import toolchain_of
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

    def unmatched(self, patterns: Sequence[str], run: int | None = None) -> Unmatched:
        """Return the patterns that take in no stored case, or none of a run's."""
        with self._database.reading() as transaction:
            return results.unmatched_patterns(transaction, patterns, run)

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
            ceilings = results.find(transaction, CEILING_PATTERNS, **where) if names else []
            roofs = Rooflines(ceilings, nodes.cache_sizes(transaction) if ceilings else {})
            toolchains = {
                number: toolchain_of(nodes.environment(transaction, number))
                for number in {result.environment for result in found}
            }
        rows = []
        for result in found:
            low, high = intervals.interval_of(result)
            result = replace(
                result,
                features=features[result.cpu],
                toolchain=toolchains[result.environment],
                low=low,
                high=high,
            )
            rows.append(replace(result, limit=limit) if (limit := roofs.limit(result)) else result)
        return rows

    def with_limits(self, found: Sequence[Result]) -> ResultSet:
        by_case = grouped(self._beside_limits(found), attrgetter("project", "title", "node"))
        rows = [row for of_case in by_case.values() for row in in_order(of_case)]
        rows.sort(key=lambda row: (row.project, natural_order(row.title), row.node))
        sweeps = [row for row in found if row.suite == "bandwidth" and "core" in row.params]
        with self._database.reading() as transaction:
            sizes = nodes.cache_sizes(transaction) if sweeps else {}
        levels = {}
        by_cores = grouped(sweeps, lambda row: (row.node, row.params["core"]))
        for *earlier, last in by_cores.values():
            core = last.params["core"]
            curve = caches.read_curve(
                (row for row in (*earlier, last) if row.cpu == last.cpu), core
            )
            levels[last.node, core] = caches.cache_levels(curve, sizes.get((last.cpu, core), {}))
        known = {key: of_core for key, of_core in sorted(levels.items()) if of_core}
        return ResultSet(rows, known, limits.headlines(rows, sizes))

    def samples(self, result: int) -> list[list[float]]:
        with self._database.reading() as transaction:
            return results.samples(transaction, result)

    def attachments(self, result: int) -> dict[str, bytes]:
        with self._database.reading() as transaction:
            return results.attachments(transaction, result)
