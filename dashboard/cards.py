"""Cards: a few headline figures in a row, which wraps so that no figure is cut off."""

from collections.abc import Sequence
from dataclasses import dataclass

import streamlit as st

from benchfleet.orchestrator.reports.templates import render


@dataclass(frozen=True)
class Card:
    """Every part is plain text, and is shown as it is."""

    title: str
    figure: str
    notes: Sequence[str] = ()  # Small lines at the bottom. Empty ones are left out.
    link: tuple[str, str] | None = None  # A text and an address, under the figure.


def show(cards: Sequence[Card]) -> None:
    if cards:
        st.html(render("cards.html", cards=cards))
