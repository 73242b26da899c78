"""Tables and links on a page."""

import io
from collections.abc import Sequence
from html import escape as escape_html
from typing import Any

import pandas as pd
import streamlit as st

from benchfleet.orchestrator.model.wording import printable
from benchfleet.orchestrator.reports import csv, html
from benchfleet.orchestrator.reports.markdown import escape
from benchfleet.orchestrator.reports.table import Table

_MOST_WITH_LINKS = 300  # Rows. A longer table is a grid, which draws only what is in view.


def show(table: Table[Any], name: str | None = None) -> None:
    """Draw a table. With a name, which must be unique on the page, offer it as a CSV file too."""
    if len(table.rows) <= _MOST_WITH_LINKS:
        st.html(f'<div class="scrolls">{html.fragment(table)}</div>')
    else:
        columns, cells = table.cells()
        st.dataframe(pd.DataFrame(cells, columns=[own.title for own in columns]), hide_index=True)
    for note in table.notes:
        st.caption(escape(note))
    if name:
        download("CSV", lambda: _as_csv(table), f"{name}.csv", "text/csv")


def _as_csv(table: Table[Any]) -> str:
    csv.write(table, stream := io.StringIO())
    return "\ufeff" + stream.getvalue()  # By that mark, Excel knows it for UTF-8.


def offer_html(title: str, tables: Sequence[Table[Any]]) -> None:
    label = "This comparison as one HTML file"
    download(label, lambda: html.document(title, tables), "comparison.html", "text/html")


def download(label: str, content: Any, file: str, mime: str | None = None) -> None:
    how: dict[str, Any] = {"on_click": "ignore", "type": "tertiary", "icon": ":material/download:"}
    st.download_button(label, content, file, mime, key=f"download:{file}", **how)


def onward(*links: tuple[str, str | None]) -> None:
    """Draw links in a row, each from a text and an address. They open in the same tab."""
    anchors = (
        f'<a class="onward" href="{escape_html(address)}">{escape_html(printable(text))}</a>'
        for text, address in links
        if address
    )
    st.html(f'<div style="font-size:14px">{" &nbsp;·&nbsp; ".join(anchors)}</div>')


def nothing_yet(what: str, command: str) -> None:
    st.info(f"{what} This command fills the page:")
    st.code(command, language=None)
