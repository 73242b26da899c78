"""How machines stand to each other and to their own limits, from their latest results."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from benchfleet.agent.errors import BadInput, NothingToCompare
from benchfleet.agent.machine.description import parse_description
from benchfleet.agent.machine.model import Cpu, Machine
from benchfleet.agent.machine.probe import host_name
from benchfleet.agent.measure.describe import describe
from benchfleet.agent.metrics import FIRST
from benchfleet.agent.node import NodeSettings
from benchfleet.kernels.vector.target import levels_of
from benchfleet.orchestrator.analysis import capabilities, gpu_limits, limits, speeds
from benchfleet.orchestrator.analysis.grouping import grouped
from benchfleet.orchestrator.analysis.pairs_to_compare import Overlaps, likely_partners
from benchfleet.orchestrator.analysis.ranked_cases import in_scope, work_of
from benchfleet.orchestrator.analysis.standings import standings, wider_standing
from benchfleet.orchestrator.fleet import selector
from benchfleet.orchestrator.model.capabilities import Figure, MachineReport, ReportOptions
from benchfleet.orchestrator.model.nodes import Node, NodeMode
from benchfleet.orchestrator.model.options import BUILT_IN
from benchfleet.orchestrator.model.results import Headline, Result, Series
from benchfleet.orchestrator.model.sides import Period
from benchfleet.orchestrator.model.speeds import (
    MachineComparison,
    MachineLimits,
    Scope,
    Speeds,
    Standing,
)
from benchfleet.orchestrator.model.wording import name_some
from benchfleet.orchestrator.services import Service
from benchfleet.orchestrator.services.latest import by_record, of_nodes
from benchfleet.orchestrator.store import nodes, series, shared_revisions

_MAX_BYTES = 32 << 20  # /proc/cpuinfo has about 3 KiB for each CPU.


class Machines(Service):
    def this_machine(self, target: str | None = None) -> Machine:
        return describe(NodeSettings(target=target), fresh_gpus=True)

    def saved_cpu(self, file: Path) -> Cpu:
        """Read a saved /proc/cpuinfo, or the output of `sysctl -a`."""
        try:
            with file.open(encoding="utf-8-sig", errors="replace") as stream:
                if len(text := stream.read(_MAX_BYTES + 1)) > _MAX_BYTES:
                    raise BadInput(f"it is over the limit of {_MAX_BYTES >> 20} MiB")
            return parse_description(text)
        except (OSError, BadInput) as error:
            raise BadInput(f"{file}: {getattr(error, 'strerror', error)}") from None

    def latest(self, names: Collection[str] | None = None, metric: str = FIRST) -> list[Result]:
        """Return each case's latest result on each node's present cpu, and on its last device."""
        with self._database.reading() as transaction:
            return of_nodes(transaction, names, metrics=[metric])

    def aligned(self, latest: Sequence[Result]) -> list[Result]:
        """Take each case's latest results back to the latest revision that two machines share."""
        with self._database.reading() as transaction:
            return shared_revisions.align(transaction, latest)

    def work_of(self, series: Series) -> str:
        return work_of(series)

    def standings(self, latest: Sequence[Result], *scopes: Scope) -> list[Standing]:
        """Rank the machines that these results are of, in each kind of work."""
        aligned = self.aligned(latest)
        return [standing for scope in scopes for standing in standings(aligned, scope)]

    def rankings(self, latest: Sequence[Result], *scopes: Scope) -> list[Standing]:
        """Return the `standings`, with a wider one after each that leaves out too much."""
        aligned = self.aligned(latest)
        by_work = grouped(aligned, lambda result: (result.project, work_of(result)))
        by_project = grouped(aligned, lambda result: result.project)

        @cache
        def read(project: str, revision: str) -> Mapping[int, Result]:
            with self._database.reading() as transaction:
                return shared_revisions.at_revision(
                    transaction, project, revision, by_project[project]
                )

        def results_at(results: Sequence[Result], revision: str) -> list[Result]:
            by_series = read(results[0].project, revision)
            return [by_series[row.series] for row in results if row.series in by_series]

        found = []
        for strict in (standing for scope in scopes for standing in standings(aligned, scope)):
            found.append(strict)
            results = by_work[strict.project or BUILT_IN, strict.work] if strict.unranked else []
            if wider := wider_standing(strict, results, partial(results_at, results)):
                found.append(wider)
        return found

    def headlines(self, latest: Sequence[Result]) -> tuple[list[Headline], list[str]]:
        """Return each node's main rates, without their limits, and notes on unlike results."""
        aligned = self.aligned(limits.usual(latest))
        with self._database.reading() as transaction:
            sizes, known = nodes.cache_sizes(transaction), nodes.list_nodes(transaction)
        notes = capabilities.code_notes(aligned) + limits.core_notes(known, aligned)
        return limits.headlines(aligned, sizes), notes

    def usual_node(self, known: Sequence[Node]) -> Node:
        """Return the node to show first: this machine, unless another has more to show."""
        with self._database.reading() as transaction:
            projects = series.counts_by_node(transaction)

        def interest(node: Node) -> tuple[bool, ...]:
            measured, in_service = projects.get(node.name, {}), node.mode != NodeMode.RETIRED
            return bool(measured), in_service, BUILT_IN in measured, node.name == host_name()

        return max(known, key=interest)

    def usual_comparison(
        self, known: Mapping[str, Node], baseline: str | None = None, metric: str = FIRST
    ) -> tuple[str, list[str]] | None:
        """Return a baseline and machines that share cases with it; None if no two share any."""
        with self._database.reading() as transaction:
            counts = series.counts_by_node(transaction)
        # Reading every node's results takes a second in a large lab, so a few are tried first.
        few = {*likely_partners(known.values(), counts), *known.keys() & {baseline}}
        for names in (few, None):
            overlaps = Overlaps(known, self.aligned(self.latest(names, metric)))
            chosen = baseline if baseline in known else overlaps.baseline()
            if chosen and (partners := overlaps.partners(chosen)):
                return chosen, partners
        return (chosen, []) if chosen else None

    def compare(self, baseline: Node, others: Sequence[Node], metric: str) -> MachineComparison:
        """Set each machine against a baseline, at the latest revisions that those two share."""
        shown = [baseline, *others]
        timed = self.latest(names := [node.name for node in shown])
        latest = timed if metric == FIRST else self.latest(names, metric)
        by_node, ranks = grouped(latest, lambda result: result.node), list[Standing]()
        compared, shared = list[Result](), list[Result]()
        for node in others:
            pair = self.aligned([*by_node[baseline.name], *by_node[node.name]])
            ranks += (standing for scope in Scope for standing in standings(pair, scope))
            theirs = {(result.project, result.case) for result in by_node[node.name]}
            compared += pair
            shared += (
                row
                for row in pair
                if row.node == baseline.name and (row.project, row.case) in theirs
            )
        last = {row.node: row for row in by_record(compared)}
        with self._database.reading() as transaction:
            facts = {
                name: nodes.environment(transaction, result.environment)
                for name, result in last.items()
            }
        rates = grouped(self.aligned(limits.usual(timed)), lambda result: result.node)
        return MachineComparison(
            speeds.against_baseline(ranks, baseline.name),
            list({result.id: result for result in compared}.values()),
            shared,
            [result for result in latest if result.status.broken],
            facts,
            {node.name: limits.ceilings(rates[node.name], node.caches) for node in shown},
        )

    def by_feature(self, ranks: Sequence[Standing], probed: Sequence[Node], feature: str) -> Speeds:
        having = {node.name for node in probed if feature in node.features}
        return speeds.by_feature(ranks, feature, having)

    def telling_features(self, ranks: Sequence[Standing], probed: Sequence[Node]) -> list[str]:
        """Return the features that some of a ranking's machines have, and others lack."""
        features, telling = {node.name: node.features for node in probed}, set[str]()
        for standing in (standing for standing in ranks if standing.scores):
            each = [features[node] for node in standing.scores]
            telling |= frozenset.union(*each) - frozenset.intersection(*each)
        return sorted(telling)

    def nodes_with_levels(self) -> list[str]:
        """Return the nodes that have run a built-in case at a chosen instruction-set level."""
        with self._database.reading() as transaction:
            found = series.find(transaction, metric=FIRST, project=BUILT_IN)
        return sorted({row.node for row in found if "isa" in row.params})

    def by_level(self, node: Node, latest: Sequence[Result], baseline: str | None = None) -> Speeds:
        """Set a node's instruction-set levels against each other, from its latest results."""
        levels = [level.name for level in levels_of(node.arch, node.features)]
        with self._database.reading() as transaction:
            aligned = shared_revisions.align(transaction, latest, speeds.without_level)
        return speeds.by_level(aligned, levels, baseline)

    def report(self, asked: ReportOptions) -> MachineReport:
        """Return the figures for a buyer, from some nodes' latest results."""
        if not 1e3 <= asked.model_weights <= 1e15:
            raise BadInput("a model must have from a thousand to 10¹⁵ weights")
        known = {node.name: node for node in self._lab.nodes.every()}
        labels = asked.labels()
        labelled = [name for by_node in labels.values() for name in by_node]
        if unknown := [name for name in (*asked.names, *labelled) if name not in known]:
            raise BadInput(f'there is no node "{unknown[0]}" (see: benchfleet nodes)')
        chosen = [known[name] for name in dict.fromkeys(asked.names)] or [
            node for node in known.values() if node.cpu and node.mode != NodeMode.RETIRED
        ]
        if not chosen:
            raise NothingToCompare("no machine is measured yet. Measure this one: benchfleet run")
        chosen = selector.choose(asked.selector, chosen) if asked.selector else chosen
        names, patterns = (
            [node.name for node in chosen],
            capabilities.PATTERNS + gpu_limits.PATTERNS,
        )
        with self._database.reading() as transaction:
            latest = of_nodes(transaction, names, patterns, project=BUILT_IN)
        found = self._lab.results.with_limits(self.aligned(latest)).rows
        by_node = grouped(found, lambda result: result.node)
        by_name, notes = defaultdict[str, list[Figure]](list), capabilities.code_notes(found)
        notes += limits.core_notes(chosen, found)
        about = defaultdict[str, list[str]](list)  # The nodes that each note holds for.
        for node in chosen:
            given = {
                label: values[node.name] for label, values in labels.items() if node.name in values
            }
            node = replace(node, labels={**node.labels, **given} if asked.labelled else {})
            able = capabilities.Capabilities(node, by_node[node.name], asked.model_weights)
            for note in dict.fromkeys(able.notes):
                about[note].append(node.name)
            for figure in able.figures:
                by_name[figure.name].append(figure)
        notes += [f"{name_some(holders)}: {note}." for note, holders in about.items()]
        figures = [figure for alike in by_name.values() for figure in alike]
        periods = [Period.of(name, by_node[name]) for name in names if by_node[name]]
        return MachineReport(chosen, figures, notes, periods)

    def limits(self, node: Node, scope: Scope) -> MachineLimits:
        found = self._lab.results.with_limits(self.latest([node.name]))
        usual = [result for result in limits.usual(found.rows) if in_scope(result, scope)]
        twins = [
            other
            for other in self._lab.nodes.every()
            if other.name == node.name
            or (node.cpu and other.cpu == node.cpu and other.mode != NodeMode.RETIRED)
        ]
        of_twins = self.latest([twin.name for twin in twins]) if twins[1:] else []
        # On all cores, a machine that may use only some of them is no twin of one that has all.
        alike = {
            twin.name
            for twin in twins
            if scope == Scope.CORE or twin.cores_in_use == node.cores_in_use
        }
        outdated = {result.id for result in limits.on_other_cores(twins, of_twins)}
        on_cpu = [
            result
            for result in of_twins
            if result.node in alike and not result.device and result.id not in outdated
        ]
        scores = speeds.scores(self.standings(on_cpu, scope) if len(alike) > 1 else [])
        roofline = limits.roofline(usual, node.caches)
        speedups, gpus = limits.speedups(found.rows), gpu_limits.rooflines(found.rows)
        notes = limits.core_notes([node], found.rows)
        return MachineLimits(found, usual, roofline, speedups, scores, gpus, notes)
