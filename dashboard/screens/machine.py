"""Machine: one node's curves, and its kernels against its limits."""

from collections.abc import Sequence
from typing import Any

import streamlit as st

from benchfleet.agent.measure.messages import Status
from benchfleet.agent.metrics import FIRST
from benchfleet.dashboard import (
    cards,
    charts,
    colours,
    controls,
    history_charts,
    ratio_charts,
    tables,
)
from benchfleet.dashboard.text import escape
from benchfleet.kernels import catalog
from benchfleet.orchestrator.model import links
from benchfleet.orchestrator.model.nodes import Node
from benchfleet.orchestrator.model.options import BUILT_IN
from benchfleet.orchestrator.model.results import Headline, Result
from benchfleet.orchestrator.model.speeds import GpuRoofline, MachineLimits, Scope, Speeds
from benchfleet.orchestrator.model.wording import (
    counted,
    joined,
    main_rate,
    moment,
    quantity,
)
from benchfleet.orchestrator.reports.results import cache_notes, result_table
from benchfleet.orchestrator.reports.speeds import (
    basis_table,
    broken_table,
    cache_sizes,
    kernel_warnings,
)
from benchfleet.orchestrator.reports.table import Column, Table
from benchfleet.orchestrator.services import Lab

_MOST_BARS = 60
_FEW_CASES = 5  # A longer list starts folded, or it would push the figures out of view.
_CORES = {Scope.CORE: "one core", Scope.MACHINE: "all cores"}
_ROOFS = ("bandwidth/read", "matmul/peak/f32")


def page(lab: Lab) -> None:
    if not (known := {node.name: node for node in lab.nodes.every()}):
        st.title("Machine")
        tables.nothing_yet("Nothing is measured yet.", "benchfleet run")
        return
    heading, choice, threading = st.columns([4, 2, 2], vertical_alignment="bottom")
    with choice:
        usual = lab.machines.usual_node(list(known.values())).name
        node = known[controls.one_of("Machine", "node", list(known), usual)]
    with threading:
        scope = controls.switch("Threads", "scope", list(Scope))
    heading.title(escape(node.name))
    cores = node.cores_in_use and f"{node.cores_in_use} cores"
    features = " ".join(sorted(node.features))
    facts = node.condition, node.cpu_name, cores, cache_sizes(node), *node.gpus, features
    st.caption(escape(joined(*facts, by=" · ")))
    found = lab.machines.limits(node, scope)
    if broken := [result for result in found.latest.rows if result.status.broken]:
        headline = f"Broken: {len(broken)} of its {counted(len(found.latest.rows), 'case')}."
        broken_cases(headline, broken_table(broken, with_nodes=False))
    if (checked := lab.checks.latest().get(node.name)) and checked.faults:
        st.error(escape(f"Its check found a fault in {'; '.join(checked.faults)}."))
        tables.onward(("All its parts", links.page("checks", node=node.name)))
    for note in found.notes:
        st.warning(escape(note))
    if any(result.project == BUILT_IN for result in found.latest.rows):
        headlines(found.latest.headlines)
        _curves(found, node, scope)
        _roofline_and_scaling(found, node, scope)
        left, right = st.columns(2, gap="large")
        with left:
            _shares(found, scope)
        with right:
            _twins(found.twins, list(known.values()))
    else:
        tables.nothing_yet("Its limits are not measured yet.", "benchfleet run --built-in")
        _twins(found.twins, list(known.values()))
    for roofs in found.gpus:
        _gpu(roofs, found)
    batched = (row for row in found.latest.rows if row.device and row.params.get("op") == "batched")
    if shared := [row for row in batched if row.rates and row.counters]:
        st.subheader("Each device's share of the batched product")
        charts.device_shares(shared)
    if clocks := lab.histories.clocks(node):
        st.subheader("Clock over time")
        history_charts.clocks(clocks)
    st.subheader("Environment over time")
    if environments := lab.histories.environments(node.name):
        since: Column[Any] = Column("since (UTC)", lambda row: moment(row[0]))
        change: Column[Any] = Column("environment", lambda row: row[1], wraps=True)
        tables.show(Table(environments, [since, change]), "environments")
    else:
        st.caption("None is on record: this machine's results were all imported.")
    _results(lab, node, found.latest.rows)


def headlines(figures: Sequence[Headline]) -> None:
    def card(figure: Headline) -> cards.Card:
        rate = joined(main_rate(figure.rates), figure.warning and "?", by=" ")
        share = f"{figure.limit.share:.0%} of {figure.limit.source}" if figure.limit else ""
        doubt = f"Doubtful: {figure.warning}" if figure.warning else ""
        return cards.Card(figure.name, rate, [share, doubt])

    cards.show(list(map(card, figures)))


def broken_cases(headline: str, table: Table[Result]) -> None:
    st.error(headline)
    with st.expander("The broken cases", expanded=len(table.rows) <= _FEW_CASES):
        tables.show(table, "broken")


def _why_empty(found: MachineLimits, scope: Scope | None, *patterns: str) -> None:
    """Say why the built-in cases that a chart needs have given it nothing."""
    tried = [
        result
        for result in found.latest.rows
        if result.project == BUILT_IN and result.status != Status.OK
        if any(catalog.matches(pattern, result.case) for pattern in patterns)
        if scope is None or (result.params.get("threads") == "all") == (scope == Scope.MACHINE)
    ]
    if broken := sum(result.status.broken for result in tried):
        st.warning(f"Broken: {broken} of its cases. They are listed at the top of this page.")
    elif tried:
        st.info(escape(joined("Its cases were skipped", tried[0].reason, by=": ")))
    else:
        threads = {Scope.CORE: "--threads 1", Scope.MACHINE: "--threads all", None: ""}[scope]
        command = joined("benchfleet run --built-in", *patterns, threads, by=" ")
        tables.nothing_yet("It is not measured yet.", command)


