"""HTML: a table for a page, or a whole file that needs nothing beside it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, TextIO

from markupsafe import Markup

from benchfleet.orchestrator.model.speeds import Speed
from benchfleet.orchestrator.model.verdicts import CaseVerdict
from benchfleet.orchestrator.model.wording import moment
from benchfleet.orchestrator.reports import flame_graph
from benchfleet.orchestrator.reports.table import Table
from benchfleet.orchestrator.reports.templates import render

_BAR_WIDTH = 200


def fragment(table: Table[Any], *, bars: bool = False) -> Markup:
    """Return a table's HTML. With `bars`, each ratio of speeds is drawn too."""
    columns, cells = table.cells()
    rows, places = zip(table.rows, cells, strict=True), _bar_places(table.rows) if bars else []
    return render("table.html", columns=columns, rows=rows, bars=places, bar_width=_BAR_WIDTH)


def _bar_places(rows: Sequence[object]) -> list[list[float]]:
    """Return where each row's ratios lie across a bar; or nothing, if no row differs from 1×."""
    logs, half = [list(map(math.log, _ratios(row))) for row in rows], _BAR_WIDTH / 2
    if not (widest := max((abs(log) for of_row in logs for log in of_row), default=0)):
        return []
    return [[round(half + (half - 6) * log / widest, 1) for log in of_row] for of_row in logs]


def _ratios(row: object) -> list[float]:
    """Return a speed's ratio and the ends of its interval; for any other row, nothing."""
    ratios = [row.value, row.low, row.high] if isinstance(row, Speed) and row.value else []
    if isinstance(row, CaseVerdict) and row.metric.has_direction and (row.change or 0) > -1:
        ends = (end for end in (row.change, row.low, row.high) if end is not None and end > -1)
        ratios = [row.metric.merit(1 + end) for end in ends]
    return [ratio for ratio in ratios if ratio and ratio < math.inf]


def document(title: str, tables: Sequence[Table[Any]]) -> str:
    """Return a report. It opens with when its figures were measured, and when it was written."""
    about = [*dict.fromkeys(line for table in tables for line in table.about)]
    about.append(f"Written at {moment(datetime.now(UTC))} UTC")
    page = render("report.html", title=title, about=about, sections=map(section, tables))
    return f"{page}\n"


def section(table: Table[Any]) -> Markup:
    """Return a table with its title, its notes and its flame graphs."""
    news, routine = (fragment(part, bars=True) if part.rows else None for part in table.parts())
    return render("section.html", table=table, news=news, routine=routine, flame_graph=flame_graph)


def write(table: Table[Any], stream: TextIO) -> None:
    stream.write(document(table.title or "benchfleet", [replace(table, title=None)]))
