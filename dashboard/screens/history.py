"""History: one case over revisions or time."""

from collections.abc import Sequence
from dataclasses import replace

import streamlit as st

from benchfleet.agent.names import short_revision
from benchfleet.dashboard import charts, colours, controls, history_charts, tables
from benchfleet.orchestrator.records import BUILT_IN
from benchfleet.orchestrator.reports.markdown import escape
from benchfleet.orchestrator.reports.sheet import Row
from benchfleet.orchestrator.reports.units import moment, natural_order, quantity
from benchfleet.orchestrator.store import histories, latest, nodes, results, timeline
from benchfleet.orchestrator.store.database import Database, Transaction
from benchfleet.orchestrator.views import links
from benchfleet.orchestrator.views.timeline import history_sheet

_USUAL_CASE, _USUAL_NODES, _LENGTHS = "matmul/gemm/f32/1024x1024x1024", 4, [30, 100, 400, 2000]
_CHART = "history-chart"


def page(database: Database) -> None:
    st.title("History")
    with database.reading() as transaction:
        if not (cases := latest.list_cases(transaction)):
            tables.nothing_yet("Nothing is measured yet.", "benchfleet run")
            return
        columns = st.columns([2, 5, 3])
        with columns[0]:
            project = controls.one_of(
                "Project", "project", sorted({it.project for it in cases}), BUILT_IN
            )
        own = {case.name: case for case in cases if case.project == project}
        if st.query_params.get("case") not in own and "url:project" in st.session_state:
            st.query_params.pop("case", None)  # It was another project's.
        with columns[1]:
            case = own[controls.one_of("Case", "case", sorted(own, key=natural_order), _USUAL_CASE)]
        with columns[2]:
            most = controls.switch("Last results", "last", _LENGTHS, 100)
        series = histories.list_series(transaction, ids=timeline.series_of(transaction, case.id))
        names = sorted({one.node for one in series})
        unlike = list({one.cpu or one.node: one.node for one in series[::-1]}.values())[::-1]
        left, right = st.columns([7, 3])
        with left:
            usual = names if len(names) <= _USUAL_NODES else unlike[:_USUAL_NODES]
            chosen = controls.some_of("Machines", "node", names, usual, "The usual ones") or usual
        sheet = history_sheet(
            transaction, [it for it in series if it.node in chosen], case.unit, most
        )
        if not sheet.rows:
            st.info(
                "It has no history here. Only results with a value, from clean commits of "
                "the main branch, count."
            )
            return
        with right:
            placed = all(row["revision"] for row in sheet.rows)
            axis = controls.switch("Along", "along", ["revisions", "time"] if placed else ["time"])
        palette = colours.by_node(nodes.list_nodes(transaction), chosen)
        picking = {"key": _CHART, "on_select": _pick, "selection_mode": history_charts.PICKED}
        history_charts.show_history(
            sheet.rows, palette, case.better, by_revision=axis == "revisions", **picking
        )
        st.caption(
            "A band is the spread between processes, a ring a detected step, and a dashed line a "
            "change of environment. Click a point for its samples and its run."
        )
        _point(transaction, sheet.rows, case.better)
    with st.expander("As a table"):
        tables.table(
            replace(sheet, rows=sorted(sheet.rows, key=lambda row: row["time"], reverse=True)),
            "history",
        )


def _pick() -> None:
    for point in st.session_state[_CHART]["selection"].get(history_charts.PICKED) or ():
        st.query_params["result"] = str(point["result"])


def _point(transaction: Transaction, rows: Sequence[Row], better: str) -> None:
    asked = controls.number_in_url("result")
    row = max(rows, key=lambda it: (it["result"] == asked, it["position"] or 0, it["time"]))
    st.subheader(
        escape(f"{row['node']}, {moment(row['time'])} UTC: {quantity(row['value'], row['unit'])}")
    )
    tables.onward(
        (f"Run {row['run']}", links.page("runs", run=row["run"])),
        (f"Revision {short_revision(row['revision'])}", row["link"]),
        (f"Alert {row['alert']}", row["alert"] and links.page("regressions", alert=row["alert"])),
        ("This machine", links.page("machine", node=row["node"])),
    )
    for label, text in (("Environment changed", row["environment"]), ("Doubtful", row["doubt"])):
        if text:
            st.caption(escape(f"{label}: {text}"))
    if rounds := results.samples(transaction, row["result"]):
        charts.show(history_charts.samples(rounds, row["unit"], better))
    else:
        st.caption("It has no raw samples: its file had none, or they were pruned.")
