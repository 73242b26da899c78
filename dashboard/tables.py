"""Sheets and links on a page."""

import io
from collections.abc import Sequence
from dataclasses import replace
from html import escape as escape_html

import pandas as pd
import streamlit as st

from benchfleet.orchestrator.reports import csv, html
from benchfleet.orchestrator.reports.markdown import escape
from benchfleet.orchestrator.reports.sheet import Sheet, printable

_MOST_WITH_LINKS = 300  # Rows. A longer table is a grid, which draws only what is in view.


def table(sheet: Sheet, name: str, *, download: bool = True) -> None:
    """`name` is unique on the page, and names the file."""
    if len(sheet.rows) <= _MOST_WITH_LINKS:
        st.html(f'<div class="scrolls">{html.table(sheet)}</div>')
    else:
        columns, cells = sheet.cells()
        st.dataframe(pd.DataFrame(cells, columns=[it.title for it in columns]), hide_index=True)
    for note in sheet.notes:
        st.caption(escape(note))
    if download:
        _download("CSV", lambda: _as_csv(sheet), f"{name}.csv", "text/csv")


def _as_csv(sheet: Sheet) -> str:
    csv.write(sheet, stream := io.StringIO())
    return "\ufeff" + stream.getvalue()  # By that mark, Excel knows it for UTF-8.


def offer_html(title: str, sheets: Sequence[Sheet]) -> None:
    unlinked = [
        replace(it, columns=[replace(one, link=None) for one in it.columns]) for it in sheets
    ]
    label = "This comparison as one HTML file"
    _download(label, lambda: html.document(title, unlinked), "comparison.html", "text/html")


def _download(label: str, make: object, file: str, mime: str) -> None:
    how = {"on_click": "ignore", "type": "tertiary", "icon": ":material/download:"}
    st.download_button(label, make, file, mime, key=f"download:{file}", **how)  # type: ignore[arg-type]


def onward(*links: tuple[str, str | None]) -> None:
    """Links in a row, each a text and an address. They open in the same tab."""
    anchors = (
        f'<a class="onward" href="{escape_html(address)}">{escape_html(printable(text))}</a>'
        for text, address in links
        if address
    )
    st.html(f'<div style="font-size:14px">{" &nbsp;·&nbsp; ".join(anchors)}</div>')


def nothing_yet(what: str, command: str) -> None:
    st.info(f"{what} This command fills the page:")
    st.code(command, language=None)
