"""Projects: the trend of each of a project's cases, first those that need attention."""

import math
from collections.abc import Sequence
from functools import partial

import streamlit as st

from benchfleet.agent.metrics import FIRST
from benchfleet.agent.names import short_revision
from benchfleet.dashboard import colours, controls, tables
from benchfleet.orchestrator.model import links
from benchfleet.orchestrator.model.alerts import Alert, Change
from benchfleet.orchestrator.model.options import BUILT_IN
from benchfleet.orchestrator.model.trends import Movement, Trend
from benchfleet.orchestrator.model.wording import counted, joined, moment
from benchfleet.orchestrator.reports import trend_grid, trends
from benchfleet.orchestrator.reports.table import Column, Table, field
from benchfleet.orchestrator.services import Lab

_LENGTHS, _A_PAGE, _MOST_LINKS = [30, 100, 400], 60, 6
_DEEPEST_TINT = 3  # A ratio.


def page(lab: Lab) -> None:
    st.title("Projects")
    if not (projects := sorted(lab.histories.cases(), key=lambda name: (name == BUILT_IN, name))):
        tables.nothing_yet("Nothing is measured yet.", "benchfleet run")
        return
    alerts, columns = lab.alerts.find("open"), st.columns(3)
    with columns[0]:
        usual = lab.trends.usual_project(projects, alerts)
        project = controls.one_of("Project", "project", projects, usual, clears=["node", "metric"])
    alerts = [alert for alert in alerts if alert.project == project]
    if not (nodes := lab.trends.nodes_of(project, alerts)):
        st.info(tables.NO_HISTORY)
        return
    with columns[1]:
        node = controls.one_of("Machine", "node", list(nodes))
    with columns[2]:
        words = controls.text("Cases whose name has", "has", "any text").casefold()
    columns = st.columns(3)
    with columns[0]:
        style = controls.switch("Show as", "as", ["grid", "list"])
    with columns[1]:
        most = controls.switch("Last results", "last", _LENGTHS, 100)
    with columns[2]:
        metric = controls.metric(lab.histories.further_metrics(project))
    troubled = [name for name, is_troubled in nodes.items() if is_troubled and name != node]
    _elsewhere(project, troubled, alerts, node, metric)
    every = lab.trends.of(project, node, metric, most)
    if not (found := [trend for trend in every if words in trend.latest.case.casefold()]):
        st.info("No case has that in its name." if every else tables.NO_HISTORY)
        return
    st.caption(f"{trends.tally(found)}. {trends.HOW_TO_READ}")

    def history(trend: Trend) -> str:
        return links.history(trend.latest, node=node, last=most)

    table = _list(found, lab.histories.forges())
    if style == "grid":
        st.html(trend_grid.draw(controls.one_page(found, _A_PAGE, "page"), history))
        tables.offer_csv("trends", lambda: table)
    else:
        tables.show(table.linked("case", history), "trends")


def _elsewhere(
    project: str, troubled: Sequence[str], alerts: Sequence[Alert], node: str, metric: str
) -> None:
    """Point to the project's troubles that one machine's grid of one metric may not show."""
    shown, more = troubled[:_MOST_LINKS], len(troubled[_MOST_LINKS:])
    steps = (step for alert in alerts for step in alert.changes if step.size and step.node == node)
    metrics = {FIRST if step.metric.is_first else step.metric.name for step in steps}
    grid = partial(links.page, "projects", project=project)
    if alerts or troubled:
        tables.onward(
            (
                f"{counted(len(alerts), 'open alert')} in this project" if alerts else "",
                "regressions",
            ),
            *(
                (f"Trouble in {controls.metric_label(name)}", grid(node=node, metric=name))
                for name in sorted(metrics - {metric})
            ),
            *((f"Trouble on {name}", grid(node=name)) for name in shown),
            (f"and {more} more" if more else "", None),
        )


def _list(found: Sequence[Trend], forges: links.Forges) -> Table[Trend]:
    def change(trend: Trend) -> float | None:
        return trend.change if math.isfinite(trend.change or 0) and not trend.is_broken else None

    def tint(trend: Trend) -> str | None:
        if trend.is_broken:
            return colours.tint(1 / _DEEPEST_TINT)
        size = min(1 + abs(trend.change or 0), _DEEPEST_TINT)
        return colours.tint({Movement.WORSE: 1 / size, Movement.BETTER: size}.get(trend.movement))

    def latest(trend: Trend) -> dict[str, object]:
        last = trend.last_result
        return {
            "value": last.value,
            "unit": trend.latest.metric.unit,
            "doubtful": bool(last.warning),
        }

    def last_step(trend: Trend) -> Change | None:
        steps = (trend.steps.get(point.result) for point in reversed(trend.points))
        return next(filter(None, steps), None)

    def step_place(trend: Trend) -> str:
        step = last_step(trend)
        return short_revision(step.first.revision) or moment(step.first.measured_at) if step else ""

    def alert(trend: Trend) -> str | None:
        return links.page("regressions", alert=step.alert) if (step := last_step(trend)) else None

    def commit(trend: Trend) -> str | None:
        step = last_step(trend)
        return forges.commit(step.project, step.first.revision) if step else None

    columns: list[Column[Trend]] = [
        field("latest.title", "case", wraps=True),
        Column("change", trends.change_text, right=True, tint=tint, data=change),
        Column("latest", trends.latest_text, right=True, data=latest),
        field("variant", "measured on", wraps=True),
        Column("results", lambda trend: len(trend.points), right=True),
        Column(
            "last step",
            lambda trend: (step := last_step(trend)) and step.size_in_words,
            right=True,
            link=alert,
            data=lambda trend: (step := last_step(trend)) and step.finite_size,
        ),
        Column("at", step_place, link=commit),
        Column("note", lambda trend: joined(*trends.notes(trend)), wraps=True),
    ]
    return Table(found, columns)
