"""Machine: one node's curves, and its kernels against its limits."""

from collections.abc import Sequence
from typing import Any

import streamlit as st

from benchfleet.agent.machine.probe import host_name
from benchfleet.agent.metrics import FIRST
from benchfleet.dashboard import charts, colours, controls, ratio_charts, tables
from benchfleet.dashboard.text import escape
from benchfleet.orchestrator.model import links
from benchfleet.orchestrator.model.nodes import Lag, Node, NodeMode
from benchfleet.orchestrator.model.results import Headline, Result
from benchfleet.orchestrator.model.speeds import GpuRoofline, MachineLimits, Scope, Speeds
from benchfleet.orchestrator.model.wording import joined, main_rate, moment, percent, quantity
from benchfleet.orchestrator.reports.results import cache_notes, result_table
from benchfleet.orchestrator.reports.speeds import cache_sizes, left_out_note
from benchfleet.orchestrator.reports.table import Column, Table
from benchfleet.orchestrator.services import Lab

_MOST_BARS = 60


def page(lab: Lab) -> None:
    if not (known := {node.name: node for node in lab.nodes.every()}):
        st.title("Machine")
        tables.nothing_yet("Nothing is measured yet.", "benchfleet run")
        return
    heading, choice, threading = st.columns([4, 2, 2], vertical_alignment="bottom")
    with choice:
        in_service = (name for name, own in known.items() if own.mode != NodeMode.RETIRED)
        usual = host_name() if host_name() in known else next(in_service, None)
        of_one_node = ("kernels", "suite", "metric", "results_page")
        node = known[controls.one_of("Machine", "node", list(known), usual, clears=of_one_node)]
    with threading:
        scope = controls.switch("Threads", "scope", list(Scope))
    heading.title(escape(node.name))
    cores = node.core_counts and f"{node.core_counts} cores"
    features = " ".join(sorted(node.features))
    facts = node.condition, node.cpu_name, cores, cache_sizes(node), *node.gpus, features
    st.caption(escape(joined(*facts, by=" · ")))
    found = lab.machines.limits(node, scope)
    if found.lag:
        _slow_cases(found.lag, found.latest.rows)
    headlines(found.latest.headlines)
    _curves(found, node)
    _roofline_and_scaling(found)
    left, right = st.columns(2, gap="large")
    with left:
        _shares([result for result in found.usual if result.limit])
    with right:
        _twins(found.twins, list(known.values()))
    for roofs in found.gpus:
        _gpu(roofs)
    batched = (row for row in found.latest.rows if row.device and row.params.get("op") == "batched")
    if shared := [row for row in batched if row.rates and row.counters]:
        st.subheader("Each device's share of the batched product")
        charts.device_shares(shared)
    st.subheader("Environment over time")
    if environments := lab.histories.environments(node.name):
        since: Column[Any] = Column("since (UTC)", lambda row: moment(row[0]))
        change: Column[Any] = Column("environment", lambda row: row[1], wraps=True)
        tables.show(Table(environments, [since, change]), "environments")
    else:
        st.caption("None is on record: this machine's results were all imported.")
    _results(lab, node, found.latest.rows)


def headlines(figures: Sequence[Headline]) -> None:
    for column, figure in zip(st.columns(len(figures)) if figures else (), figures, strict=True):
        with column.container(border=True, gap=None):
            st.metric(figure.name, joined(main_rate(figure.rates), figure.warning and "?", by=" "))
            limit = figure.limit
            st.caption(f"{limit.share:.0%} of {limit.source}" if limit else "measured")
            if figure.warning:
                st.caption(escape(f"Doubtful: {figure.warning}"))


def _slow_cases(lag: Lag, latest: Sequence[Result]) -> None:
    st.warning(escape(f"This machine is {lag}."))
    by_case = {row.case: row for row in latest}
    rows = [(by_case[case], slowdown) for case, slowdown in lag.slow if case in by_case]
    columns: list[Column[tuple[Result, float]]] = [
        Column(
            "case",
            lambda row: row[0].case,
            link=lambda row: links.history(row[0], node=row[0].node),
        ),
        Column("here", lambda row: quantity(row[0].value, row[0].metric.unit), right=True),
        Column("slower than its twins by", lambda row: percent(row[1]), right=True),
    ]
    tables.show(Table(rows, columns), "slow-cases")


