"""Fleet: is the lab healthy, and which machine is fastest at what?"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import streamlit as st

from benchfleet.dashboard import colours, controls, tables
from benchfleet.dashboard.screens import machine, regressions
from benchfleet.orchestrator.model import links
from benchfleet.orchestrator.model.alerts import Alert
from benchfleet.orchestrator.model.nodes import FleetStatus, Node, NodeMode, NodeStatus
from benchfleet.orchestrator.model.speeds import Scope, Standing
from benchfleet.orchestrator.model.wording import counted, joined, name_some, times
from benchfleet.orchestrator.reports import public
from benchfleet.orchestrator.reports.markdown import escape
from benchfleet.orchestrator.reports.speeds import left_out_note
from benchfleet.orchestrator.reports.table import Column, Table, field
from benchfleet.orchestrator.services import Lab

_CARDS, _ALERTS, _PROBLEMS = 5, 4, 4  # As many as fit on the first screen.


def page(lab: Lab) -> None:
    st.title("Fleet")
    if not (known := (status := lab.nodes.status()).nodes):
        tables.nothing_yet("Nothing is measured yet.", "benchfleet run")
        return
    left, right = st.columns(2, gap="large")
    with left:
        _health(status)
    with right:
        _alerts(lab.alerts.find("open"))
    st.subheader("Which machine is fastest" if known[1:] else "This machine")
    shown, scope = _filter(known) if known[1:] else (known, Scope.CORE)
    names = {node.name for node in shown}
    by_work = lab.machines.standings([own for own in status.latest if own.node in names], scope)
    ranked = {work: standing for work, standing in by_work.items() if standing.scores}
    _winners(ranked, names)
    if shown[1:] and (note := left_out_note({work: own.unranked for work, own in by_work.items()})):
        st.caption(escape(note))
    if len(known) == 1:
        machine.headlines(lab.results.with_limits(status.latest).headlines)
    tables.show(_table(shown, ranked, scope), "fleet")


def _health(status: FleetStatus) -> None:
    st.subheader("Is the lab healthy")
    kept = [node for node in status.nodes if node.mode != NodeMode.RETIRED]
    serving = [node for node in kept if node.in_fleet]
    online = f"{sum(node.online for node in serving)} of {len(serving)} nodes are online."
    summary = online if serving else "No node is in a fleet."
    if drained := [node.name for node in serving if node.mode == NodeMode.DRAINED]:
        summary += escape(f" Drained: {name_some(drained)}.")
    if problems := status.problems:
        st.warning(f"{len(problems)} to look at. {summary}")
        columns = [field("found", "", wraps=True, link=lambda check: check.page)]
        tables.show(Table(problems[:_PROBLEMS], columns))
        if rest := problems[_PROBLEMS:]:
            with st.expander(f"{len(rest)} more"):
                tables.show(Table(rest, columns, public.Check), "problems")
    elif waiting := [node.name for node in kept if not node.last_run]:
        st.info(f"Nothing is measured yet on {escape(name_some(waiting))}. {summary}")
    else:
        st.success(f"Yes, nothing needs attention. {summary}")


def _alerts(waiting: Sequence[Alert]) -> None:
    st.subheader("What got slower")
    if not waiting:
        st.success("No alert is open.")
        return
    st.warning(f"{counted(len(waiting), 'open alert')}. The worst come first.")
    when: Column[Any] = Column("", lambda alert: alert.worst.first.measured_at.date(), right=True)
    tables.show(Table(waiting[:_ALERTS], [regressions.summary_column(""), when]))


def _filter(known: Sequence[NodeStatus]) -> tuple[Sequence[NodeStatus], Scope]:
    filters: dict[tuple[str, str], Callable[[Node], Collection[str]]] = {
        ("Architecture", "arch"): lambda node: [node.arch] if node.arch else [],
        ("Has features", "feature"): lambda node: node.features,
        ("Has labels", "label"): lambda node: list(map("=".join, node.labels.items())),
    }
    (first, *others), shown = st.columns(4), known
    with first:
        scope = controls.switch("Speed", "scope", list(Scope))
    for column, ((label, name), has) in zip(others, filters.items(), strict=True):
        with column:
            choices = sorted({value for node in known for value in has(node)})
            if wanted := controls.some_of(label, name, choices):
                fits = any if name == "arch" else all  # A node has only one architecture.
                shown = [node for node in shown if fits(value in has(node) for value in wanted)]
    if not shown:
        st.info("No node matches all of that.")
    return shown, scope


def _compared(standing: Standing, node: str, work: str) -> str:
    """Link to a node against the median machine; or, for that one, against the fastest other."""
    ranked = sorted(standing.scores, key=standing.scores.__getitem__)
    middle = ranked[(len(ranked) - 1) // 2]
    other = middle if middle != node else next(name for name in ranked[::-1] if name != node)
    return links.page("compare", baseline=other, node=node, work=work)


def _winners(ranked: Mapping[str, Standing], machines: set[str]) -> None:
    shown = list(ranked.items())[:_CARDS]
    columns = st.columns(len(shown)) if shown else ()
    for column, (work, standing) in zip(columns, shown, strict=True):
        best = max(standing.scores, key=standing.scores.__getitem__)
        with column.container(border=True, gap=None):
            st.metric(escape(f"Fastest at {work}"), escape(best))
            text = f"{times(standing.scores[best])} the median machine. Why?"
            tables.onward((text, _compared(standing, best, work)))
            if missing := sorted(machines.difference(standing.scores)):
                st.caption(escape(f"Not ranked: {name_some(missing)}"))


def _table(
    nodes: Sequence[NodeStatus], ranked: Mapping[str, Standing], scope: Scope
) -> Table[NodeStatus]:
    def speed(work: str) -> Column[NodeStatus]:
        def link(node: NodeStatus) -> str | None:
            return _compared(ranked[work], node.name, work) if node.speed[work] else None

        column: Column[NodeStatus] = Column(work, lambda node: times(node.speed[work]), right=True)
        return replace(column, link=link, tint=lambda node: colours.tint(node.speed[work]))

    def last_run(node: NodeStatus) -> str | None:
        return links.page("runs", run=node.last_run) if node.last_run else None

    scores = [{work: own.scores.get(node.name) for work, own in ranked.items()} for node in nodes]
    nodes = [replace(node, speed=own) for node, own in zip(nodes, scores, strict=True)]
    if ranked and nodes[5:]:
        with st.columns(4)[0]:
            order = controls.one_of("Sort by", "sort", ["name", *ranked])
        nodes.sort(key=lambda node: -(node.speed.get(order) or 0))
    columns: list[Column[NodeStatus]] = [
        field("name", "node", wraps=True, link=lambda node: links.page("machine", node=node.name)),
        field("state", tint=lambda node: node.state == "offline" and f"{colours.WORSE}44"),
        field("cpu_name", "cpu", wraps=True),
        field("core_counts", "cores"),
        Column("gpus", lambda node: ", ".join(node.gpus), wraps=True),
        Column("noise", lambda node: node.noise and f"±{node.noise.jitter:.1%}", right=True),
        Column(
            "last run", lambda node: node.last_run_at and node.last_run_at.date(), link=last_run
        ),
        *map(speed, ranked),
    ]
    sizes = (f"{work} {len(own.cases)} ({own.left_out} left out)" for work, own in ranked.items())
    counts = joined(*sizes)
    note = (
        f"Speed {scope} against the median machine: above 1× and blue is faster. Each is a "
        f"geometric mean over the cases that are ok on all machines with a figure: {counts}."
    )
    return Table(nodes, columns, public.RankedNode, [note] if ranked else [])