def _curves(found: MachineLimits, node: Node, scope: Scope) -> None:
    sweeps = [result for result in found.usual if result.suite == "bandwidth"]
    # The caches' edges and speeds come from the read curve of one core.
    of_one_core = scope == Scope.CORE
    by_core = {curve.core: curve.levels for curve in found.latest.read_curves}
    levels = by_core.get("performance", ()) if of_one_core else ()
    for column, latency in zip(st.columns(2, gap="large"), (False, True), strict=True):
        with column:
            st.subheader(f"{'Latency' if latency else 'Bandwidth'}, {_CORES[scope]}")
            if chosen := [row for row in sweeps if (row.params["op"] == "latency") == latency]:
                charts.size_curves(chosen, levels, latency=latency)
            else:
                _why_empty(found, scope, f"bandwidth/{'latency' if latency else 'read'}")
    for note in cache_notes(found.latest) if of_one_core else ():
        st.caption(escape(note))


def _roofline_and_scaling(found: MachineLimits, node: Node, scope: Scope) -> None:
    left, right = st.columns(2, gap="large")
    with left:
        st.subheader(f"Roofline, {_CORES[scope]}")
        if roofs := found.roofline:
            charts.roofline(roofs)
            slopes = (
                f"{quantity(rate, 'bytes/s')} from {name}" for name, rate in roofs.slopes.items()
            )
            peak = f"The roof is its f32 peak, {quantity(roofs.peak, 'flop/s')}."
            st.caption(f"{peak} It reads {' and '.join(slopes)}.")
        else:
            _why_empty(found, scope, *_ROOFS)
    with right:
        st.subheader("Thread scaling")
        if found.speedups:
            charts.scaling(found.speedups, [row for row in found.latest.rows if row.warning])
        elif node.usable_cores.get("performance") == 1:
            st.caption("benchfleet may use only one of its cores.")
        else:
            _why_empty(found, None, "bandwidth/read")


def _gpu(roofs: GpuRoofline, found: MachineLimits) -> None:
    st.subheader(escape(f"Roofline of {roofs.place}: {roofs.name}"))
    if roofs.bandwidth and roofs.products:
        charts.gpu_roofline(roofs, roofs.bandwidth.rates["bytes/s"])
    else:
        lacking = "matmul/gemm" if roofs.bandwidth else "bandwidth/copy"
        _why_empty(found, None, f"{lacking}/device={roofs.place}")
    products = (f"{dtype} {main_rate(best.rates)}" for dtype, best in roofs.products.items())
    slope = roofs.bandwidth and f"{roofs.name} copies memory at {main_rate(roofs.bandwidth.rates)}."
    peaks = roofs.products and f"Its roofs are its fastest products: {', '.join(products)}."
    st.caption(escape(joined(slope, peaks, by=" ")))
    if roofs.caution:
        st.warning(escape(roofs.caution))


def _shares(found: MachineLimits, scope: Scope) -> None:
    def group(result: Result) -> str:
        return f"{result.suite} {result.params['dtype'].split('-')[0]}"

    st.subheader(f"Share of the limit, {_CORES[scope]}")
    limited = [result for result in found.usual if result.limit]
    if len(limited) > _MOST_BARS // 3:
        groups = sorted(set(map(group, limited)))
        chosen = controls.one_of("Kernels", "kernels", groups, "matmul f32", pinned=False)
        limited = [result for result in limited if group(result) == chosen]
    if limited:
        charts.shares(limited[:_MOST_BARS])
    else:
        _why_empty(found, scope, *_ROOFS, "matmul/gemm/f32")


def _twins(scores: Speeds, known: Sequence[Node]) -> None:
    st.subheader("Among its twins")
    if scores.rows:
        twins = {row.of for row in scores.rows}
        title = f"speed against the {'median' if len(twins) > 2 else 'slower'} twin"
        ratio_charts.speeds(scores.rows, title, colours.by_node(known, twins))
        for warning in kernel_warnings(scores.standings):
            st.caption(escape(warning))
    else:
        st.caption("No other machine with this cpu and these cores has the same cases.")
    if scores.standings:
        with st.expander("What they are ranked on"):
            tables.show(basis_table(scores.standings))


def _results(lab: Lab, node: Node, rows: Sequence[Result]) -> None:
    st.subheader("Latest results")
    if not rows:
        tables.nothing_yet("This machine has no results.", "benchfleet run")
        return
    left, middle, _ = st.columns(3)
    with left:
        suites = controls.some_of("Suites", "suite", sorted({row.suite for row in rows}))
    with middle:
        if (metric := controls.metric(lab.histories.further_metrics())) != FIRST:
            rows = lab.results.with_limits(lab.machines.latest([node.name], metric)).rows
    if not (rows := [row for row in rows if not suites or row.suite in suites]):
        st.caption("This machine has no such result.")
        return
    table, forges = result_table(rows), lab.histories.forges()
    table = table.linked("revision", lambda row: forges.commit(row.project, row.revision))
    tables.show(table.linked("case", lambda row: links.history(row, node=row.node)), "results")
