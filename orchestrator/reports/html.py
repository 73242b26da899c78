"""HTML: a table for a page, or a whole file that needs nothing beside it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from html import escape
from typing import Any, TextIO

from benchfleet.agent.metrics import UNKNOWN
from benchfleet.orchestrator.model.speeds import Speed
from benchfleet.orchestrator.model.verdicts import CaseVerdict
from benchfleet.orchestrator.model.wording import printable, printable_lines
from benchfleet.orchestrator.reports import flame_graph, trends
from benchfleet.orchestrator.reports.table import Column, Table

# Greys and tints are translucent, so that they suit a light page and a dark one.
STYLE = (
    """
table.sheet { border-collapse: collapse; width: 100%; font-size: 14px }
.sheet th, .sheet td { padding: 5px 10px; text-align: left; white-space: nowrap }
.sheet tr { border-bottom: 1px solid #8883; font-variant-numeric: tabular-nums }
.sheet th { font-weight: 600; white-space: normal; vertical-align: bottom }
.sheet .right { text-align: right }
.sheet td.wraps { white-space: normal; overflow-wrap: anywhere; min-width: 9em }
.sheet a { color: inherit; text-decoration: underline #8888; text-underline-offset: 3px }
.sheet svg { display: block }
"""
    + flame_graph.STYLE
    + trends.STYLE
)
_PAGE = "body { font-family: system-ui, sans-serif; max-width: 1100px; margin: auto; padding: 2em }"
_PAGE += "pre { white-space: pre-wrap } .scrolls { overflow-x: auto }"
_BAR_WIDTH = 200


def fragment(table: Table[Any], *, bars: bool = False) -> str:
    """Return a table's HTML. With `bars`, each ratio of speeds is drawn too."""
    columns, cells = table.cells()
    head = "".join(f"<th{_classes(column)}>{escape(column.title)}</th>" for column in columns)
    ratios = [ratio for row in table.rows for ratio in _ratios(row)] if bars else []
    widest = max((abs(math.log(ratio)) for ratio in ratios), default=0)
    if widest:  # The heading's middle stands over the line at 1×.
        head += f'<th style="width:{_BAR_WIDTH}px;text-align:center">← worse · better →</th>'
    lines = [head] + [
        "".join(_cell(column, row, text) for column, text in zip(columns, texts, strict=True))
        + (_bar(_ratios(row), widest) if widest else "")
        for row, texts in zip(table.rows, cells, strict=True)
    ]
    return f'<table class="sheet">{"".join(f"<tr>{line}</tr>" for line in lines)}</table>'


def _classes(column: Column[Any]) -> str:
    return ' class="right"' if column.right else ' class="wraps"' if column.wraps else ""


def _cell(column: Column[Any], row: object, text: str) -> str:
    address, tint = column.link and column.link(row), column.tint and column.tint(row)
    content = f'<a href="{escape(address)}">{escape(text)}</a>' if address else escape(text)
    style = f' style="background:{escape(tint)}"' if tint else ""
    return f"<td{_classes(column)}{style}>{content}</td>"


def _ratios(row: object) -> list[float]:
    """Return a speed's ratio and the ends of its interval; for any other row, nothing."""
    ratios = [row.value, row.low, row.high] if isinstance(row, Speed) and row.value else []
    if isinstance(row, CaseVerdict) and row.metric.better != UNKNOWN and (row.change or 0) > -1:
        changes = (own for own in (row.change, row.low, row.high) if own is not None and own > -1)
        ratios = [1 / (1 + own) if row.metric.better == "lower" else 1 + own for own in changes]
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
    return page(title, sections(tables))


def sections(tables: Sequence[Table[Any]]) -> list[str]:
    parts = []
    for table in tables:
        parts += [f"<h2>{escape(table.title)}</h2>"] if table.title else []
        parts += [f'<div class="scrolls">{fragment(table, bars=True)}</div>']
        for heading, output in table.outputs:
            parts += [f"<h3>{escape(printable(heading))}</h3>"]
            parts += [f"<pre>{escape(printable_lines(output))}</pre>"]
        parts += [f"<p>{escape(printable(note))}</p>" for note in table.notes]
        for found in filter(lambda found: found.stacks, table.explanations):
            parts += [f"<h3>Flame graph of {escape(printable(found.title))}</h3>"]
            parts += [f"<p>{flame_graph.caption(found)}</p>", flame_graph.fragment(found)]
    return parts


def write(table: Table[Any], stream: TextIO) -> None:
    stream.write(document(table.title or "benchfleet", [replace(table, title=None)]))
