"""How machines stand to each other and to their own limits, from their latest results."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from benchfleet.agent.errors import BadInput, NothingToCompare
from benchfleet.agent.machine.description import parse_description
from benchfleet.agent.machine.model import Cpu, Machine
from benchfleet.agent.measure.kernel_runner import describe
from benchfleet.agent.metrics import FIRST
from benchfleet.agent.node import NodeSettings
from benchfleet.kernels.vector.target import levels_of
from benchfleet.orchestrator.analysis import capabilities, gpu_limits, limits, speeds
from benchfleet.orchestrator.analysis.twins import laggards
from benchfleet.orchestrator.analysis.unpaired import grouped
from benchfleet.orchestrator.fleet import selector
from benchfleet.orchestrator.model.capabilities import Figure, MachineReport, ReportOptions
from benchfleet.orchestrator.model.nodes import Node, NodeMode
from benchfleet.orchestrator.model.options import BUILT_IN, Selection
from benchfleet.orchestrator.model.results import Headline, Result, Series
from benchfleet.orchestrator.model.speeds import Ceilings, MachineLimits, Scope, Speeds, Standing
from benchfleet.orchestrator.services import Service
from benchfleet.orchestrator.store import nodes, results

_MAX_BYTES = 32 << 20  # /proc/cpuinfo has about 3 KiB for each CPU.


class Machines(Service):
    def this_machine(self) -> Machine:
        return describe(NodeSettings(), fresh_gpus=True)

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
            present = {node.name: node.cpu for node in nodes.list_nodes(transaction)}
            found = results.find(transaction, (), [metric], nodes=names)
        own = (result for result in found if result.cpu in (None, present.get(result.node)))
        return list({(result.node, result.project, result.case): result for result in own}.values())

    def work_of(self, series: Series) -> str:
        return speeds.work_of(series)

    def standings(self, latest: Sequence[Result], scope: Scope) -> dict[str, Standing]:
        return speeds.standings(latest, scope)

    def against(self, latest: Sequence[Result], baseline: str) -> Speeds:
        return speeds.against_baseline(latest, baseline)

    def by_feature(self, probed: Sequence[Node], feature: str, metric: str) -> Speeds:
        having = {node.name for node in probed if feature in node.features}
        latest = self.latest([node.name for node in probed], metric)
        return speeds.by_feature(latest, feature, having)

    def headlines(self, latest: Sequence[Result]) -> list[Headline]:
        """Return each node's main rates, without their limits."""
        with self._database.reading() as transaction:
            return limits.headlines(latest, nodes.cache_sizes(transaction))

    def by_level(self, node: Node, baseline: str | None = None) -> Speeds:
        levels = [level.name for level in levels_of(node.arch, node.features)]
        return speeds.by_level(self.latest([node.name]), levels, baseline)

    def report(self, asked: ReportOptions) -> MachineReport:
        """Return the figures for a buyer, from some nodes' latest results."""
        if not 1e3 <= asked.model_weights <= 1e15:
            raise BadInput("a model must have from a thousand to 10¹⁵ weights")
        known = {node.name: node for node in self._lab.nodes.every()}
        labelled = [name for by_node in asked.labels.values() for name in by_node]
        if unknown := [name for name in (*asked.names, *labelled) if name not in known]:
            raise BadInput(f'there is no node "{unknown[0]}" (see: benchfleet nodes)')
        chosen = [known[name] for name in dict.fromkeys(asked.names)] or [
            node for node in known.values() if node.cpu and node.mode != NodeMode.RETIRED
        ]
        if not chosen:
            raise NothingToCompare("no machine is measured yet. Measure this one: benchfleet run")
        chosen = selector.choose(asked.selector, chosen) if asked.selector else chosen
        wanted = Selection(patterns=(*capabilities.PATTERNS, *gpu_limits.PATTERNS))
        found = self._lab.results.find(
            replace(wanted, only_nodes=tuple(own.name for own in chosen))
        )
        by_node = grouped(found.rows, lambda result: (result.node, result.cpu, result.project))
        by_name, notes = defaultdict[str, list[Figure]](list), []
        for node in chosen:
            given = {
                label: own[node.name] for label, own in asked.labels.items() if node.name in own
            }
            node = replace(node, labels={**node.labels, **given} if asked.labelled else {})
            own = capabilities.Capabilities(
                node, by_node[node.name, node.cpu, BUILT_IN], asked.model_weights
            )
            notes += [f"{node.name}: {note}." for note in dict.fromkeys(own.notes)]
            for figure in own.figures:
                by_name[figure.name].append(figure)
        return MachineReport(chosen, [own for alike in by_name.values() for own in alike], notes)

    def ceilings(self, nodes: Sequence[Node], latest: Sequence[Result]) -> dict[str, Ceilings]:
        by_node = grouped(latest, lambda result: result.node)
        return {node.name: limits.ceilings(by_node[node.name], node.caches) for node in nodes}

    def limits(self, node: Node, scope: Scope) -> MachineLimits:
        found = self._lab.results.with_limits(self.latest([node.name]))
        own = [result for result in limits.usual(found.rows) if speeds.in_scope(result, scope)]
        kept = (own for own in self._lab.nodes.every() if own.mode != NodeMode.RETIRED)
        twins = {node.name, *(own.name for own in kept if node.cpu and own.cpu == node.cpu)}
        of_twins = self.latest(twins) if len(twins) > 1 else []
        scores, lag = speeds.among_twins(of_twins, scope), laggards(of_twins).get(node.name)
        roofline = limits.roofline(own, node.caches)
        speedups, gpus = limits.speedups(found.rows), gpu_limits.rooflines(found.rows)
        return MachineLimits(found, own, roofline, speedups, scores, gpus, lag)
