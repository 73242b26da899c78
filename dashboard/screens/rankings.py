"""A ranking as heat maps: the winner on each CPU, and how far behind each entry is on one node."""

from collections.abc import Mapping, Sequence

import streamlit as st

from benchfleet.dashboard import controls, tables, vega
from benchfleet.dashboard.colours import WORSE
from benchfleet.dashboard.text import escape
from benchfleet.dashboard.vega import Spec, label, layer, mark, number, tips
from benchfleet.orchestrator.model.options import RankQuery
from benchfleet.orchestrator.model.rankings import Ranked, Winner
from benchfleet.orchestrator.model.wording import joined, natural_order, percent, quantity, times
from benchfleet.orchestrator.reports.rankings import entry_table, winner_table
from benchfleet.orchestrator.services import Lab

_LISTED = 100  # Rankings.
_ROW_HEIGHT, _AXES_HEIGHT, _MOST_LINES = 24, 150, 80
_MOST_LABELLED = 12  # Columns. In more, a cell has no room for its text.


def view(lab: Lab) -> None:
    if not (runs := {run.id: run for run in lab.rankings.recent(_LISTED)}):
        tables.nothing_yet("Nothing is ranked yet.", "benchfleet rank matmul/gemm/s8 --isa all")
        return
    titles = {number: f"run {number}: {run.what}" for number, run in runs.items()}
    draw(lab, controls.one_of("Ranking", "ranking", list(runs), show=titles.__getitem__))


def draw(lab: Lab, run: int) -> None:
    found = lab.rankings.of_run(run, RankQuery())
    if found.error:
        st.error(escape(str(found.error).partition("\n")[0]))
    if not found.entries:
        return
    if len({winner.cpu for winner in found.winners}) > 1:
        st.subheader("The winner on each CPU")
        _winners(found.winners)
    st.subheader("Each entry against the best")
    nodes = list(dict.fromkeys(row.node for row in found.entries))
    node = controls.one_of("On", "on", nodes, pinned=False) if nodes[1:] else nodes[0]
    _entries([row for row in found.entries if row.node == node])
    tables.show(winner_table(found), "winners")
    tables.show(entry_table(found), "ranking")


def _winners(winners: Sequence[Winner]) -> None:
    names = {winner.cpu: winner.cpu_name for winner in winners}
    are_distinct = len(set(names.values())) == len(names)
    cells = [
        {
            "line": winner.group,
            "column": winner.cpu_name if are_distinct else f"{winner.cpu_name} ({winner.cpu})",
            "text": winner.winner,
            "ties with": ", ".join(winner.ties) or "none",
        }
        for winner in winners
    ]
    _heat_map(cells, label("text"), tips("line", "column", "text", "ties with"))


def _entries(rows: Sequence[Ranked]) -> None:
    """The longer of the two lists runs down the page."""
    by_entry = len({row.entry for row in rows}) > len({row.group for row in rows})
    cells = [
        {
            "line": row.entry if by_entry else row.group,
            "column": row.group if by_entry else row.entry,
            "cost": cost if row.rank > 1 else 1,
            "text": "best"
            if row.rank == 1
            else percent(cost - 1, "{:+.0%}")
            if cost < 2
            else times(cost),
            "figures": joined(f"rank {row.rank}", quantity(row.value, row.metric.unit), by=", "),
        }
        for row in rows
        if row.rank
        for cost in [1 / row.metric.merit(max(1 + (row.change or 0), 1e-9))]
    ]
    scale = {"type": "log", "domain": [1, 1.1, 3], "clamp": True}
    scale["range"] = [f"{WORSE}{opacity}" for opacity in ("10", "60", "ff")]
    _heat_map(cells, number("cost", scale=scale, legend=None), tips("line", "column", "figures"))
    st.caption("Darker is slower, in full at three times. An empty cell is not ranked.")


def _heat_map(cells: Sequence[Mapping[str, object]], colour: Spec, tooltip: list[Spec]) -> None:
    lines, columns = (
        sorted({str(cell[axis]) for cell in cells}, key=natural_order)
        for axis in ("line", "column")
    )
    shown = set(lines[:_MOST_LINES])
    marks = [mark("rect", encoding={"color": colour}, opacity=0.75, stroke="#8884")]
    if len(columns) <= _MOST_LABELLED:
        marks.append(mark("text", encoding={"text": label("text")}, color=vega.text_colour()))
    across = {"orient": "top", "labelAngle": 0 if len(columns) <= 4 else -30, "labelOverlap": False}
    axes = {"x": label("column", sort=columns, axis=across), "y": label("line", sort=lines)}
    rows = (cell for cell in cells if cell["line"] in shown)
    vega.show(
        [layer(rows, *marks, **axes, tooltip=tooltip)], _AXES_HEIGHT + _ROW_HEIGHT * len(shown)
    )
    if lines[_MOST_LINES:]:
        st.caption(f"The map stops at {_MOST_LINES} lines. The table has them all.")
