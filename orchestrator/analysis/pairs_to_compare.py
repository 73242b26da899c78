"""Chooses the machines that a comparison opens on: those that have most to be compared on."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping

from benchfleet.orchestrator.analysis.ranked_cases import code_of
from benchfleet.orchestrator.model.nodes import Node, NodeMode
from benchfleet.orchestrator.model.results import Result

_MOST_PARTNERS = 2
_LIKELY = 12  # Machines among which a good comparison is nearly always found.


def likely_partners(nodes: Iterable[Node], counts: Mapping[str, Mapping[str, int]]) -> list[str]:
    """Return a few of the machines with most series, given by project, and with different cpus."""
    measured = (node for node in nodes if node.name in counts and node.mode != NodeMode.RETIRED)
    fullest = sorted(measured, key=lambda node: (-sum(counts[node.name].values()), node.name))
    first_of_cpu = {node.cpu: node.name for node in reversed(fullest)}
    fullest.sort(key=lambda node: first_of_cpu[node.cpu] != node.name)
    return [node.name for node in fullest[:_LIKELY]]


class Overlaps:
    """The cases that machines have in common."""

    def __init__(self, nodes: Mapping[str, Node], aligned: Iterable[Result]) -> None:
        self._nodes = nodes
        self._cases: dict[str, set[Hashable]] = defaultdict(set)
        self._codes: dict[str, set[Hashable]] = defaultdict(set)  # Each case with its code.
        for result in (result for result in aligned if result.value):
            self._cases[result.node].add((result.project, result.case))
            self._codes[result.node].add((result.project, result.case, code_of(result)))

    def baseline(self) -> str | None:
        """Return the machine that shares most with others, or None if no two share anything."""
        holders = Counter(case for cases in self._codes.values() for case in cases)
        shared = {
            name: sum(holders[case] > 1 for case in cases) for name, cases in self._codes.items()
        }
        sharing = (name for name, count in shared.items() if count)
        return min(
            sharing, key=lambda name: (self._is_retired(name), -shared[name], name), default=None
        )

    def partners(self, baseline: str) -> list[str]:
        """Return a few machines that share cases with a baseline, each with another cpu."""
        others = [name for name in self._nodes if name != baseline]
        shared = {name: len(self._codes[name] & self._codes[baseline]) for name in others}
        if not any(shared.values()):  # They may share a revision that is earlier than the lab's.
            shared = {name: len(self._cases[name] & self._cases[baseline]) for name in others}
        sharing = [name for name in others if shared[name]]
        sharing = [name for name in sharing if not self._is_retired(name)] or sharing

        def is_twin(name: str) -> bool:
            return self._nodes[name].cpu == self._nodes[baseline].cpu

        by_cpu: dict[str, str] = {}
        for name in sorted(sharing, key=lambda name: (-shared[name], is_twin(name), name)):
            by_cpu.setdefault(self._nodes[name].cpu or name, name)
        return list(by_cpu.values())[:_MOST_PARTNERS]

    def _is_retired(self, name: str) -> bool:
        return self._nodes[name].mode == NodeMode.RETIRED
