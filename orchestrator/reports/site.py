"""The pages of a static site. All lie in one folder, and link to each other by file name."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from html import escape
from itertools import chain, starmap
from typing import Any

from benchfleet.agent.metrics import FIRST
from benchfleet.agent.names import short_revision
from benchfleet.orchestrator.model.alerts import CPU, REGRESSION, Alert, Change, TimelinePoint
from benchfleet.orchestrator.model.links import Forges
from benchfleet.orchestrator.model.nodes import Node
from benchfleet.orchestrator.model.results import Point, Result, Series
from benchfleet.orchestrator.model.trends import Grids, Movement, Trend
from benchfleet.orchestrator.model.wording import joined, moment, printable
from benchfleet.orchestrator.reports import history_chart, html, trends
from benchfleet.orchestrator.reports.alerts import change_table
from benchfleet.orchestrator.reports.results import result_table
from benchfleet.orchestrator.reports.table import Column, Row, Table, field

Page = tuple[str, str]  # A file's name, and its text.

_TABS = {"Projects": "index.html", "Regressions": "regressions.html", "Machines": "machines.html"}
FIXED_FILES = tuple(_TABS.values())  # Every other file has a hash in its name.
_DETAILS = ("when (UTC)", "90% interval", "spread", "of limit")
_NO_HISTORY = "There are no results yet from clean commits of the main branch."
_CHARTS = "A ring is a detected step, and ? a result from a disturbed machine."


def _file(kind: str, *names: str) -> str:
    """Return a readable file name that any file system takes, whatever the names hold."""
    words = re.sub(r"[^a-z0-9]+", "-", " ".join(names).lower())[:80].strip("-")
    return f"{joined(kind, words, sha256(repr(names).encode()).hexdigest()[:10], by='-')}.html"


def _case_file(series: Series) -> str:
    return _file("case", series.project, series.title)


def _text(tag: str, text: str) -> str:
    return f"<{tag}>{escape(printable(text))}</{tag}>"


def _anchor(text: str, address: str | None) -> str:
    shown = escape(printable(text))
    return f'<a href="{escape(address)}">{shown}</a>' if address else shown


def _links(addresses: Mapping[str, str], heading: str = "") -> str:
    return f"<p>{heading}{' · '.join(starmap(_anchor, addresses.items()))}</p>"


def _only(table: Table[Row], *titles: str) -> Table[Row]:
    """Return a table with these of its columns. A phone shows only the first two or three."""
    columns = {column.title: column for column in table.columns}
    return replace(table, columns=[columns[title] for title in titles if title in columns])


def _page(file: str, title: str, *body: str) -> Page:
    return file, html.page(printable(title), body, above=f"<nav>{_links(_TABS)}</nav>")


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
    body = html.sections([Table(projects, columns)]) if projects else [_text("p", _NO_HISTORY)]
    return _page("index.html", "Benchmarks", *body)


def project(name: str, view: tuple[str, str], grids: Grids) -> Page:
    """Return a project's grid for one node and metric, with links to its others."""
    node, metric = view

    def choices(heading: str, views: Mapping[str, tuple[str, str]]) -> str:
        def label(text: str, other: tuple[str, str]) -> str:
            count = _troubles(grids[other])
            return f"{text} ({count} to look at)" if count else text

        files = {
            label(text, other): _file("project", name, *other) for text, other in views.items()
        }
        return _links(files, heading) if len(views) > 1 else ""

    nodes = {other: (other, metric) for other, its_metric in grids if its_metric == metric}
    metrics = {
        "time" if other == FIRST else other: (node, other)
        for its_node, other in grids
        if its_node == node
    }
    return _page(
        _file("project", name, node, metric),
        joined(f"{name} on {node}", metric != FIRST and metric, by=": "),
        choices("Machines: ", nodes),
        choices("Metrics: ", metrics),
        _text("p", f"{trends.tally(grids[view])}. {trends.HOW_TO_READ}"),
        trends.grid(grids[view], lambda trend: _case_file(trend.latest)),
    )


def case(by_node: Sequence[Trend], forges: Forges) -> Page:
    series = by_node[0].latest
    parts = [_text("p", f"{series.project}. {series.metric.direction.capitalize()}. {_CHARTS}")]
    for trend in by_node:
        parts.append(_hardware(trend.latest, trend.variant))
        summary = joined(
            f"Latest: {trends.latest_text(trend)}",
            trend.levels
            and not trend.is_broken
            and f"Change over these results: {trends.change_text(trend)}",
            by=". ",
        )
        parts += [_text("p", joined(summary, *map(_sentence, trends.notes(trend)), by=". ") + ".")]
        parts += _history(trend.latest, trend.points, list(trend.steps.values()), forges)
    return _page(_case_file(series), series.title, *parts)


