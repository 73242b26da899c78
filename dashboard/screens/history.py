"""History: one metric of one case, over revisions or time."""

from collections.abc import Mapping, Sequence
from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from benchfleet.agent.measure.messages import Status
from benchfleet.agent.names import short_revision
from benchfleet.dashboard import colours, controls, history_charts, tables
from benchfleet.dashboard.text import escape
from benchfleet.orchestrator.model import links
from benchfleet.orchestrator.model.alerts import TimelinePoint
from benchfleet.orchestrator.model.options import BUILT_IN
from benchfleet.orchestrator.model.results import Result
from benchfleet.orchestrator.model.trends import Outage
from benchfleet.orchestrator.model.wording import (
    counted,
    joined,
    moment,
    name_some,
    natural_order,
    quantity,
)
from benchfleet.orchestrator.reports.results import history_table
from benchfleet.orchestrator.services import Lab

Cases = Mapping[str, Sequence[str]]  # By project.

_USUAL_CASE, _USUAL_NODES = "matmul/gemm/f32/1024x1024x1024", 4
_USUAL_LENGTH, _LENGTHS = 100, [30, 100, 400, 2000]
_CHART = "history-chart"


def page(lab: Lab) -> None:
    st.title("History")
    if not (cases := lab.histories.cases()):
        tables.nothing_yet("Nothing is measured yet.", "benchfleet run")
        return
    columns = st.columns([2, 5, 3])
    project, case = _choose_case(columns, cases, lab.histories.cases(with_history=True))
    with columns[2]:
        most = _choose_length(lab)
    left, middle, right = st.columns([5, 2, 3])
    every_series = lab.histories.series_of(project, case)
    with middle:
        series = _of_one_metric(every_series)
    with left:
        chosen = _choose_nodes(series)
    outages = lab.trends.outages([latest for latest in every_series if latest.node in chosen])
    for outage in outages[:_USUAL_NODES]:
        _outage(outage)
    if outages[_USUAL_NODES:]:
        rest = sorted({outage.latest.node for outage in outages[_USUAL_NODES:]})
        st.warning(escape(f"Its latest results have no value on {name_some(rest)} too."))
    timeline = partial(lab.histories.timeline, [row for row in series if row.node in chosen])
    if not (rows := timeline(most)):
        st.info(tables.NO_HISTORY)
        return
    with right:
        axis = "time"
        if any(row.point.revision for row in rows):
            usual = "revisions" if rows[-1].column else "time"
            axis = controls.switch("Along", "along", ["revisions", "time"], usual)
        if any(row.point.cycles for row in rows):
            usual = "cycles" if any(row.step and row.step.in_cycles for row in rows) else "seconds"
            if controls.switch("In", "in", ["seconds", "cycles"], usual, pinned=False) == "cycles":
                rows = [row.in_cycles() for row in rows if row.point.cycles]
    picked, palette = _picked(rows), colours.by_node(lab.nodes.every(), chosen)
    left, right = st.columns([3, 1], gap="medium")
    with left:
        picking = {"key": _CHART, "on_select": _pick, "selection_mode": history_charts.PICKED}
        history_charts.history(
            rows, palette, by_revision=axis == "revisions", picked=picked.point.result, **picking
        )
    with right, st.container(border=True):
        _describe(picked, is_latest=picked is rows[-1])
    st.caption(
        "A band is the spread between processes, a ring a detected step, and an upright dashed "
        "line a change of environment."
    )
    _older_steps(lab, rows, most)
    _raw_data(lab, picked)
    with st.expander("As a table"):
        tables.show(history_table(rows), "history")
        label = "The whole history as CSV"
        tables.offer_csv("whole-history", lambda: history_table(timeline(None)), label)


def _choose_case(
    columns: Sequence[DeltaGenerator], cases: Cases, with_history: Cases
) -> tuple[str, str]:
    """Offer every project and case, and open on one that has something to draw."""
    asked = st.query_params.get("case")

    def claim(project: str) -> tuple[bool, bool, bool]:
        return asked in cases[project], project in with_history, project == BUILT_IN

    with columns[0]:
        usual, of_one_project = max(sorted(cases), key=claim), ("case", "node", "metric", "result")
        project = controls.one_of("Project", "project", sorted(cases), usual, clears=of_one_project)
    with columns[1]:
        names, drawable = (
            sorted(cases[project], key=natural_order),
            {*with_history.get(project, ())},
        )
        usual = max(names, key=lambda name: (name in drawable, name == _USUAL_CASE))
        return project, controls.one_of("Case", "case", names, usual, clears=["result"])


