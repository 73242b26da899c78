"""The pages of a static site. All lie in one folder, and link to each other by file name."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from itertools import chain
from typing import Any, NamedTuple

from markupsafe import Markup

from benchfleet.agent.metrics import FIRST
from benchfleet.agent.names import short_revision
from benchfleet.orchestrator.model.alerts import (
    OF_MACHINES,
    REGRESSION,
    Alert,
    Change,
    TimelinePoint,
)
from benchfleet.orchestrator.model.links import Forges
from benchfleet.orchestrator.model.nodes import Node
from benchfleet.orchestrator.model.results import Point, Result, Series
from benchfleet.orchestrator.model.trends import Grids, Movement, Trend
from benchfleet.orchestrator.model.wording import joined, moment
from benchfleet.orchestrator.reports import history_chart, html, trend_grid, trends
from benchfleet.orchestrator.reports.alerts import change_table
from benchfleet.orchestrator.reports.results import result_table
from benchfleet.orchestrator.reports.table import Column, Row, Table, field
from benchfleet.orchestrator.reports.templates import render

Page = tuple[str, str]  # A file's name, and its text.
_Link = tuple[str, str | None]  # A text, and its address if it has one.

_TABS = {"Projects": "index.html", "Regressions": "regressions.html", "Machines": "machines.html"}
FIXED_FILES = tuple(_TABS.values())  # Every other file has a hash in its name.
_DETAILS = ("when (UTC)", "90% interval", "spread", "of limit")
_NO_HISTORY = "There are no results yet from clean commits of the main branch."


def _file(kind: str, *names: str) -> str:
    """Return a readable file name that any file system takes, whatever the names hold."""
    words = re.sub(r"[^a-z0-9]+", "-", " ".join(names).lower())[:80].strip("-")
    return f"{joined(kind, words, sha256(repr(names).encode()).hexdigest()[:10], by='-')}.html"


def _case_file(series: Series) -> str:
    return _file("case", series.project, series.title)


def _only(table: Table[Row], *titles: str) -> Table[Row]:
    """Return a table with these of its columns. A phone shows only the first two or three."""
    columns = {column.title: column for column in table.columns}
    return replace(table, columns=[columns[title] for title in titles if title in columns])


def _page(file: str, title: str, template: str, **values: object) -> Page:
    page = render(f"site/{template}.html", title=title, tabs=_TABS, **values)
    return file, f"{page}\n"


def _page_of_tables(file: str, title: str, tables: Sequence[Table[Any]], text: str = "") -> Page:
    return _page(file, title, "tables", text=text, sections=map(html.section, tables))


@dataclass(frozen=True)
class ProjectSummary:
    """A project's row on the first page. Its counts are of cases, on any node and by any metric."""

    name: str
    cases: int
    broken: int
    worse: int
    worst_page: str

    @classmethod
    def of(cls, name: str, grids: Grids) -> "ProjectSummary":
        def count(is_counted: Callable[[Trend], bool]) -> int:
            return len({trend.latest.case for trend in filter(is_counted, chain(*grids.values()))})

        worst = max(grids, key=lambda view: _troubles(grids[view]))
        return cls(
            name,
            cases=count(lambda _: True),
            broken=count(lambda trend: trend.is_broken),
            worse=count(lambda trend: trend.movement == Movement.WORSE),
            worst_page=_file("project", name, *worst),
        )


def _troubles(grid: Sequence[Trend]) -> int:
    return sum(trend.needs_attention for trend in grid)


