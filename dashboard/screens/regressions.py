"""Regressions: alerts, worst first."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

import streamlit as st

from benchfleet.agent.names import short_revision
from benchfleet.dashboard import actions, colours, controls, history_charts, live, tables
from benchfleet.dashboard.text import escape
from benchfleet.orchestrator.model import links
from benchfleet.orchestrator.model.alerts import OF_MACHINES, Alert, Change, Decision
from benchfleet.orchestrator.model.nodes import Node
from benchfleet.orchestrator.model.wording import joined, moment, name_some
from benchfleet.orchestrator.reports.alerts import (
    change_table,
    culprit_column,
    note_line,
    unsettled,
)
from benchfleet.orchestrator.reports.table import Column, Table, field
from benchfleet.orchestrator.services import Lab

_A_PAGE, _NODES_IN_LINK = 3, 8  # More charts would slow the page, and more lines crowd a chart.
_STATES = ["open", "acknowledged", "all"]
_OTHERS = {"acknowledged": "the acknowledged ones", "all": "the past ones, and improvements"}
_CAUSES = {
    "code": "the code",
    "feature": "a CPU feature",
    "machine": "the machine",
    "environment": "the environment",
    "cpu": "another cpu",
    "noise": "noise",
    "unknown": "not known",
}
_ACTIONS: dict[str, Decision] = {
    "Acknowledge": "acknowledged",
    "Dismiss": "dismissed",
    "Reopen": "open",
}


def page(lab: Lab) -> None:
    st.title("Regressions")
    locked, known = controls.why_read_only(lab, "alerts"), lab.nodes.every()
    if (only := controls.number_in_url("alert")) is not None:
        tables.onward(("← All alerts", "regressions"))
        _card(lab, live.follow(partial(lab.alerts.get, only), live.SELDOM), known, locked)
        return
    asked = next((state for state in _STATES if state == st.query_params.get("state")), None)
    state, found = live.follow(partial(_first_with_alerts, lab, asked), live.SELDOM)
    left, right = st.columns([5, 1])
    with left:
        controls.switch("Show", "state", _STATES, state, clears=["page"])
    if not asked and state != "open":
        st.success(f"There are no open alerts. Here are {_OTHERS[state]}.")
    if not found:
        st.success(f"There are no {'' if state == 'all' else state} alerts.")
        st.caption(
            "A change is found after three results on its far side. `benchfleet run` "
            "and `benchfleet import` add results."
        )
        return
    with right:
        pages = range(1, (len(found) - 1) // _A_PAGE + 2)
        number = controls.one_of("Page", "page", pages, pinned=False) if pages[1:] else 1
    for alert in found[(number - 1) * _A_PAGE :][:_A_PAGE]:
        _card(lab, alert, known, locked)
    st.subheader(f"All {len(found)}")
    columns = [field("id", right=True), field("state"), field("kind_in_words", "kind")]
    columns += [field("project"), summary_column("what"), culprit_column(lab.histories.forges())]
    columns.append(Column("first seen (UTC)", lambda alert: moment(alert.worst.first.measured_at)))
    tables.show(Table(found, columns, Alert), "alerts")


def _first_with_alerts(lab: Lab, asked: str | None) -> tuple[str, list[Alert]]:
    """Return the view that was asked for, or else the first that is not empty; and its alerts."""
    for state in [asked] if asked else _STATES:
        if found := lab.alerts.find() if state == "all" else lab.alerts.find(state):
            return state, found
    return asked or "open", []


def summary_column(title: str) -> Column[Any]:
    return field(
        "summary", title, wraps=True, link=lambda alert: links.page("regressions", alert=alert.id)
    )


def _card(lab: Lab, alert: Alert, known: Sequence[Node], locked: str | None) -> None:
    with st.container(border=True):
        st.subheader(escape(joined(alert.project, alert.summary, by=": ")))
        if not alert.worst:
            return
        left, right = st.columns([3, 2], gap="large")
        with left:
            if alert.kind not in OF_MACHINES and (rows := lab.histories.around(alert)):
                by_revision = alert.can_be_bisected  # Or else the change lies in time.
                palette = colours.by_node(known, {row.series.node for row in rows})
                history_charts.history(rows, palette, by_revision=by_revision)
        with right:
            _facts(lab, alert, alert.worst)
            _actions(lab, alert, locked)
        if alert.changes[1:]:
            with st.expander(f"All {len(alert.changes)} changes"):
                tables.show(change_table(alert.changes), f"alert-{alert.id}")


def _facts(lab: Lab, alert: Alert, worst: Change) -> None:
    first = worst.first
    st.markdown(f"**Alert {alert.id}** ({alert.kind_in_words}): {alert.state}")
    st.markdown("**When:** " + escape(f"{moment(first.measured_at)} UTC, in {alert.range}"))
    st.markdown(f"**Where:** {escape(name_some(alert.nodes))}")
    if cause := lab.alerts.with_cause(alert).cause:
        st.markdown(f"**Likely cause: {_CAUSES[cause.kind]}** ({escape(cause.evidence)})")
    if standing := unsettled(alert):
        st.markdown(escape(standing))
    history = links.history(worst, node=alert.nodes[:_NODES_IN_LINK], result=first.result)
    commit = partial(lab.histories.forges().commit, worst.project)
    tables.onward(
        ("Whole history", history),
        (
            f"Revision {short_revision(first.revision)}" if first.revision else "",
            commit(first.revision),
        ),
        ("Link to this alert", links.page("regressions", alert=alert.id)),
    )
    found = alert.investigation.culprits if alert.investigation else ()
    for culprit in found:
        name = short_revision(culprit.revision)
        tables.onward(
            (f"Culprit {name}", commit(culprit.revision)),
            (f"The pairs and the profile of {name}", links.page("runs", run=culprit.run)),
        )
    if alert.can_be_bisected and worst.has_ratio and not found:
        st.code(f"benchfleet bisect --alert {alert.id}", language=None)
    for note in alert.notes:
        st.caption(escape(note_line(note, note["time"][:10])))


def _actions_done() -> Counter[int]:
    """Return how often this visitor has acted on each alert."""
    done: Counter[int] = st.session_state.setdefault("actions on alerts", Counter())
    return done


def _actions(lab: Lab, alert: Alert, locked: str | None) -> None:
    if locked:
        st.caption(locked)
        return
    with st.form(f"alert-{alert.id}", border=False):
        hint, key = "A note, if you like", f"note:{alert.id}:{_actions_done()[alert.id]}"
        st.text_input(
            "Note", placeholder=hint, label_visibility="collapsed", max_chars=2000, key=key
        )
        # Every button keeps its place, so that a double click cannot reach another.
        with st.container(horizontal=True):
            for label, state in {"Add note": None, **_ACTIONS}.items():
                act = partial(_update, lab, alert.id, state, key)
                st.form_submit_button(
                    label, on_click=act, disabled=state == (alert.decision or "open")
                )


def _update(lab: Lab, alert: int, state: Decision | None, note_key: str) -> None:
    note = st.session_state.get(note_key, "").strip() or None

    def update() -> None:
        lab.alerts.update(alert, state, note)

    if (state or note) and actions.perform(("alert", alert, state, note), update):
        # This gives the visitor a new box. A second click would fill an emptied one again.
        _actions_done()[alert] += 1
