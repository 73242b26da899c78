"""HTML: a table for a page, or a whole file that needs nothing beside it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from html import escape
from typing import Any, TextIO

from benchfleet.orchestrator.model.speeds import Speed
from benchfleet.orchestrator.model.verdicts import CaseVerdict
from benchfleet.orchestrator.model.wording import moment, printable, printable_lines
from benchfleet.orchestrator.reports import flame_graph, trends
from benchfleet.orchestrator.reports.table import Column, Table

# Greys and tints are translucent, so that they suit a light page and a dark one.
STYLE = (
    """
.scrolls { overflow: auto; max-height: 75vh; container-type: inline-size; isolation: isolate }
@media print { .scrolls { overflow: visible; max-height: none } }
table.sheet { border-collapse: separate; border-spacing: 0; width: 100%; font-size: 14px }
.sheet th, .sheet td { padding: 5px 10px; text-align: left; white-space: nowrap }
.sheet th, .sheet td { border-bottom: 1px solid #8883; font-variant-numeric: tabular-nums }
.sheet td { background-image: linear-gradient(var(--tint), var(--tint)) }
.sheet th { font-weight: 600; white-space: normal; vertical-align: bottom }
.sheet .right { text-align: right }
.sheet td.wraps { white-space: normal; overflow-wrap: anywhere; min-width: 9em }
.sheet a { color: inherit; text-decoration: underline #8888; text-underline-offset: 3px }
.sheet svg { display: block }
/* The headings and the rows' names stay in view. A long name leaves room for its figures. */
.sheet th, .sheet td:first-child { position: sticky; background-color: Canvas }
.sheet th { top: 0; z-index: 1 }
.sheet th:first-child { left: 0; z-index: 2 }
.sheet td:first-child { left: 0 }
.sheet .name { display: inline-block; width: max-content; max-width: min(41cqw, 22em) }
.sheet .name { white-space: normal; overflow-wrap: anywhere }
.sheet td:only-child { position: static; background-color: transparent }
.sheet td:only-child .name { width: auto; max-width: none }
"""
    + flame_graph.STYLE
    + trends.STYLE
)
_PAGE = """
body { font-family: system-ui, sans-serif; max-width: 1100px; margin: auto; padding: min(2em, 3vw) }
body { overflow-wrap: break-word } pre { white-space: pre-wrap }
h1 { font-size: 1.5em } h2 { font-size: 1.2em }
details { margin: 1em 0 } summary { cursor: pointer }
.about { margin: 0.25em 0; opacity: 0.75 }
"""
_BAR_WIDTH = 200


def fragment(table: Table[Any], *, bars: bool = False) -> str:
    """Return a table's HTML. With `bars`, each ratio of speeds is drawn too."""
    columns, cells = table.cells()
    head = "".join(f"<th{_classes(column)}>{escape(column.title)}</th>" for column in columns)
    ratios = [ratio for row in table.rows for ratio in _ratios(row)] if bars else []
    widest = max((abs(math.log(ratio)) for ratio in ratios), default=0)
    if widest:  # The heading's middle stands over the line at 1×.
        head += f'<th style="width:{_BAR_WIDTH}px;text-align:center">← worse · better →</th>'
    lines = [head] if any(column.title for column in columns) else []
    lines += [
        "".join(
            _cell(column, row, text, is_name=column is columns[0])
            for column, text in zip(columns, texts, strict=True)
        )
        + (_bar(_ratios(row), widest) if widest else "")
        for row, texts in zip(table.rows, cells, strict=True)
    ]
    return f'<table class="sheet">{"".join(f"<tr>{line}</tr>" for line in lines)}</table>'


def _classes(column: Column[Any]) -> str:
    return ' class="right"' if column.right else ' class="wraps"' if column.wraps else ""


def _cell(column: Column[Any], row: object, text: str, *, is_name: bool) -> str:
    address, tint = column.link and column.link(row), column.tint and column.tint(row)
    content = f'<a href="{escape(address)}">{escape(text)}</a>' if address else escape(text)
    content = f'<span class="name">{content}</span>' if is_name else content
    style = f' style="--tint:{escape(tint)}"' if tint else ""
    return f"<td{_classes(column)}{style}>{content}</td>"


def _ratios(row: object) -> list[float]:
    """Return a speed's ratio and the ends of its interval; for any other row, nothing."""
    ratios = [row.value, row.low, row.high] if isinstance(row, Speed) and row.value else []
    if isinstance(row, CaseVerdict) and row.metric.has_direction and (row.change or 0) > -1:
        ends = (end for end in (row.change, row.low, row.high) if end is not None and end > -1)
        ratios = [row.metric.merit(1 + end) for end in ends]
    return [ratio for ratio in ratios if ratio and ratio < math.inf]


def _bar(ratios: Sequence[float], widest: float) -> str:
    if not ratios:
        return "<td></td>"
    half = _BAR_WIDTH / 2
    places = [half + (half - 6) * math.log(ratio) / widest for ratio in ratios]
    return (
        f'<td><svg width="{_BAR_WIDTH}" height="16" stroke="#0072B2" fill="#0072B2">'
        f'<path d="M{half} 0v16" stroke="#888"/><path d="M{min(places):.1f} 8H{max(places):.1f}"/>'
        f'<circle cx="{places[0]:.1f}" cy="8" r="3.5"/></svg></td>'
    )


def page(title: str, body: Sequence[str], *, above: str = "") -> str:
    """Return a whole file, from the HTML of its body and of what goes above its title."""
    head = (
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="color-scheme" content="light dark">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(title)}</title><style>{_PAGE}{STYLE}</style>",
    )
    return "\n".join([*head, f"{above}<h1>{escape(title)}</h1>", *body, "</html>\n"])


def document(title: str, tables: Sequence[Table[Any]]) -> str:
    """Return a report. It opens with when its figures were measured, and when it was written."""
    about = [*dict.fromkeys(line for table in tables for line in table.about)]
    about.append(f"Written at {moment(datetime.now(UTC))} UTC")
    lines = [f'<p class="about">{escape(printable(line))}</p>' for line in about]
    return page(title, [*lines, *sections(tables)])


def sections(tables: Sequence[Table[Any]]) -> list[str]:
    parts = []
    for table in tables:
        parts += [f"<h2>{escape(table.title)}</h2>"] if table.title else []
        news, routine = table.parts()
        parts += [f'<div class="scrolls">{fragment(news, bars=True)}</div>'] if news.rows else []
        for heading, output in table.outputs:
            parts += [f"<h3>{escape(printable(heading))}</h3>"]
            parts += [f"<pre>{escape(printable_lines(output))}</pre>"]
        if routine.rows:
            parts += [f"<details><summary>{escape(table.routine_title)}</summary>"]
            parts += [f'<div class="scrolls">{fragment(routine, bars=True)}</div></details>']
        parts += [f"<p>{escape(printable(note))}</p>" for note in table.notes]
        for found in filter(lambda found: found.stacks, table.explanations):
            parts += [f"<h3>Flame graph of {escape(printable(found.title))}</h3>"]
            parts += [f"<p>{flame_graph.caption(found)}</p>", flame_graph.fragment(found)]
    return parts


def write(table: Table[Any], stream: TextIO) -> None:
    stream.write(document(table.title or "benchfleet", [replace(table, title=None)]))