def _curves(found: MachineLimits, node: Node) -> None:
    sweeps = [result for result in found.usual if result.suite == "bandwidth"]
    levels = found.latest.caches.get((node.name, "performance"), ())
    for column, latency in zip(st.columns(2, gap="large"), (False, True), strict=True):
        with column:
            st.subheader("Latency" if latency else "Bandwidth")
            if chosen := [row for row in sweeps if (row.params["op"] == "latency") == latency]:
                charts.size_curves(chosen, levels, latency=latency)
            else:
                op = "latency" if latency else "read"
                tables.nothing_yet("It is not measured yet.", f"benchfleet run bandwidth/{op}")
    for note in cache_notes(found.latest):
        st.caption(escape(note))


def _roofline_and_scaling(found: MachineLimits) -> None:
    left, right = st.columns(2, gap="large")
    with left:
        st.subheader("Roofline")
        if found.roofline:
            charts.roofline(found.roofline)
        else:
            tables.nothing_yet("Its roofs are not measured yet.", "benchfleet run --built-in")
    with right:
        st.subheader("Thread scaling")
        if found.speedups:
            charts.scaling(found.speedups, [row for row in found.latest.rows if row.warning])
        else:
            command = "benchfleet run bandwidth/read"
            tables.nothing_yet("No case has run on several threads.", command)


def _gpu(roofs: GpuRoofline) -> None:
    st.subheader(escape(f"Roofline of {roofs.place}: {roofs.name}"))
    if roofs.bandwidth and roofs.products:
        charts.gpu_roofline(roofs, roofs.bandwidth.rates["bytes/s"])
        bandwidth = main_rate(roofs.bandwidth.rates)
        st.caption(f"The slope is its copy at {bandwidth}, and each roof its fastest product.")
    else:
        tables.nothing_yet("Its roofs are not measured yet.", "benchfleet run device=all")
    if roofs.caution:
        st.warning(escape(roofs.caution))


def _shares(limited: Sequence[Result]) -> None:
    def group(result: Result) -> str:
        return f"{result.suite} {result.params['dtype'].split('-')[0]}"

    st.subheader("Share of the limit")
    if len(limited) > _MOST_BARS // 3:
        groups = sorted(set(map(group, limited)))
        chosen = controls.one_of("Kernels", "kernels", groups, "matmul f32", pinned=False)
        limited = [result for result in limited if group(result) == chosen]
    if limited:
        charts.shares(limited[:_MOST_BARS])
    else:
        tables.nothing_yet("Its limits are not measured yet.", "benchfleet run --built-in")


def _twins(scores: Speeds, known: Sequence[Node]) -> None:
    st.subheader("Among its twins")
    if not scores.rows:
        st.caption("No other machine with this cpu has the same cases.")
        return
    palette = colours.by_node(known, {row.of for row in scores.rows})
    ratio_charts.speeds(scores.rows, "speed against the median twin", palette)
    if note := left_out_note(scores.unranked):
        st.caption(escape(note))


def _results(lab: Lab, node: Node, rows: Sequence[Result]) -> None:
    st.subheader("Latest results")
    if not rows:
        tables.nothing_yet("This machine has no results.", "benchfleet run")
        return
    (left, middle, _), pages = st.columns(3), ["results_page"]
    with left:
        suites = controls.some_of(
            "Suites", "suite", sorted({row.suite for row in rows}), clears=pages
        )
    with middle:
        if (metric := controls.metric(lab.histories.further_metrics(), pages)) != FIRST:
            rows = lab.results.with_limits(lab.machines.latest([node.name], metric)).rows
    if not (rows := [row for row in rows if not suites or row.suite in suites]):
        st.caption("This machine has no such result.")
        return
    table, forges = result_table(rows), lab.histories.forges()
    table = table.linked("revision", lambda row: forges.commit(row.project, row.revision))
    tables.show(table.linked("case", lambda row: links.history(row, node=row.node)), "results")
