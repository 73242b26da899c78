"""Machine: one node's curves, and its kernels against its limits."""

from collections.abc import Sequence
from dataclasses import replace

import streamlit as st

from benchfleet.agent.machine.probe import host_name
from benchfleet.dashboard import charts, colours, controls, tables
from benchfleet.orchestrator.analysis.caches import cache_levels, read_curve
from benchfleet.orchestrator.records import NodeRecord, ResultRecord
from benchfleet.orchestrator.reports.markdown import escape
from benchfleet.orchestrator.reports.sheet import Row
from benchfleet.orchestrator.reports.units import main_rate
from benchfleet.orchestrator.store import latest, nodes, results
from benchfleet.orchestrator.store.database import Database, Transaction
from benchfleet.orchestrator.views import limits, links, standings, timeline
from benchfleet.orchestrator.views import results as view
from benchfleet.orchestrator.views.standings import Scope

_MOST_BARS = 60


def page(database: Database) -> None:
    with database.reading() as transaction:
        if not (known := nodes.list_nodes(transaction)):
            st.title("Machine")
            tables.nothing_yet("Nothing is measured yet.", "benchfleet run")
            return
        heading, choice, threading = st.columns([4, 2, 2], vertical_alignment="bottom")
        with choice:
            name = controls.one_of("Machine", "node", [it.name for it in known], host_name())
        with threading:
            scope = controls.switch("Threads", "scope", list(Scope))
        node = next(it for it in known if it.name == name)
        heading.title(escape(name))
        cores = standings.core_types(node)
        facts = (
            node.state,
            node.cpu_name,
            cores and f"{cores} cores",
            *node.gpus,
            " ".join(sorted(node.features)),
        )
        st.caption(escape(" · ".join(filter(None, facts))))
        found, rows = rows_of(transaction, node)
        headlines(rows)
        threads = 1 if scope == Scope.CORE else "all"
        own = [row for row in limits.usual(rows) if row["params"]["threads"] == threads]
        _curves(own, found)
        _roofline_and_scaling(rows, threads)
        _shares_and_twins(transaction, own, known, node, scope)
        if parts := limits.device_shares(rows):
            st.subheader("Each device's share of the batched product")
            charts.show(charts.device_shares(parts))
        st.subheader("Environment over time")
        if (environments := timeline.environment_sheet(transaction, name)).rows:
            tables.table(environments, "environments")
        else:
            st.caption("None is on record: this machine's results were all imported.")
    _results(rows, name)


def rows_of(transaction: Transaction, node: NodeRecord) -> tuple[list[ResultRecord], list[Row]]:
    """On its present cpu; of a case that has run on several devices, the last one's."""
    present = (
        it for it in results.find(transaction, nodes=[node.name]) if it.cpu in (node.cpu, None)
    )
    found = list({(it.project, it.case): it for it in present}.values())
    return found, view.result_rows(transaction, found)


def headlines(rows: Sequence[Row]) -> None:
    figures = view.headline_sheet(rows).rows
    for column, row in zip(st.columns(len(figures)) if figures else (), figures, strict=True):
        with column.container(border=True, gap=None):
            st.metric(row["figure"], main_rate(row["rates"]))
            st.caption(f"{row['limit']['share']:.0%} of {row['limit']['source']}")


def _curves(rows: Sequence[Row], found: Sequence[ResultRecord]) -> None:
    sweeps, levels = (
        [row for row in rows if row["suite"] == "bandwidth"],
        cache_levels(read_curve(found)),
    )
    for column, latency in zip(st.columns(2, gap="large"), (False, True), strict=True):
        with column:
            st.subheader("Latency" if latency else "Bandwidth")
            if chosen := [row for row in sweeps if (row["params"]["op"] == "latency") == latency]:
                charts.show(charts.size_curves(chosen, levels, latency=latency))
            else:
                op = "latency" if latency else "read"
                tables.nothing_yet("It is not measured yet.", f"benchfleet run bandwidth/{op}")
    for note in view.cache_notes(found):
        st.caption(escape(note))


def _roofline_and_scaling(rows: Sequence[Row], threads: int | str) -> None:
    left, right = st.columns(2, gap="large")
    with left:
        st.subheader("Roofline")
        roofs, kernels = limits.roofline(rows, threads)
        if roofs:
            charts.show(charts.roofline(roofs, kernels))
        else:
            tables.nothing_yet("Its roofs are not measured yet.", "benchfleet run --built-in")
    with right:
        st.subheader("Thread scaling")
        if speedups := limits.scaling(rows):
            charts.show(charts.scaling(speedups))
        else:
            tables.nothing_yet(
                "No case has run on several threads.", "benchfleet run bandwidth/read"
            )


def _shares_and_twins(
    transaction: Transaction,
    rows: Sequence[Row],
    known: Sequence[NodeRecord],
    node: NodeRecord,
    scope: Scope,
) -> None:
    left, right = st.columns(2, gap="large")
    with left:
        st.subheader("Share of the limit")
        limited = [row for row in rows if row["limit"]]
        if len(limited) > _MOST_BARS // 3:
            groups = {
                row["case"]: f"{row['suite']} {row['params']['dtype'].split('-')[0]}"
                for row in limited
            }
            group = controls.one_of(
                "Kernels", "kernels", sorted(set(groups.values())), "matmul f32"
            )
            limited = [row for row in limited if groups[row["case"]] == group]
        bars = [
            {
                "name": it["case"].removesuffix("/threads=all"),
                "share": it["limit"]["share"],
                "detail": f"{main_rate(it['rates'])}; limit: {it['limit']['source']}",
            }
            for it in limited[:_MOST_BARS]
        ]
        if bars:
            charts.show(charts.shares(bars, "of this machine's own limit (higher is better)"))
        else:
            tables.nothing_yet("Its limits are not measured yet.", "benchfleet run --built-in")
    with right:
        st.subheader("Among its twins")
        twins = [it.name for it in known if node.cpu and it.cpu == node.cpu]
        found = latest.latest(transaction, twins) if twins[1:] else []
        scores, left_out = limits.among_twins(found, scope)
        if scores:
            palette = colours.by_node(known, twins)
            charts.show(charts.ratios(scores, "work", "speed against the median twin", palette))
            if left_out:
                st.caption(escape(left_out))
        else:
            st.caption("No other machine with this cpu has the same cases.")


def _results(rows: Sequence[Row], node: str) -> None:
    st.subheader("Latest results")
    if not rows:
        tables.nothing_yet("This machine has no results.", "benchfleet run")
        return
    with st.columns(3)[0]:
        suites = controls.some_of("Suites", "suite", sorted({row["suite"] for row in rows}))
    sheet = view.result_sheet([row for row in rows if not suites or row["suite"] in suites])

    def history(row: Row) -> str:
        return links.page("history", project=row["project"], case=row["case"], node=node)

    columns = [replace(it, link=history) if it.title == "case" else it for it in sheet.columns]
    tables.table(replace(sheet, columns=columns), "results")
