"""Reading results, each beside its machine's limit."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from operator import attrgetter
from typing import Any

from benchfleet.agent.errors import BadInput
from benchfleet.agent.metrics import ALL
from benchfleet.orchestrator.analysis import caches, limits
from benchfleet.orchestrator.analysis.grouping import grouped
from benchfleet.orchestrator.analysis.roofline import CEILING_PATTERNS, Rooflines
from benchfleet.orchestrator.model.options import BUILT_IN, ResultQuery
from benchfleet.orchestrator.model.ordering import in_order
from benchfleet.orchestrator.model.results import ReadCurve, Result, ResultSet
from benchfleet.orchestrator.model.toolchains import toolchain_of
from benchfleet.orchestrator.model.wording import natural_order
from benchfleet.orchestrator.services import Service
from benchfleet.orchestrator.services.latest import matching_nodes
from benchfleet.orchestrator.store import nodes, results, runs


class Results(Service):
    def find(self, asked: ResultQuery) -> ResultSet:
        """Return the results, and what a user may have meant if there are none."""
        found = self.with_limits(self._read(asked))
        of_any_metric = replace(asked, metrics=(ALL,), environment=False, samples=False)
        has_others = not found.rows and bool(self._read(of_any_metric, most=1, after=0))
        with self._database.reading() as transaction:
            unmatched = results.unmatched_patterns(transaction, asked.patterns, asked.run)
        return replace(found, unmatched=unmatched, has_other_metrics=has_others)

    def first_of_run(self, run: int, node: str | None, most: int) -> list[Result]:
        """Return so many of a run's results, of every metric."""
        with self._database.reading() as transaction:
            on = [node] if node else None
            found = results.find(transaction, (), [ALL], nodes=on, run=run, most=most)
        return self.with_limits(found).rows

    def page(self, asked: ResultQuery, after: int, limit: int) -> list[Result]:
        """Return the next so many of what `find` would, in order of id."""
        return self._beside_limits(self._read(asked, most=limit, after=after))

    def _read(
        self, asked: ResultQuery, most: int | None = None, after: int | None = None
    ) -> list[Result]:
        if asked.since and asked.until and asked.since > asked.until:
            raise BadInput("--since must not be later than --until")
        with self._database.reading() as transaction:
            found = results.find(
                transaction,
                asked.patterns,
                asked.metrics,
                nodes=matching_nodes(transaction, asked.selector),
                run=None if asked.run is None else runs.get(transaction, asked.run).id,
                every=asked.every,
                since=asked.since,
                until=asked.until,
                most=most,
                after=after,
            )
            if asked.environment:
                facts = cache(partial(nodes.environment, transaction))
                found = [replace(result, facts=facts(result.environment)) for result in found]
            if asked.samples:
                samples = results.samples_of(transaction, [result.id for result in found])
                found = [replace(result, samples=samples[result.id]) for result in found]
        return found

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
            result = replace(
                result,
                features=features[result.cpu],
                toolchain=toolchains[result.environment],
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
        curves = [ReadCurve(*key, of_core) for key, of_core in sorted(levels.items()) if of_core]
        return ResultSet(rows, curves, limits.headlines(rows, sizes))

    def samples(self, result: int) -> list[list[float]]:
        with self._database.reading() as transaction:
            return results.samples(transaction, result)

    def attachments(self, result: int) -> dict[str, bytes]:
        with self._database.reading() as transaction:
            return results.attachments(transaction, result)
