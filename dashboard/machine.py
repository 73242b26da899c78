"""The Machine page: one node's bandwidth curve and its results."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd
import streamlit as st

from benchfleet.agent.machine.probe import host_name
from benchfleet.dashboard.charts import size_curves
from benchfleet.orchestrator.analysis.caches import cache_levels, read_curve
from benchfleet.orchestrator.records import BUILT_IN, NodeRecord
from benchfleet.orchestrator.reports.markdown import escape
from benchfleet.orchestrator.reports.sheet import Row, Sheet
from benchfleet.orchestrator.reports.units import main_rate
from benchfleet.orchestrator.store import nodes, results
from benchfleet.orchestrator.store.database import Transaction
from benchfleet.orchestrator.views import results as view


def page(transaction: Transaction) -> None:
    known = {node.name: node for node in nodes.list_nodes(transaction)}
    if not known:
        st.title("benchfleet")
        st.info("Nothing is measured yet. Run `benchfleet run`, then reload this page.")
        return
    node = _choose(known)
    st.title(escape(node.name))
    facts = (node.cpu_name, node.cores and f"{node.cores} cores", " ".join(sorted(node.features)))
    st.caption(escape(" · ".join(str(fact) for fact in facts if fact)))
    found = [it for it in results.find(transaction, nodes=[node.name]) if it.cpu == node.cpu]
    rows = view.result_rows(transaction, found)
    _headlines(view.headline_sheet(rows).rows)
    sweeps = [
        it
        for it in rows
        if it["project"] == BUILT_IN and it["suite"] == "bandwidth" and it["rates"]
    ]
    levels = cache_levels(read_curve(found))
    for title, latency in (("Bandwidth", False), ("Latency", True)):
        if chosen := [row for row in sweeps if (row["params"]["op"] == "latency") == latency]:
            st.subheader(title)
            st.altair_chart(size_curves(chosen, levels, latency=latency), width="stretch")
        elif not latency:
            st.info("There is no bandwidth curve yet. Run `benchfleet run bandwidth/read`.")
    for note in view.cache_notes(found):
        st.caption(escape(note))
    st.subheader("Results")
    suites = sorted({row["suite"] for row in rows})
    shown = st.pills("Suites", suites, selection_mode="multi", format_func=escape) or suites
    sheet = view.result_sheet(rows)
    _table(replace(sheet, rows=[row for row in rows if row["suite"] in shown]))


def _choose(known: dict[str, NodeRecord]) -> NodeRecord:
    names = list(known)
    start = next((it for it in (st.query_params.get("node"), host_name()) if it in known), names[0])
    if len(names) > 1:
        start = st.query_params["node"] = st.sidebar.selectbox("Node", names, names.index(start))
    return known[str(start)]


def _headlines(rows: Sequence[Row]) -> None:
    for column, row in zip(st.columns(len(rows)) if rows else (), rows, strict=True):
        column.metric(row["figure"], main_rate(row["rates"]))
        column.caption(f"{row['limit']['share']:.0%} of {row['limit']['source']}")


def _table(sheet: Sheet) -> None:
    columns, cells = sheet.cells()
    frame = pd.DataFrame(cells, columns=[column.title for column in columns])
    st.dataframe(frame, hide_index=True, height=min(600, 35 * len(cells) + 38))
