"""HTML: a table for a page, or a whole file that needs nothing beside it."""

import math
from collections.abc import Sequence
from html import escape

from benchfleet.orchestrator.reports.sheet import Column, Row, Sheet, printable
from benchfleet.orchestrator.reports.speed_column import SpeedColumn

# Greys and tints are translucent, so that they suit a light page and a dark one.
STYLE = """
table.sheet { border-collapse: collapse; width: 100%; font-size: 14px }
.sheet th, .sheet td { padding: 5px 10px; text-align: left; white-space: nowrap }
.sheet tr { border-bottom: 1px solid #8883; font-variant-numeric: tabular-nums }
.sheet th { font-weight: 600; white-space: normal; vertical-align: bottom }
.sheet .right { text-align: right }
.sheet td.wraps { white-space: normal; overflow-wrap: anywhere; min-width: 9em }
.sheet a { color: inherit; text-decoration: underline #8888; text-underline-offset: 3px }
.sheet svg { display: block }
"""
_PAGE = "body { font-family: system-ui, sans-serif; max-width: 1100px; margin: auto; padding: 2em }"
_BAR_WIDTH = 200


def table(sheet: Sheet, *, bars: bool = False) -> str:
    """Return a sheet as a table. With `bars`, a sheet of speed ratios gets a picture of each."""
    columns, cells = sheet.cells()
    head = "".join(f"<th{_classes(it)}>{escape(it.title)}</th>" for it in columns)
    drawn = bars and any(isinstance(column, SpeedColumn) for column in columns)
    ratios = [ratio for row in sheet.rows for ratio in _ratio(row)] if drawn else []
    reach = max((abs(math.log(it)) for it in ratios), default=0)
    if reach:  # The heading's middle stands over the line at 1×.
        head += f'<th style="width:{_BAR_WIDTH}px;text-align:center">← slower · faster →</th>'
    lines = (
        "".join(_cell(column, row, text) for column, text in zip(columns, texts, strict=True))
        + (_bar(_ratio(row), reach) if reach else "")
        for row, texts in zip(sheet.rows, cells, strict=True)
    )
    return (
        f'<table class="sheet"><tr>{head}</tr>{"".join(f"<tr>{it}</tr>" for it in lines)}</table>'
    )


def _classes(column: Column) -> str:
    return ' class="right"' if column.right else ' class="wraps"' if column.wraps else ""


def _cell(column: Column, row: Row, text: str) -> str:
    address, tint = column.link and column.link(row), column.tint and column.tint(row)
    content = f'<a href="{escape(address)}">{escape(text)}</a>' if address else escape(text)
    style = f' style="background:{escape(tint)}"' if tint else ""
    return f"<td{_classes(column)}{style}>{content}</td>"


def _ratio(row: Row) -> list[float]:
    """Return a row's ratio, followed by the ends of its interval; nothing if it has no ratio."""
    names = [name for name in ("value", "low", "high") if 0 < (row.get(name) or 0) < math.inf]
    return [row[name] for name in names] if "value" in names else []


def _bar(ratios: Sequence[float], reach: float) -> str:
    if not ratios:
        return "<td></td>"
    half = _BAR_WIDTH / 2
    places = [half + (half - 6) * math.log(ratio) / reach for ratio in ratios]
    return (
        f'<td><svg width="{_BAR_WIDTH}" height="16" stroke="#0072B2" fill="#0072B2">'
        f'<path d="M{half} 0v16" stroke="#888"/><path d="M{min(places):.1f} 8H{max(places):.1f}"/>'
        f'<circle cx="{places[0]:.1f}" cy="8" r="3.5"/></svg></td>'
    )


def document(title: str, sheets: Sequence[Sheet]) -> str:
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="color-scheme" content="light dark">',
        f"<title>{escape(title)}</title><style>{_PAGE}{STYLE}</style><h1>{escape(title)}</h1>",
    ]
    for sheet in sheets:
        parts += [f"<h2>{escape(sheet.title or '')}</h2>", table(sheet, bars=True)]
        parts += [f"<p>{escape(printable(note))}</p>" for note in sheet.notes]
    return "\n".join([*parts, "</html>\n"])