def index(projects: Sequence[ProjectSummary], alerts: Sequence[Alert]) -> Page:
    def open_alerts(project: ProjectSummary) -> int:
        return sum(alert.needs_attention and alert.project == project.name for alert in alerts)

    def count_column(
        title: str, read: Callable[[ProjectSummary], int], **style: Any
    ) -> Column[Any]:
        def tint(project: ProjectSummary) -> str | None:
            return f"{trends.WORSE}55" if read(project) else None

        return Column(title, read, right=True, tint=tint, **style)

    columns: list[Column[ProjectSummary]] = [
        field("name", "project", link=lambda project: project.worst_page),
        field("cases", right=True),
        count_column("broken", lambda project: project.broken),
        count_column("worse", lambda project: project.worse),
        count_column("open alerts", open_alerts, link=lambda _: _TABS["Regressions"]),
    ]
    tables = [Table(projects, columns)] if projects else []
    return _page_of_tables("index.html", "Benchmarks", tables, "" if projects else _NO_HISTORY)


def project(name: str, view: tuple[str, str], grids: Grids) -> Page:
    """Return a project's grid for one node and metric, with links to its others."""
    node, metric = view

    def choices(views: Mapping[str, tuple[str, str]]) -> dict[str, str]:
        def label(text: str, other: tuple[str, str]) -> str:
            count = _troubles(grids[other])
            return f"{text} ({count} to look at)" if count else text

        return {label(text, other): _file("project", name, *other) for text, other in views.items()}

    nodes = {other: (other, metric) for other, its_metric in grids if its_metric == metric}
    metrics = {
        "time" if other == FIRST else other: (node, other)
        for its_node, other in grids
        if its_node == node
    }
    return _page(
        _file("project", name, node, metric),
        joined(f"{name} on {node}", metric != FIRST and metric, by=": "),
        "project",
        nodes=choices(nodes),
        metrics=choices(metrics),
        text=f"{trends.tally(grids[view])}. {trends.HOW_TO_READ}",
        grid=trend_grid.draw(grids[view], lambda trend: _case_file(trend.latest)),
    )


def case(by_node: Sequence[Trend], forges: Forges) -> Page:
    def history(trend: Trend) -> _History:
        shows_change = trend.levels and not trend.is_broken
        change = shows_change and f"Change over these results: {trends.change_text(trend)}"
        notes = map(_sentence, trends.notes(trend))
        summary = joined(f"Latest: {trends.latest_text(trend)}", change, *notes, by=". ")
        drawn = _history(trend.latest, trend.points, list(trend.steps.values()), forges)
        return drawn._replace(
            hardware=_hardware(trend.latest, trend.variant), summary=f"{summary}."
        )

    series, histories = by_node[0].latest, map(history, by_node)
    text = f"{series.project}. {series.metric.direction.capitalize()}."
    return _page(_case_file(series), series.title, "histories", text=text, histories=histories)


def _sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def _hardware(series: Series, variant: str = "") -> str:
    return joined(series.node, variant or series.device or series.cpu_name, by=": ")


class _Step(NamedTuple):
    size: str
    place: _Link
    remarks: Sequence[_Link]


class _History(NamedTuple):
    hardware: str
    chart: Markup | None = None
    steps: Sequence[_Step] = ()  # The latest comes first.
    summary: str = ""


def _history(
    series: Series, points: Sequence[Point], steps: Sequence[Change], forges: Forges
) -> _History:
    commit = partial(forges.commit, series.project)

    def in_words(step: Change) -> _Step:
        first = step.first
        place = short_revision(first.revision) or moment(first.measured_at), commit(first.revision)
        remarks: list[_Link] = [("since undone", None)] if step.undone else []
        remarks += [("before this chart", None)] if first not in points else []
        if step.kind == REGRESSION:
            remarks.append((f"alert {step.alert}", _alert_file(step.alert)))
        return _Step(f"{step.size_in_words}{trends.step_verdict(step)}", place, remarks)

    if not points:
        return _History(_hardware(series))
    by_result = {step.first.result: step for step in steps}
    chart = history_chart.draw(points, by_result, series.metric.unit, commit)
    return _History(_hardware(series), chart, list(map(in_words, reversed(steps))))


def _alert_file(number: int) -> str:
    return _file("alert", str(number))


