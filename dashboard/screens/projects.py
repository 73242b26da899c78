"""Projects: the trend of each of a project's cases, first those that have moved most."""

from collections.abc import Sequence

import streamlit as st

from benchfleet.agent.names import short_revision
from benchfleet.dashboard import colours, controls, tables
from benchfleet.orchestrator.model import links
from benchfleet.orchestrator.model.alerts import Change, Trend
from benchfleet.orchestrator.model.options import BUILT_IN
from benchfleet.orchestrator.model.wording import counted, joined, moment, percent, quantity
from benchfleet.orchestrator.reports import trends
from benchfleet.orchestrator.reports.table import Column, Table, field
from benchfleet.orchestrator.services import Lab

_LENGTHS, _A_PAGE = [30, 100, 400], 60


def page(lab: Lab) -> None:
    st.title("Projects")
    if not (projects := sorted(lab.histories.cases(), key=lambda name: (name == BUILT_IN, name))):
        tables.nothing_yet("Nothing is measured yet.", "benchfleet run")
        return
    columns, pages = st.columns(3), ("page", "trends_page")
    with columns[0]:
        project = controls.one_of("Project", "project", projects, clears=["node", "metric", *pages])
    if not (nodes := lab.histories.nodes_of(project)):
        tables.nothing_yet("This project has no results.", "benchfleet run")
        return
    with columns[1]:
        node = controls.one_of("Machine", "node", nodes, clears=pages)
    with columns[2]:
        words = controls.text("Cases whose name has", "has", "any text", pages).casefold()
    columns = st.columns(3)
    with columns[0]:
        style = controls.switch("Show as", "as", ["grid", "list"])
    with columns[1]:
        most = controls.switch("Last results", "last", _LENGTHS, 100)
    with columns[2]:
        metric = controls.metric(lab.histories.further_metrics(project), pages)
    every = lab.histories.trends(project, node, metric, most)
    if not (found := [trend for trend in every if words in trend.series.case.casefold()]):
        st.info("No case has that in its name." if every else tables.NO_HISTORY)
        return
    st.caption(
        f"{counted(len(found), 'case')}, first those that have moved most. A change runs from the "
        "median of the first five results shown to that of the last five. A ring is a detected "
        "step, and ? a doubtful result."
    )

    def history(trend: Trend) -> str:
        return links.history(trend.series, node=node, last=most)

    if style == "grid":
        st.html(trends.grid(controls.one_page(found, _A_PAGE, "page"), history))
    else:
        tables.show(_list(found, lab.histories.forges()).linked("case", history), "trends")


def _list(found: Sequence[Trend], forges: links.Forges) -> Table[Trend]:
    def latest(trend: Trend) -> str:
        last = trend.points[-1]
        return joined(quantity(last.value, trend.series.metric.unit), last.warning and "?", by=" ")

    def tint(trend: Trend) -> str | None:
        size = 1 + abs(trend.change or 0)
        return colours.tint(1 / size if trend.is_worse else size)

    def last_step(trend: Trend) -> Change | None:
        return next(reversed([*trend.steps.values()]), None)

    def step_size(trend: Trend) -> str:
        return percent(step.size, "{:+.1%}") if (step := last_step(trend)) else ""

    def step_place(trend: Trend) -> str:
        step = last_step(trend)
        return short_revision(step.first.revision) or moment(step.first.measured_at) if step else ""

    def alert(trend: Trend) -> str | None:
        return links.page("regressions", alert=step.alert) if (step := last_step(trend)) else None

    def commit(trend: Trend) -> str | None:
        step = last_step(trend)
        return forges.commit(step.project, step.first.revision) if step else None

    columns: list[Column[Trend]] = [
        field("series.title", "case", wraps=True),
        Column("change", lambda trend: percent(trend.change, "{:+z.1%}"), right=True, tint=tint),
        Column("latest", latest, right=True),
        Column("results", lambda trend: len(trend.points), right=True),
        Column("last step", step_size, right=True, link=alert),
        Column("at", step_place, link=commit),
    ]
    return Table(found, columns)
