"""History: one metric of one case, over revisions or time."""

from collections.abc import Sequence

import streamlit as st

from benchfleet.agent.names import short_revision
from benchfleet.dashboard import colours, controls, history_charts, tables
from benchfleet.dashboard.text import escape
from benchfleet.orchestrator.model import links
from benchfleet.orchestrator.model.alerts import TimelinePoint
from benchfleet.orchestrator.model.options import BUILT_IN
from benchfleet.orchestrator.model.results import Series
from benchfleet.orchestrator.model.wording import (
    counted,
    moment,
    natural_order,
    quantity,
)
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
        having = [name for name, own in cases.items() if st.query_params.get("case") in own]
        usual = having[0] if having and BUILT_IN not in having else BUILT_IN
        of_one_project = ("case", "node", "metric", "result")
        project = controls.one_of("Project", "project", sorted(cases), usual, clears=of_one_project)
    with columns[1]:
        names = sorted(cases[project], key=natural_order)
        case = controls.one_of("Case", "case", names, _USUAL_CASE, clears=["result"])
    with columns[2]:
        most = controls.switch("Last results", "last", _LENGTHS, 100)
    left, middle, right = st.columns([5, 2, 3])
    with middle:
        series = _of_one_metric(lab.histories.series_of(project, case))
    with left:
        nodes = sorted({own.node for own in series})
        unlike = list({own.cpu or own.node: own.node for own in series[::-1]}.values())[::-1]
        few = nodes if len(nodes) <= _USUAL_NODES else unlike[:_USUAL_NODES]
        chosen = (
            controls.some_of("Machines", "node", nodes, few, "The usual ones", ["result"]) or few
        )
    if not (rows := lab.histories.timeline([own for own in series if own.node in chosen], most)):
        st.info(tables.NO_HISTORY)
        return
    with right:
        placed = all(row.point.revision for row in rows)
        axis = controls.switch("Along", "along", ["revisions", "time"] if placed else ["time"])
    palette = colours.by_node(lab.nodes.every(), chosen)
    picking = {"key": _CHART, "on_select": _pick, "selection_mode": history_charts.PICKED}
    history_charts.history(rows, palette, by_revision=axis == "revisions", **picking)
    st.caption(
        "A band is the spread between processes, a ring a detected step, and a dashed line a "
        "change of environment. Click a point for its samples and its run."
    )
    _older_steps(lab, rows, most)
    _point(lab, rows)
    with st.expander("As a table"):
        tables.show(history_table(rows), "history")


def _of_one_metric(series: Sequence[Series]) -> Sequence[Series]:
    metrics = sorted({own.metric for own in series}, key=lambda own: (not own.is_first, own.name))
    if len(names := list(dict.fromkeys(metric.name for metric in metrics))) < 2:
        chosen = controls.asked("metric", names)
    else:
        chosen = controls.one_of("Metric", "metric", names, clears=["result"], pinned=False)
    return [own for own in series if own.metric.name == chosen]


def _older_steps(lab: Lab, rows: Sequence[TimelinePoint], most: int) -> None:
    if not (hidden := lab.histories.steps_before(rows)):
        return
    last = hidden[0]
    latest = f"{last.size or 0:+.1%} on {last.node}, on {last.first.measured_at.date()}"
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


def _point(lab: Lab, rows: Sequence[TimelinePoint]) -> None:
    """Show the result that the address names, or else the newest."""
    asked = controls.number_in_url("result")
    row = max(rows, key=lambda row: (row.point.result == asked, row.point.order))
    if asked not in (None, row.point.result):
        st.warning(f"Result {asked} is not among those shown, so here is the newest.")
    point, node, metric = row.point, row.series.node, row.series.metric
    value = quantity(point.value, metric.unit)
    st.subheader(escape(f"{node}, {moment(point.measured_at)} UTC: {value}"))
    alert = row.step.alert if row.step else None
    tables.onward(
        (f"Run {point.run}", links.page("runs", run=point.run)),
        (f"Revision {short_revision(point.revision)}" if point.revision else "", row.commit_page),
        (f"Alert {alert}" if alert else "", links.page("regressions", alert=alert)),
        ("This machine", links.page("machine", node=node)),
    )
    for label, text in ("Environment changed", row.environment_change), ("Doubtful", point.warning):
        if text:
            st.caption(escape(f"{label}: {text}"))
    if rounds := lab.results.samples(point.result):
        history_charts.samples(rounds, metric)
    else:
        st.caption("It has no raw samples: its file had none, or they were pruned.")
    for name, content in lab.results.attachments(point.result).items():
        tables.download(escape(name), content, name)