def _choose_length(lab: Lab) -> int:
    """Offer the lengths. The default reaches back to the result that a link asks for."""
    usual, result = _USUAL_LENGTH, controls.number_in_url("result")
    if result and "last" not in st.query_params:
        needed = max(usual, lab.histories.length_to_reach(result))
        usual = next((length for length in _LENGTHS if length >= needed), _LENGTHS[-1])
    pinned = usual != _USUAL_LENGTH  # Or a click on a later point would shorten the chart.
    return controls.switch("Last results", "last", _LENGTHS, usual, pinned=pinned)


def _of_one_metric(series: Sequence[Result]) -> Sequence[Result]:
    def rank(latest: Result) -> tuple[bool, bool, str]:
        return not latest.in_history, not latest.metric.is_first, latest.metric.name

    if not (names := list(dict.fromkeys(row.metric.name for row in sorted(series, key=rank)))):
        return []
    if names[1:]:
        chosen = controls.one_of("Metric", "metric", names, clears=["result"], pinned=False)
    else:
        chosen = controls.asked("metric", names)
    return [latest for latest in series if latest.metric.name == chosen]


def _choose_nodes(series: Sequence[Result]) -> list[str]:
    """Offer the nodes. Of many with a history, the default is those that fail, and unlike ones."""
    telling = [row for row in series if row.in_history] or list(series)
    telling.sort(key=lambda row: (not row.status.broken, row.status == Status.SKIPPED))
    few = sorted({row.node for row in telling})
    if len(few) > _USUAL_NODES:
        first_by_cpu = dict[str, str]()
        for row in telling:
            first_by_cpu.setdefault(row.cpu or row.node, row.node)
        few = list(dict.fromkeys(first_by_cpu.values()))[:_USUAL_NODES]
    nodes = sorted({row.node for row in series})
    return controls.some_of("Machines", "node", nodes, few, "The usual ones", ["result"]) or few


def _outage(outage: Outage) -> None:
    latest = outage.latest
    reason = (latest.reason or "").partition("\n")[0]  # The rest is its output.
    show = st.error if latest.status.broken else st.warning
    show(escape(joined(f"{latest.title} on {latest.node} {outage}", reason, by=". Reason: ")))


def _older_steps(lab: Lab, rows: Sequence[TimelinePoint], most: int) -> None:
    if not (hidden := lab.histories.steps_before(rows)):
        return
    last = hidden[0]
    latest = f"{last.size_in_words} on {last.node}, on {last.first.measured_at.date()}"
    st.info(
        escape(f"{counted(len(hidden), 'step')} came before these results. The latest: {latest}.")
    )
    longer = links.history(last, node=sorted({row.series.node for row in rows}), last=_LENGTHS[-1])
    tables.onward(
        (f"Show the last {_LENGTHS[-1]:,} results" if most < _LENGTHS[-1] else "", longer),
        (f"Alert {last.alert}", links.page("regressions", alert=last.alert)),
    )


def _pick() -> None:
    for point in st.session_state[_CHART]["selection"].get(history_charts.PICKED) or ():
        st.query_params["result"] = str(point["result"])


def _picked(rows: Sequence[TimelinePoint]) -> TimelinePoint:
    """Return the result that the address names, or else the latest."""
    asked = controls.number_in_url("result")
    picked = next((row for row in rows if row.point.result == asked), rows[-1])
    if asked not in (None, picked.point.result):
        st.warning(f"Result {asked} is not among those shown, so the latest is marked.")
    return picked


def _describe(row: TimelinePoint, *, is_latest: bool) -> None:
    point, series = row.point, row.series
    st.caption("The latest point. Click another." if is_latest else "The marked point")
    st.subheader(
        escape(f"{series.node}: {quantity(point.value, series.metric.unit)}"), anchor=False
    )
    facts = (
        f"Measured {moment(point.measured_at)} UTC",
        series.device or series.cpu_name,
        row.step and f"A step: {row.step.size_in_words}",
        row.environment_change and f"Environment changed: {row.environment_change}",
        point.warning and f"Doubtful: {point.warning}",
    )
    st.caption("  \n".join(escape(fact) for fact in facts if fact))
    alert = row.step.alert if row.step else None
    tables.onward(
        (f"Revision {short_revision(point.revision)}" if point.revision else "", row.commit_page),
        (f"Run {point.run}", links.page("runs", run=point.run)),
        (f"Alert {alert}" if alert else "", links.page("regressions", alert=alert)),
        ("This machine", links.page("machine", node=series.node)),
    )


def _raw_data(lab: Lab, row: TimelinePoint) -> None:
    point, metric = row.point, row.series.metric
    st.markdown("**Samples of the marked point**")
    if rounds := lab.results.samples(point.result):
        history_charts.samples(rounds, metric)
    else:
        st.caption("It has no raw samples: its file had none, or they were pruned.")
    for name, content in lab.results.attachments(point.result).items():
        tables.download(escape(name), content, name)
