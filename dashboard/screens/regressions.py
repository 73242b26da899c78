"""Regressions: alerts, worst first."""

from collections.abc import Sequence
from datetime import timedelta

import streamlit as st

from benchfleet.agent.names import short_revision
from benchfleet.dashboard import colours, controls, history_charts, tables
from benchfleet.orchestrator.records import NodeRecord
from benchfleet.orchestrator.reports.markdown import escape
from benchfleet.orchestrator.reports.sheet import Column, Sheet, field
from benchfleet.orchestrator.reports.units import moment
from benchfleet.orchestrator.store import alerts, histories, nodes, timeline
from benchfleet.orchestrator.store.alerts import CPU, AlertRecord
from benchfleet.orchestrator.store.database import Database, Transaction
from benchfleet.orchestrator.views import alerts as view
from benchfleet.orchestrator.views import links
from benchfleet.orchestrator.views.bisection import question_of
from benchfleet.orchestrator.views.timeline import history_sheet

_A_PAGE, _LINES, _BEFORE, _AFTER = 3, 4, 30, 20
_CAUSES = {
    "code": "the code",
    "feature": "a CPU feature",
    "machine": "the machine",
    "environment": "the environment",
    "cpu": "another cpu",
    "unknown": "not known",
}


def page(database: Database) -> None:
    st.title("Regressions")
    locked = controls.why_read_only(database, "alerts")
    with database.reading() as transaction:
        known = nodes.list_nodes(transaction)
        if (only := controls.number_in_url("alert")) is not None:
            tables.onward(("← All alerts", "regressions"))
            _card(database, transaction, alerts.get(transaction, only), known, locked)
            return
        left, right = st.columns([5, 1])
        with left:
            state = controls.switch("Show", "state", ["open", "acknowledged", "all"])
        found = view.worst_first(
            it for it in alerts.list_alerts(transaction, active=state != "all") if it.changes
        )
        found = [it for it in found if state in ("all", it.state)]
        if not found:
            st.success(f"There are no {'' if state == 'all' else state} alerts.")
            st.caption(
                "A change is found after three results on its far side. `benchfleet run` "
                "and `benchfleet import` add results."
            )
            return
        with right:
            pages = range(1, (len(found) - 1) // _A_PAGE + 2)
            number = controls.one_of("Page", "page", pages) if pages[1:] else 1
        for alert in found[(number - 1) * _A_PAGE :][:_A_PAGE]:
            _card(database, transaction, alert, known, locked)
    st.subheader(f"All {len(found)}")
    what = Column(
        "what",
        lambda it: it["summary"],
        wraps=True,
        link=lambda it: links.page("regressions", alert=it["id"]),
    )
    columns = [
        field("id", right=True),
        field("state"),
        field("kind"),
        what,
        Column("first seen (UTC)", lambda it: moment(it["time"])),
    ]
    tables.table(Sheet([view.outline(alert) for alert in found], columns), "alerts")


def _card(
    database: Database,
    transaction: Transaction,
    alert: AlertRecord,
    known: Sequence[NodeRecord],
    locked: str | None,
) -> None:
    row = view.alert_row(transaction, alert)
    with st.container(border=True):
        st.subheader(escape(row["summary"]))
        if not alert.changes:
            return
        worst = alert.changes[0]
        left, right = st.columns([3, 2], gap="large")
        with left:
            if alert.kind != CPU:
                _chart(transaction, alert, known)
        with right:
            st.markdown(
                f"**Alert {alert.id}**, a {alert.kind if alert.kind != CPU else 'new cpu'}: "
                f"{alert.state}"
            )
            st.markdown("**When:** " + escape(f"{moment(worst.first.time)} UTC, in {row['range']}"))
            st.markdown(f"**Where:** {escape(view.some(row['nodes']))}")
            st.markdown(f"**Likely cause: {_CAUSES[row['cause']]}** ({escape(row['evidence'])})")
            address = timeline.web_address(transaction, worst.project)
            tables.onward(
                (
                    "Whole history",
                    links.page(
                        "history",
                        project=worst.project,
                        case=worst.case,
                        node=row["nodes"][:8],
                        result=worst.first.result,
                    ),
                ),
                (
                    f"Revision {short_revision(worst.first.revision)}",
                    links.commit(address, worst.first.revision),
                ),
                ("Link to this alert", links.page("regressions", alert=alert.id)),
            )
            if question_of(alert):
                st.code(f"benchfleet bisect --alert {alert.id}", language=None)
            for note in alert.notes:
                st.caption(escape(f"Note of {note['time'][:10]}: {note['text']}"))
            _actions(database, alert, locked)
        if alert.changes[1:]:
            with st.expander(f"All {len(alert.changes)} changes"):
                tables.table(view.change_sheet(alert.changes), f"alert-{alert.id}")


def _chart(transaction: Transaction, alert: AlertRecord, known: Sequence[NodeRecord]) -> None:
    """The worst case around the change: on the nodes that it hit, and on one that it spared."""
    worst = alert.changes[0]
    hit = [it.series for it in alert.changes if it.case == worst.case][: _LINES - 1]
    siblings = histories.list_series(
        transaction, ids=histories.series_of_case(transaction, worst.series)
    )
    moved = {it.node for it in alert.changes}
    spared = sorted(
        (it for it in siblings if it.node not in moved),
        key=lambda it: it.cpu_name != worst.cpu_name,
    )
    series = [it for it in siblings if it.id in hit] + spared[:1]
    until = timeline.time_after(transaction, worst.series, worst.first.time, _AFTER) + timedelta(
        hours=6
    )
    sheet = history_sheet(transaction, series, series[0].unit, _BEFORE + _AFTER, until)
    placed = all(row["revision"] and row["position"] for row in sheet.rows)
    palette = colours.by_node(known, {it.node for it in series})
    history_charts.show_history(sheet.rows, palette, series[0].better, by_revision=placed)


def _actions(database: Database, alert: AlertRecord, locked: str | None) -> None:
    if locked:
        st.caption(locked)
        return
    with st.form(f"alert-{alert.id}", clear_on_submit=True, border=False):
        note = st.text_input(
            "Note", placeholder="A note, if you like", label_visibility="collapsed", max_chars=2000
        )
        choices = {
            "Add note": alert.decision,
            "Acknowledge": "acknowledged",
            "Dismiss": "dismissed",
            "Reopen": None,
        }
        offered = [
            it for it, decision in choices.items() if it == "Add note" or decision != alert.decision
        ]
        with st.container(horizontal=True):
            pressed = [label for label in offered if st.form_submit_button(label)]
    if pressed:
        with database.writing() as transaction:
            if pressed[0] != "Add note":
                alerts.decide(transaction, alert.id, choices[pressed[0]])
            if note.strip():
                alerts.annotate(transaction, alert.id, note.strip())
        st.rerun()
