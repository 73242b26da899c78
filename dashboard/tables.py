"""Tables and links on a page."""

import io
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import streamlit as st

from benchfleet.dashboard import controls
from benchfleet.dashboard.text import escape
from benchfleet.orchestrator.reports import csv, html
from benchfleet.orchestrator.reports.table import Table
from benchfleet.orchestrator.reports.templates import render

NO_HISTORY = (
    "There is no history here. Only results with a value, from clean commits of the main branch, "
    "count."
)

_A_PAGE = 300  # Rows. More would slow the browser.


def show(table: Table[Any], name: str | None = None, *, download: Table[Any] | None = None) -> None:
    """Draw a table. A long one needs a name, unique on the page, for its pages and its CSV file.

    The file has every row of the table, or of `download` where the page shows only a part.
    """
    news, routine = table.parts()
    if news.rows or not routine.rows:
        _draw(news, name)
    if routine.rows:
        with st.expander(escape(table.routine_title)):
            _draw(routine, name and f"{name}_unchanged")
    for note in table.notes:
        st.caption(escape(note))
    if name:
        offer_csv(name, lambda: download or table)


def _draw(table: Table[Any], name: str | None) -> None:
    rows = controls.one_page(table.rows, _A_PAGE, f"{name}_page") if name else table.rows
    st.html(html.fragment(replace(table, rows=rows)))


def offer_csv(name: str, table: Callable[[], Table[Any]], label: str = "CSV") -> None:
    """Offer a table as a file. It is made only when somebody asks for it."""
    download(label, lambda: _as_csv(table()), f"{name}.csv", "text/csv")


def _as_csv(table: Table[Any]) -> str:
    csv.write(table, stream := io.StringIO())
    return "\ufeff" + stream.getvalue()  # By that mark, Excel knows it for UTF-8.


def offer_html(title: str, tables: Callable[[], Sequence[Table[Any]]]) -> None:
    """Offer tables as a file. They are made only when somebody asks for it."""
    label = "This comparison as one HTML file"
    download(label, lambda: html.document(title, tables()), "comparison.html", "text/html")


def download(label: str, content: Any, file: str, mime: str | None = None) -> None:
    how: dict[str, Any] = {"on_click": "ignore", "type": "tertiary", "icon": ":material/download:"}
    st.download_button(label, content, file, mime, key=f"download:{file}", **how)


def onward(*links: tuple[str, str | None]) -> None:
    """Draw links in a row, each from a text and an address. One without an address is plain."""
    st.html(render("onward.html", links=links))


def nothing_yet(what: str, command: str) -> None:
    st.info(f"{what} This command fills the page:")
    st.code(command, language=None, wrap_lines=True)
