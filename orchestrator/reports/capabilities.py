"""The page for a buyer: a column for each of a few machines, or a row for each of many."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from benchfleet.orchestrator.model.capabilities import Basis, Figure, MachineReport
from benchfleet.orchestrator.model.nodes import Node
from benchfleet.orchestrator.model.wording import joined, margin, natural_order, quantity
from benchfleet.orchestrator.reports import dates
from benchfleet.orchestrator.reports.table import Column, Table

_Row = tuple[str, Mapping[str, str]]  # A title, and each node's text.

_MOST_SIDE_BY_SIDE, _WIDTH = 4, 120  # Machines; and characters in a row, for more of them.
_FACTS: dict[str, Callable[[Node], str]] = {
    "cpu": lambda node: node.cpu_name or "",
    "cores": lambda node: node.core_counts,
    "cores used": lambda node: str(node.usable_cores.get("performance", "")),
    "memory": lambda node: f"{node.memory_bytes / 2**30:.0f} GiB" if node.memory_bytes else "",
    "gpus": lambda node: ", ".join(node.gpus),
}


def figure_table(found: MachineReport) -> Table[Figure]:
    """Return a row for each figure of each machine, for programs."""
    return Table(found.figures, [], Figure)


def side_by_side(found: MachineReport, model_weights: float) -> list[Table[_Row]]:
    rows = {
        title: {node.name: fact(node) for node in found.nodes} for title, fact in _FACTS.items()
    }
    if not any(rows["gpus"].values()):
        del rows["gpus"]
    for figure in found.figures:
        rows.setdefault(figure.name, {})[figure.node] = _text(figure)

    def column(node: Node) -> Column[_Row]:
        return Column(node.name, lambda row: row[1].get(node.name) or "–", right=True)

    notes = [
        "Peaks are multiply-adds on registers, on all cores.",
        "Another run falls within the range in brackets nine times in ten.",
    ]
    if any(figure.basis == Basis.BOUND for figure in found.figures):
        notes.append(
            f"≤ marks an upper bound for a model of {model_weights / 1e9:g} billion weights; no "
            "model was run. Bandwidth bounds generating for one user, and the peak a prompt."
        )
    if any(figure.warning for figure in found.figures):
        notes.append("? marks a figure from a result that was measured on a disturbed machine.")
    columns: list[Column[_Row]] = [Column("", lambda row: row[0]), *map(column, found.nodes)]
    about = list(map(dates.measured, found.periods))
    tables = [Table(list(rows.items()), columns)]
    if len(found.nodes) > _MOST_SIDE_BY_SIDE:
        tables = _by_machine(found.nodes, rows)
    return [*tables[:-1], replace(tables[-1], notes=[*notes, *found.notes], about=about)]


def _by_machine(nodes: Sequence[Node], texts: Mapping[str, Mapping[str, str]]) -> list[Table[_Row]]:
    """Return tables with a row for each machine, like ones together, each narrow enough to read."""
    in_order = sorted(nodes, key=lambda node: (node.cpu_name or "", natural_order(node.name)))
    rows = [
        (node.name, {title: of.get(node.name, "") for title, of in texts.items()})
        for node in in_order
    ]

    def column(title: str) -> Column[_Row]:
        return Column(title, lambda row: row[1][title] or "–", right=title not in ("cpu", "gpus"))

    groups, room = [[column(title) for title in texts if title in _FACTS]], 0
    for title in (title for title in texts if title not in _FACTS):
        if (width := 2 + max(map(len, (title, *texts[title].values())))) > room:
            groups.append([])
            room = _WIDTH - max(len(node.name) for node in nodes)
        groups[-1].append(column(title))
        room -= width
    return [Table(rows, [Column("machine", lambda row: row[0]), *group]) for group in groups]


def _text(figure: Figure) -> str:
    if figure.basis == Basis.LABEL:
        number = f"{figure.value:,.2f}".removesuffix(".00")
        return f"${number}" if figure.unit == "$" else f"{number} {figure.unit}"
    rate, per = (
        (figure.unit[:-2], figure.unit[-2:]) if figure.unit[-1] in "$W" else (figure.unit, "")
    )
    spread = figure.high and f"({margin(figure.high / figure.value - 1)})"
    value = quantity(figure.value, rate) + per
    return joined(
        figure.basis == Basis.BOUND and "≤", value, spread, figure.warning and "?", by=" "
    )
