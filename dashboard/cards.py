"""Cards: a few headline figures in a row, which wraps so that no figure is cut off."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

import streamlit as st

from benchfleet.dashboard import tables
from benchfleet.orchestrator.model.wording import printable

_STYLE = """
.cards { display: grid; gap: 0.75rem; grid-template-columns: repeat(auto-fit, minmax(10rem, 1fr)) }
.card { border: 1px solid #8885; border-radius: 0.5rem; padding: 0.75rem; font-size: 14px }
.card { overflow-wrap: anywhere }
.card .figure { font-size: 1.35rem; line-height: 1.3; margin: 0.15rem 0 }
.card .note { opacity: 0.7 }
"""


@dataclass(frozen=True)
class Card:
    """Every part is plain text, and is shown as it is."""

    title: str
    figure: str
    notes: Sequence[str] = ()  # Small lines at the bottom. Empty ones are left out.
    link: tuple[str, str] | None = None  # A text and an address, under the figure.


def show(cards: Sequence[Card]) -> None:
    if cards:
        st.html(f'<style>{_STYLE}</style><div class="cards">{"".join(map(_as_html, cards))}</div>')


def _as_html(card: Card) -> str:
    lines = [_line("title", card.title), _line("figure", card.figure)]
    lines += [f"<div>{tables.anchor(*card.link)}</div>"] if card.link else []
    lines += [_line("note", note) for note in card.notes if note]
    return f'<div class="card">{"".join(lines)}</div>'


def _line(part: str, text: str) -> str:
    return f'<div class="{part}">{escape(printable(text))}</div>'
