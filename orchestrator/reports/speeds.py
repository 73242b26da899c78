"""Tables of machines against each other."""

from collections.abc import Mapping, Sequence

from benchfleet.agent.metrics import FIRST
from benchfleet.kernels.case import format_bytes
from benchfleet.orchestrator.model.nodes import Node
from benchfleet.orchestrator.model.speeds import Ceilings, Speed, Speeds
from benchfleet.orchestrator.model.wording import joined, main_rate, name_some, times
from benchfleet.orchestrator.reports import public
from benchfleet.orchestrator.reports.table import Column, Table, field


def left_out_note(unranked: Mapping[str, Sequence[str]]) -> str:
    """Return a sentence that names the nodes which have results but no score, if any do."""
    parts = "; ".join(f"{name_some(own)} from {work}" for work, own in unranked.items() if own)
    return parts and f"Left out, with too few comparable cases: {parts}."


def speed_table(
    speeds: Speeds, title: str, headings: tuple[str, str], note: str = "", metric: str = FIRST
) -> Table[Speed]:
    """Return ratios of speeds. The headings say what their `name` and their `of` are."""
    ratio, reading = "speed", "Above 1× is faster."
    if metric != FIRST:
        ratio = "times as good"
        reading = f"Above 1× is better in {metric}. Where less is better, 2× means half as much."
    columns: list[Column[Speed]] = [
        *(field("name", headings[0]), field("scope"), field("of", headings[1])),
        Column(ratio, lambda row: times(row.value), right=True),
        Column(
            "95% interval",
            lambda row: row.low and f"{times(row.low)} to {times(row.high)}",
            right=True,
        ),
        field("basis"),
        Column("note", lambda row: "draws on a doubtful result" if row.doubtful else ""),
    ]
    notes = [joined(note, reading, left_out_note(speeds.unranked), by=" ")]
    return Table(speeds.rows, columns, public.Speed, notes, title)


def cache_sizes(node: Node) -> str:
    return ", ".join(f"{level.upper()} {format_bytes(size)}" for level, size in node.caches.items())


def differences_table(nodes: Sequence[Node], ceilings: Mapping[str, Ceilings]) -> Table[str]:
    """Return what may explain a difference in speed, with a column for each node."""
    shared = frozenset.intersection(*(node.features for node in nodes))

    def facts(node: Node) -> dict[str, str | None]:
        return {
            "cpu": node.cpu_name,
            "gpus": ", ".join(node.gpus),
            "architecture": node.arch,
            "cores": node.core_counts,
            "caches": cache_sizes(node),
            "features that not all have": " ".join(sorted(node.features - shared)),
        } | {name: main_rate(row.rates if row else {}) for name, row in ceilings[node.name].items()}

    known = {node.name: facts(node) for node in nodes}
    told = [fact for fact in known[nodes[0].name] if any(own[fact] for own in known.values())]
    columns: list[Column[str]] = [Column(name, own.get, wraps=True) for name, own in known.items()]
    return Table(told, [Column("", str), *columns], title="What differs")
