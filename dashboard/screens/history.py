"""History: one metric of one case, over revisions or time."""

from collections.abc import Sequence

import streamlit as st

from benchfleet.agent.names import short_revision
from benchfleet.dashboard import charts, colours, controls, history_charts, tables
from benchfleet.orchestrator.model import links
from benchfleet.orchestrator.model.alerts import TimelinePoint
from benchfleet.orchestrator.model.options import BUILT_IN
from benchfleet.orchestrator.model.results import Series
from benchfleet.orchestrator.model.wording import (
    moment,
    natural_order,
    quantity,
)
from benchfleet.orchestrator.reports.markdown import escape
from benchfleet.orchestrator.reports.results import history_table
from benchfleet.orchestrator.services import Lab

_USUAL_CASE, _USUAL_NODES, _LENGTHS = "matmul/gemm/f32/1024x1024x1024", 4, [30, 100, 400, 2000]
_CHART = "history-chart"


def page(lab: Lab) -> None:
    st.title("History")
    if not (cases := lab.histories.cases()):
        tables.nothing_yet("Nothing is measured yet.", "benchfleet run")
        return
    columns = st.columns([2, 5, 3])
    with columns[0]:
        project = controls.one_of("Project", "project", sorted(cases), BUILT_IN)
    if st.query_params.get("case") not in cases[project] and "url:project" in st.session_state:
        st.query_params.pop("case", None)  # It was another project's.
    with columns[1]:
        names = sorted(cases[project], key=natural_order)
        case = controls.one_of("Case", "case", names, _USUAL_CASE)
    with columns[2]:
        most = controls.switch("Last results", "last", _LENGTHS, 100)
    left, middle, right = st.columns([5, 2, 3])
    with middle:
        series = _of_one_metric(lab.histories.series_of(project, case))
    with left:
        nodes = sorted({own.node for own in series})
        unlike = list({own.cpu or own.node: own.node for own in series[::-1]}.values())[::-1]
        usual = nodes if len(nodes) <= _USUAL_NODES else unlike[:_USUAL_NODES]
        chosen = controls.some_of("Machines", "node", nodes, usual, "The usual ones") or usual
    if not (rows := lab.histories.timeline([own for own in series if own.node in chosen], most)):
        st.info(
            "It has no history here. Only results with a value, from clean commits of "
            "the main branch, count."
        )
        return
    with right:
        placed = all(row.point.revision for row in rows)
        axis = controls.switch("Along", "along", ["revisions", "time"] if placed else ["time"])
    palette = colours.by_node(lab.nodes.every(), chosen)
    picking = {"key": _CHART, "on_select": _pick, "selection_mode": history_charts.PICKED}
    history_charts.show_history(rows, palette, by_revision=axis == "revisions", **picking)
    st.caption(
        "A band is the spread between processes, a ring a detected step, and a dashed line a "
        "change of environment. Click a point for its samples and its run."
    )
    _point(lab, rows)
    with st.expander("As a table"):
        tables.show(history_table(rows), "history")


def _of_one_metric(series: Sequence[Series]) -> Sequence[Series]:
    metrics = sorted({own.metric for own in series}, key=lambda own: (not own.is_first, own.name))
    if len(names := list(dict.fromkeys(metric.name for metric in metrics))) < 2:
        return series
    chosen = controls.one_of("Metric", "metric", names)
    return [own for own in series if own.metric.name == chosen]


def _pick() -> None:
    for point in st.session_state[_CHART]["selection"].get(history_charts.PICKED) or ():
        st.query_params["result"] = str(point["result"])


def _point(lab: Lab, rows: Sequence[TimelinePoint]) -> None:
    """Show the result that the address names, or else the newest."""
    asked = controls.number_in_url("result")
    row = max(rows, key=lambda row: (row.point.result == asked, row.point.order))
    point, node, metric = row.point, row.series.node, row.series.metric
    value = quantity(point.value, metric.unit)
    st.subheader(escape(f"{node}, {moment(point.measured_at)} UTC: {value}"))
    alert = row.step.alert if row.step else None
    tables.onward(
        (f"Run {point.run}", links.page("runs", run=point.run)),
        (f"Revision {short_revision(point.revision)}", row.commit_page),
        (f"Alert {alert}", links.page("regressions", alert=alert) if alert else None),
        ("This machine", links.page("machine", node=node)),
    )
    for label, text in ("Environment changed", row.environment_change), ("Doubtful", point.warning):
        if text:
            st.caption(escape(f"{label}: {text}"))
    if rounds := lab.results.samples(point.result):
        charts.show(history_charts.samples(rounds, metric))
    else:
        st.caption("It has no raw samples: its file had none, or they were pruned.")
    for name, content in lab.results.attachments(point.result).items():
        tables.download(escape(name), content, name)
