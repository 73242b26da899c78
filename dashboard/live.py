"""Keeps a page up to date while what it shows is changing."""

from collections.abc import Callable
from typing import TypeVar

import streamlit as st

from benchfleet.dashboard import visitors

T = TypeVar("T")

OFTEN, SELDOM = 2, 15  # Seconds between looks: at work in progress, and at the lab as a whole.


def follow(read: Callable[[], T], every: float = OFTEN) -> T:
    """Return what `read` gives, and draw the whole page again once it gives something else.

    Call it before the page reads anything else, so that no change falls between the two.
    """
    shown, page_is_drawn = read(), False

    @visitors.refreshing(every)
    def look_again() -> None:
        if page_is_drawn and read() != shown:
            st.rerun()

    look_again()
    page_is_drawn = True
    return shown