class _AlertFacts(NamedTuple):
    summary: str
    address: str | None
    standing: str
    commits: Sequence[tuple[str, str, str | None]]  # Each has a label, a text and an address.


def _facts(alert: Alert, forges: Forges) -> _AlertFacts:
    """Return where an alert stands, and where it began."""
    commit, seen = partial(forges.commit, alert.project), alert.changes[0].first.measured_at
    standing = (
        f"Alert {alert.id}, {alert.state}, in {alert.project} · first seen {moment(seen)} UTC"
    )
    commits = [("", alert.range, alert.ends and commit(alert.ends.after.revision))]
    for culprit in alert.investigation.culprits if alert.investigation else ():
        commits.append(("culprit ", short_revision(culprit.revision), commit(culprit.revision)))
    address = None if alert.kind in OF_MACHINES else _alert_file(alert.id)
    return _AlertFacts(
        alert.summary, address, standing, [commit for commit in commits if commit[1]]
    )


def regressions(alerts: Sequence[Alert], forges: Forges) -> Page:
    facts = [_facts(alert, forges) for alert in alerts]
    return _page(_TABS["Regressions"], "Regressions", "regressions", alerts=facts)


def alert(
    found: Alert, around: Sequence[TimelinePoint], drawn: set[tuple[str, str]], forges: Forges
) -> Page:
    """Return the results around an alert, however old. `drawn` has the cases that have pages."""
    worst, lines, histories = found.changes[0], defaultdict(list), []
    for row in sorted(around, key=lambda row: row.series.series != worst.series):
        lines[row.series.series].append(row)
    for rows in lines.values():
        points, steps = [row.point for row in rows], [row.step for row in rows if row.step]
        histories.append(_history(rows[0].series, points, steps, forges))
    changes = replace(change_table(found.changes), title=f"All {len(found.changes)} changes")
    changes = _only(changes, "case", "change", "node", "from", "note")
    has_page = (worst.project, worst.title) in drawn
    return _page(
        _alert_file(found.id),
        found.summary,
        "histories",
        alert=_facts(found, forges),
        onward=(f"The latest results of {worst.title}", _case_file(worst)) if has_page else None,
        text=f"{worst.metric.direction.capitalize()}.",
        histories=histories,
        changes=html.section(changes) if found.changes[1:] else None,
    )


def machines(nodes: Sequence[Node], side_by_side: Sequence[Table[Any]]) -> Page:
    columns: list[Column[Node]] = [
        field("name", "machine", link=lambda node: _file("machine", node.name)),
        *(field("cpu_name", "cpu"), field("arch"), field("cores_in_use", "cores"), field("os")),
        Column("gpus", lambda node: ", ".join(node.gpus), wraps=True),
    ]
    figures = [replace(table, title="What they can do") for table in side_by_side]
    return _page_of_tables(_TABS["Machines"], "Machines", [Table(nodes, columns), *figures])


def machine(node: Node, latest: Sequence[Result], forges: Forges) -> Page:
    table = replace(result_table(latest), title="Latest results").linked("case", _case_file)
    table = table.linked("revision", lambda row: forges.commit(row.project, row.revision))
    # A broken case's note may quote its output, which is not for the public.
    table = _only(table, "case", "value", "rate", "project", "device", "revision", *_DETAILS)
    several_cpus = len({row.cpu for row in latest}) > 1
    more: list[Column[Result]] = [
        Column("cpu", lambda row: row.cpu_name if several_cpus else None),
        Column("note", lambda row: "doubtful" if row.warning else None),
    ]
    table = replace(table, columns=[*table.columns, *more])
    cores = node.cores and f"cores: {node.cores_in_use}"
    facts = joined(node.cpu_name, cores, *node.gpus, " ".join(sorted(node.features)), by=" · ")
    return _page_of_tables(_file("machine", node.name), node.name, [table], facts)
