"""Fleet: is the lab healthy, what got slower, and which machine is fastest at what?"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import streamlit as st

from benchfleet.agent.metrics import FIRST
from benchfleet.dashboard import controls, tables
from benchfleet.dashboard.screens import fleet_table, machine, regressions
from benchfleet.dashboard.text import escape
from benchfleet.orchestrator.model import links
from benchfleet.orchestrator.model.nodes import FleetStatus, Node, NodeMode, NodeStatus
from benchfleet.orchestrator.model.runs import RunState
from benchfleet.orchestrator.model.speeds import Scope, Standing
from benchfleet.orchestrator.model.wording import counted, joined, name_some, times
from benchfleet.orchestrator.reports import public
from benchfleet.orchestrator.reports.alerts import culprit_column
from benchfleet.orchestrator.reports.speeds import left_out_note
from benchfleet.orchestrator.reports.table import Column, Table, field
from benchfleet.orchestrator.services import Lab

_CARDS, _LINES = 5, 3  # As many as fit on the first screen.


def page(lab: Lab) -> None:
    st.title("Fleet")
    if not (known := (status := lab.nodes.status()).nodes):
        tables.nothing_yet("Nothing is measured yet.", "benchfleet run")
        return
    left, middle, right = st.columns([3, 4, 3], gap="medium")
    with left:
        _health(status)
    with middle:
        _alerts(lab)
    with right:
        _gates_and_queue(lab, status)
    st.subheader("Which machine is fastest" if known[1:] else "This machine")
    shown, scope, metric = _filter(lab, known) if known[1:] else (known, Scope.CORE, FIRST)
    names = {node.name for node in shown if node.mode != NodeMode.RETIRED}
    timed = [own for own in status.latest if own.node in names]
    latest = timed if metric == FIRST else lab.machines.latest(names, metric)
    by_work = lab.machines.standings(latest, scope)
    ranking = fleet_table.Ranking(
        {k: own for k, own in by_work.items() if own.scores}, scope, metric
    )
    _winners(ranking, names)
    if shown[1:] and (note := left_out_note({work: own.unranked for work, own in by_work.items()})):
        st.caption(escape(note))
    if len(known) == 1:
        machine.headlines(lab.results.with_limits(status.latest).headlines)
    fleet_table.show(shown, ranking, lambda: lab.machines.headlines(timed))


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
        tables.show(Table(problems[:_LINES], columns))
        if rest := problems[_LINES:]:
            with st.expander(f"{len(rest)} more"):
                tables.show(Table(rest, columns, public.Check), "problems")
    elif waiting := [node.name for node in kept if not node.last_run]:
        st.info(f"Nothing is measured yet on {escape(name_some(waiting))}. {summary}")
    else:
        st.success(f"Yes, nothing needs attention. {summary}")


def _alerts(lab: Lab) -> None:
    st.subheader("What got slower")
    if not (waiting := lab.alerts.find("open")):
        st.success("No alert is open.")
        return
    st.warning(f"{counted(len(waiting), 'open alert')}. The worst come first.")
    when: Column[Any] = Column("since", lambda alert: alert.worst.first.measured_at.date())
    columns = [field("project"), regressions.summary_column("what")]
    columns += [culprit_column(lab.histories.forges()), when]
    tables.show(Table(waiting[:_LINES], columns))


def _gates_and_queue(lab: Lab, status: FleetStatus) -> None:
    st.subheader("Gates and the queue")
    if failed := lab.gates.failed_lately():
        st.warning(f"{counted(len(failed), 'recent gate')} failed.")
        line: Column[Any] = Column(
            "",
            lambda run: f"Run {run.id}, {run.verdict}: {run.what}",
            wraps=True,
            link=lambda run: links.page("runs", run=run.id),
        )
        tables.show(Table(failed[:_LINES], [line]))
    else:
        st.success("No recent gate has failed.")
    waiting = lab.runs.unfinished()
    running = sum(run.state == RunState.RUNNING for run in waiting)
    counts = f"{counted(running, 'run')} under way, {len(waiting) - running} queued"
    down = status.coordinator_is_down and "the coordinator is down"
    tables.onward((joined(counts if waiting else "Nothing is queued or running", down), "runs"))


def _filter(lab: Lab, known: Sequence[NodeStatus]) -> tuple[Sequence[NodeStatus], Scope, str]:
    filters: dict[tuple[str, str], Callable[[Node], Collection[str]]] = {
        ("Architecture", "arch"): lambda node: [node.arch] if node.arch else [],
        ("Has features", "feature"): lambda node: node.features,
        ("Has labels", "label"): lambda node: list(map("=".join, node.labels.items())),
    }
    further, shown = lab.histories.further_metrics(), known
    first, *others = st.columns(5 if further else 4)
    with first:
        scope = controls.switch("Speed", "scope", list(Scope), clears=["sort"])
    with others[-1]:
        metric = controls.metric(further, clears=["sort"])
    for column, ((label, name), has) in zip(others, filters.items(), strict=False):
        with column:
            choices = sorted({value for node in known for value in has(node)})
            if wanted := controls.some_of(label, name, choices):
                fits = any if name == "arch" else all  # A node has only one architecture.
                shown = [node for node in shown if fits(value in has(node) for value in wanted)]
    if not shown:
        st.info("No node matches all of that.")
    return shown, scope, metric


def _winners(ranking: fleet_table.Ranking, machines: set[str]) -> None:
    shown: Mapping[str, Standing] = dict(list(ranking.by_work.items())[:_CARDS])
    columns = st.columns(len(shown)) if shown else ()
    for column, (work, standing) in zip(columns, shown.items(), strict=True):
        best, *tied = leaders = standing.leaders
        title = (
            f"Fastest at {work}" if ranking.metric == FIRST else f"Best {ranking.metric} in {work}"
        )
        with column.container(border=True, gap=None):
            st.metric(escape(title), "A tie" if tied else escape(best))
            ahead = f"{times(standing.scores[best])} the median machine. Why?"
            if tied:
                st.caption(escape(f"Within 1%: {name_some(leaders)}"))
            tables.onward((ahead, ranking.link(work, best)))
            if doubtful := sorted(standing.doubtful):
                st.caption(escape(f"? Doubtful results on {name_some(doubtful)}"))
            if missing := sorted(machines.difference(standing.scores)):
                st.caption(escape(f"Not ranked: {name_some(missing)}"))
