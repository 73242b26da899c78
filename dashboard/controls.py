"""Widgets whose state is the page's URL, so that the URL restores any view."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import streamlit as st

from benchfleet.agent.metrics import ALL, FIRST
from benchfleet.dashboard import visitors
from benchfleet.dashboard.text import escape
from benchfleet.orchestrator.services import Lab

T = TypeVar("T")
Parameters = dict[str, list[str]]

# Keys of the session's state:
_UPDATES = "address updates"  # The parameters to write once the page is drawn.
_PAGERS = "pagers"  # The names of the parameters that hold a page number.
_LAST_ADDRESS = "last address"  # The parameters with which a page was last drawn.


@contextmanager
def defaults_in_address() -> Iterator[None]:
    """Write a page's default choices into its address, since they depend on the data of the day.

    Also take out the choices that are no longer possible, as after a change of a filter.
    That is done once, at the end, since each change of the address is a step for the Back button.
    """
    st.session_state[_UPDATES] = updates = Parameters()
    st.session_state[_PAGERS] = set[str]()
    yield
    st.session_state[_LAST_ADDRESS] = updated = parameters() | updates
    if updates:
        st.query_params.from_dict({name: values for name, values in updated.items() if values})


def parameters() -> Parameters:
    return {name: st.query_params.get_all(name) for name in st.query_params}


def _bound(
    name: str,
    value: object,
    clears: Sequence[str] = (),
    adjust: Callable[[Parameters], None] | None = None,
) -> dict[str, Any]:
    key = f"url:{name}"

    def to_url() -> None:
        new = st.session_state[key]
        pagers = st.session_state[_PAGERS]
        # Any other choice changes the rows, so their lists start again at the first page.
        cleared = {name, *clears, *(() if name in pagers else pagers)}
        kept = {other: values for other, values in parameters().items() if other not in cleared}
        if new is not None:  # An empty list is a choice too, and must not bring the default back.
            kept[name] = [*map(str, new)] or [""] if isinstance(new, list) else [str(new)]
        if adjust:
            adjust(kept)
        st.query_params.from_dict(kept)

    st.session_state[key] = value
    return {"key": key, "on_change": to_url}


def _not_a_choice(name: str, given: str, remaining: Sequence[str] = ()) -> None:
    """Drop a choice that has been ruled out since it was made, or warn of a link's bad one."""
    if given in st.session_state.get(_LAST_ADDRESS, {}).get(name, ()):
        st.session_state[_UPDATES][name] = list(remaining)
    else:
        st.warning(escape(f'The address asks for {name} "{given}", which is not a choice here.'))


def _pin(name: str, values: Sequence[object]) -> None:
    """Put a default into the address, unless that has a choice which stays."""
    updates = st.session_state[_UPDATES]
    if name not in st.query_params or name in updates:
        updates[name] = [str(value) for value in values]


def asked(name: str, options: Sequence[T], default: T | None = None) -> T:
    """Return the option that the address names, or else the default, or else the first."""
    given = st.query_params.get(name)
    found = next((option for option in options if str(option) == given), None)
    if given and found is None:
        _not_a_choice(name, given)
    return found if found is not None else default if default in options else options[0]  # type: ignore[return-value]


def one_of(
    label: str,
    name: str,
    options: Sequence[T],
    default: T | None = None,
    show: Callable[[T], str] = str,
    *,
    clears: Sequence[str] = (),
    adjust: Callable[[Parameters], None] | None = None,
    pinned: bool = True,
) -> T:
    """Offer a list. A new choice `clears` some other parameters, or may `adjust` them.

    The rest keep their values for as long as those are choices.
    If it is `pinned`, the default goes into the address too.
    """
    value = asked(name, options, default)
    if pinned:
        _pin(name, [value])
    # Streamlit knows an option by its label, so no two may share one.
    distinct = len({show(option) for option in options}) == len(options)
    bound = _bound(name, value, clears, adjust)
    st.selectbox(label, options, format_func=show if distinct else str, **bound)
    return value


def metric(further: Sequence[str], clears: Sequence[str] = (), *, every: bool = False) -> str:
    """Offer the metrics, if there are any beside each case's first, which is usually time."""
    options = [*([ALL] if every else []), FIRST, *further]
    if not further:
        return asked("metric", options)
    return one_of("Metric", "metric", options, show=metric_label, clears=clears, pinned=False)


def metric_label(name: str) -> str:
    return "time" if name == FIRST else name


def switch(
    label: str,
    name: str,
    options: Sequence[T],
    default: T | None = None,
    *,
    clears: Sequence[str] = (),
    pinned: bool = False,
) -> T:
    """Offer a few choices as buttons. They are drawn as Markdown, so none may be a user's text."""
    value = asked(name, options, default)
    if pinned:
        _pin(name, [value])
    st.segmented_control(label, options, required=True, **_bound(name, value, clears))
    return value


def some_of(
    label: str,
    name: str,
    options: Sequence[str],
    default: Sequence[str] = (),
    empty: str = "Any",
    clears: Sequence[str] = (),
) -> list[str]:
    given = dict.fromkeys(st.query_params.get_all(name) if name in st.query_params else default)
    value = [option for option in given if option in options]
    for unknown in (choice for choice in given if choice and choice not in options):
        _not_a_choice(name, unknown, value)
    if not value and name in st.session_state[_UPDATES]:  # Every choice was ruled out.
        value = [option for option in default if option in options]
    if default:
        _pin(name, value)
    st.multiselect(label, options, placeholder=empty, **_bound(name, value, clears))
    return value


def text(label: str, name: str, placeholder: str, clears: Sequence[str] = ()) -> str:
    value = st.query_params.get(name, "")
    st.text_input(label, placeholder=placeholder, **_bound(name, value, clears))
    return value.strip()


def one_page(rows: Sequence[T], size: int, name: str) -> Sequence[T]:
    """Return the rows of the page that the parameter `name` asks for, and offer the others."""
    st.session_state[_PAGERS].add(name)
    if len(rows) <= size:
        return rows

    def span(page: int) -> str:
        return f"{(page - 1) * size + 1} to {min(page * size, len(rows))} of {len(rows):,}"

    with st.columns(4)[0]:
        page = one_of("Show", name, range(1, (len(rows) - 1) // size + 2), show=span, pinned=False)
    return rows[(page - 1) * size :][:size]


def number_in_url(name: str) -> int | None:
    text = st.query_params.get(name, "")
    return int(text) if text.isdecimal() and len(text) < 19 else None


def why_read_only(lab: Lab, table: str) -> str | None:
    if reason := visitors.current().why_read_only():
        return reason
    return None if lab.maintenance.may_write(table) else "The dashboard's role is read-only."
