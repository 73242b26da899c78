"""Fleet: is the lab healthy, what got slower, and which machine is fastest at what?"""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import streamlit as st

from benchfleet.agent.metrics import FIRST
from benchfleet.agent.names import short_revision
from benchfleet.dashboard import cards, controls, live, tables
from benchfleet.dashboard.screens import fleet_table, machine, regressions
from benchfleet.dashboard.text import escape
from benchfleet.orchestrator.model import links
from benchfleet.orchestrator.model.nodes import Check, FleetStatus, Node, NodeMode, NodeStatus
from benchfleet.orchestrator.model.runs import RunState
from benchfleet.orchestrator.model.speeds import Scope, Standing
from benchfleet.orchestrator.model.wording import counted, joined, name_some, times
from benchfleet.orchestrator.reports.alerts import culprit_column
from benchfleet.orchestrator.reports.speeds import basis_table
from benchfleet.orchestrator.reports.table import Column, Table, field
from benchfleet.orchestrator.services import Lab

_CARDS, _LINES = 6, 3  # As many as fit on the first screen.


def page(lab: Lab) -> None:
    st.title("Fleet")
    live.follow(lambda: _what_may_change(lab), live.SELDOM)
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
    if known[1:]:
        _fastest(lab, status)
    else:
        st.subheader("This machine")
        machine.headlines(lab.results.with_limits(status.latest).headlines)
        fleet_table.show_alone(known[0])


def _what_may_change(lab: Lab) -> object:
    conditions = [(node.name, node.condition) for node in lab.nodes.every()]
    return conditions, lab.runs.activity(), [alert.id for alert in lab.alerts.find("open")]


def _fastest(lab: Lab, status: FleetStatus) -> None:
    st.subheader("Which machine is fastest")
    shown, scope, metric = _filter(lab, status.nodes)
    in_service = {node.name for node in status.nodes if node.mode != NodeMode.RETIRED}
    timed = [result for result in status.latest if result.node in in_service]
    latest = timed if metric == FIRST else lab.machines.latest(in_service, metric)
    names = in_service.intersection(node.name for node in shown)
    standings = lab.machines.rankings([row for row in latest if row.node in names], scope)
    ranked = {standing.title: standing for standing in standings if standing.scores}
    # The choices of order are the whole lab's, so that no filter takes one away.
    works = list(dict.fromkeys([*ranked, *sorted(set(map(lab.machines.work_of, latest)))]))
    ranking = fleet_table.Ranking(ranked, works, scope, metric)
    cards.show([_winner(ranking, standing, shown) for standing in ranked.values()][:_CARDS])
    if len(names) > 1 and not ranked:
        st.info("No two of these machines have the cases that a ranking needs.")
    fleet_table.show(shown, ranking, lambda: lab.machines.headlines(timed))
    if standings:
        st.subheader("What they are ranked on")
        st.caption(
            "A speed is the geometric mean over these cases, at the latest revision that two "
            "machines share. A machine that lacks any of them is not ranked. If that leaves out "
            "half of the machines, or the fastest, a second ranking takes an earlier revision or "
            "fewer cases."
        )
        tables.show(basis_table(standings), "ranked-cases")


def _health(status: FleetStatus) -> None:
    st.subheader("Is the lab healthy")
    kept = [node for node in status.nodes if node.mode != NodeMode.RETIRED]
    serving = [node for node in kept if node.in_fleet]
    online = f"{sum(node.online for node in serving)} of {len(serving)} nodes are online."
    summary = online if serving else "No node is in a fleet."
    if in_slurm := sum(node.state in ("standby", "waiting") for node in serving):
        summary += f" Slurm starts {in_slurm} when work waits."
    if drained := [node.name for node in serving if node.mode == NodeMode.DRAINED]:
        summary += escape(f" Drained: {name_some(drained)}.")
    if problems := status.problems:
        st.warning(f"{len(problems)} to look at. {summary}")
        columns = [field("found", "", wraps=True, link=lambda check: check.page)]
        tables.show(Table(problems[:_LINES], columns))
        if rest := problems[_LINES:]:
            with st.expander(f"{len(rest)} more"):
                every = Table(problems, columns, Check)
                tables.show(Table(rest, columns), "problems", download=every)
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
    _and_more(len(waiting), "regressions")


def _and_more(count: int, address: str) -> None:
    if count > _LINES:
        tables.onward((f"and {count - _LINES} more", address))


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
        _and_more(len(failed), "runs")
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
        scope = controls.switch("Speed", "scope", list(Scope))
    with others[-1]:
        metric = controls.metric(further)
    for column, ((label, name), has) in zip(others, filters.items(), strict=False):
        with column:
            choices = sorted({value for node in known for value in has(node)})
            if wanted := controls.some_of(label, name, choices):
                fits = any if name == "arch" else all  # A node has only one architecture.
                shown = [node for node in shown if fits(value in has(node) for value in wanted)]
    if not shown:
        st.info("No node matches all of that.")
    return shown, scope, metric


def _winner(
    ranking: fleet_table.Ranking, standing: Standing, shown: Sequence[NodeStatus]
) -> cards.Card:
    best, *tied = leaders = standing.leaders
    is_speed, work = ranking.metric == FIRST, standing.title
    title = f"Fastest at {work}" if is_speed else f"Best {ranking.metric} in {work}"
    other = joined(standing.median, len(standing.scores) > 2 and "the median machine", by=", ")
    ahead = f"{times(standing.scores[best])} as {'fast' if is_speed else 'good'} as {other}"
    ahead = "Compare them" if standing.median in leaders else ahead
    doubtful = sorted(standing.doubtful)
    in_service = (node.name for node in shown if node.mode != NodeMode.RETIRED)
    missing = [name for name in in_service if name not in standing.scores]
    limited = [node.name for node in shown if standing.ran_on_some_cores(node)]
    notes = [
        f"At {short_revision(standing.revision)}"
        if standing.revision and not standing.variant
        else "",
        f"Within 1%: {name_some(leaders)}" if tied else "",
        f"? Doubtful results on {name_some(doubtful)}" if doubtful else "",
        "Measured with different versions of the kernels" if standing.warning else "",
        f"Not on all its cores: {name_some(limited)}" if limited else "",
        f"Not ranked: {name_some(missing)}" if missing else "",
    ]
    return cards.Card(title, "A tie" if tied else best, notes, (ahead, ranking.link(work, best)))