def _sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def _hardware(series: Series, variant: str = "") -> str:
    return _text("h2", joined(series.node, variant or series.device or series.cpu_name, by=": "))


def _history(
    series: Series, points: Sequence[Point], steps: Sequence[Change], forges: Forges
) -> list[str]:
    """Return a chart, and under it each step in words, the latest first."""

    def item(step: Change) -> str:
        first = step.first
        size = f"{step.size_in_words}{trends.step_verdict(step)}"
        place = _anchor(
            short_revision(first.revision) or moment(first.measured_at),
            forges.commit(series.project, first.revision),
        )
        remarks = (
            step.undone and "since undone",
            first not in points and "before this chart",
            step.kind == REGRESSION and _anchor(f"alert {step.alert}", _alert_file(step.alert)),
        )
        return (
            f"<li>{joined(f'<b>{escape(printable(size))}</b> at {place}', *remarks, by=', ')}</li>"
        )

    if not points:
        return []
    by_result = {step.first.result: step for step in steps}
    commit = partial(forges.commit, series.project)
    chart = history_chart.draw(points, by_result, series.metric.unit, commit)
    return [chart, f"<ul>{''.join(map(item, steps[::-1]))}</ul>"] if steps else [chart]


def _alert_file(number: int) -> str:
    return _file("alert", str(number))


def _facts(alert: Alert, forges: Forges) -> str:
    """Return the HTML of a line on where an alert stands, and where it began."""
    worst, commit = alert.changes[0], partial(forges.commit, alert.project)
    culprits = alert.investigation.culprits if alert.investigation else ()
    return joined(
        escape(printable(f"Alert {alert.id}, {alert.state}, in {alert.project}")),
        f"first seen {moment(worst.first.measured_at)} UTC",
        _anchor(alert.range, alert.ends and commit(alert.ends.after.revision)),
        *(
            f"culprit {_anchor(short_revision(culprit.revision), commit(culprit.revision))}"
            for culprit in culprits
        ),
        by=" · ",
    )


def regressions(alerts: Sequence[Alert], forges: Forges) -> Page:
    """Return a list, since a table this wide would hide the sizes on a phone."""
    items = [
        f"<p><b>{_anchor(alert.summary, None if alert.kind == CPU else _alert_file(alert.id))}</b>"
        f"<br>{_facts(alert, forges)}</p>"
        for alert in alerts
    ]
    return _page(_TABS["Regressions"], "Regressions", *items or [_text("p", "None was found.")])


def alert(
    found: Alert, around: Sequence[TimelinePoint], drawn: set[tuple[str, str]], forges: Forges
) -> Page:
    """Return the results around an alert, however old. `drawn` has the cases that have pages."""
    worst, lines = found.changes[0], defaultdict(list)
    parts = [f"<p>{_facts(found, forges)}</p>"]
    if (worst.project, worst.title) in drawn:
        parts.append(_links({f"The latest results of {worst.title}": _case_file(worst)}))
    parts.append(_text("p", f"{worst.metric.direction.capitalize()}. {_CHARTS}"))
    for row in sorted(around, key=lambda row: row.series.series != worst.series):
        lines[row.series.series].append(row)
    for rows in lines.values():
        points, steps = [row.point for row in rows], [row.step for row in rows if row.step]
        parts += [_hardware(rows[0].series), *_history(rows[0].series, points, steps, forges)]
    if found.changes[1:]:
        changes = replace(change_table(found.changes), title=f"All {len(found.changes)} changes")
        parts += html.sections([_only(changes, "case", "change", "node", "from", "note")])
    return _page(_alert_file(found.id), found.summary, *parts)


def machines(nodes: Sequence[Node], side_by_side: Table[Any] | None) -> Page:
    columns: list[Column[Node]] = [
        field("name", "machine", link=lambda node: _file("machine", node.name)),
        *(field("cpu_name", "cpu"), field("arch"), field("cores_in_use", "cores"), field("os")),
        Column("gpus", lambda node: ", ".join(node.gpus), wraps=True),
    ]
    figures = [replace(side_by_side, title="What they can do")] if side_by_side else []
    return _page(_TABS["Machines"], "Machines", *html.sections([Table(nodes, columns), *figures]))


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
    return _page(_file("machine", node.name), node.name, _text("p", facts), *html.sections([table]))
