"""The pages of a static site. All lie in one folder, and link to each other by file name."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from hashlib import sha256
from html import escape
from typing import Any

from benchfleet.agent.metrics import FIRST
from benchfleet.orchestrator.model.alerts import CPU, Alert, Trend
from benchfleet.orchestrator.model.links import Forges
from benchfleet.orchestrator.model.nodes import Node
from benchfleet.orchestrator.model.results import Result, Series
from benchfleet.orchestrator.model.wording import counted, joined, moment, printable
from benchfleet.orchestrator.reports import html, trends
from benchfleet.orchestrator.reports.alerts import culprit_column
from benchfleet.orchestrator.reports.results import result_table
from benchfleet.orchestrator.reports.table import Column, Table, field

Page = tuple[str, str]  # A file's name, and its text.

_TABS = {"Projects": "index.html", "Regressions": "regressions.html", "Machines": "machines.html"}
FIXED_FILES = tuple(_TABS.values())  # Every other file has a hash in its name.
_CHARTS = "A ring is a detected step, and ? a result from a disturbed machine."


def _file(kind: str, *names: str) -> str:
    """Return a readable file name that any file system takes, whatever the names hold."""
    words = re.sub(r"[^a-z0-9]+", "-", " ".join(names).lower())[:80].strip("-")
    return f"{joined(kind, words, sha256(repr(names).encode()).hexdigest()[:10], by='-')}.html"


def _case_file(series: Series) -> str:
    return _file("case", series.project, series.title)


def _text(tag: str, text: str) -> str:
    return f"<{tag}>{escape(printable(text))}</{tag}>"


def _links(addresses: Mapping[str, str]) -> str:
    anchors = (f'<a href="{to}">{escape(printable(text))}</a>' for text, to in addresses.items())
    return f"<p>{' · '.join(anchors)}</p>"


def _page(file: str, title: str, *body: str) -> Page:
    return file, html.page(printable(title), body, above=f"<nav>{_links(_TABS)}</nav>")


def index(
    first_nodes: Mapping[str, str], cases: Mapping[str, int], alerts: Sequence[Alert]
) -> Page:
    def open_alerts(project: str) -> int:
        return sum(alert.needs_attention and alert.project == project for alert in alerts)

    columns: list[Column[str]] = [
        Column("project", str, link=lambda name: _file("project", name, first_nodes[name], FIRST)),
        Column("cases", cases.__getitem__, right=True),
        Column("open alerts", open_alerts, right=True, link=lambda _: _TABS["Regressions"]),
    ]
    return _page("index.html", "Benchmarks", *html.sections([Table(list(first_nodes), columns)]))


def project(
    name: str,
    node: str,
    metric: str,
    found: Sequence[Trend],
    choices: tuple[Sequence[str], Sequence[str]],
) -> Page:
    """Return the grid of one project, node and metric. `choices` are all its nodes and metrics."""
    nodes, metrics = choices
    others = (
        [_links({own: _file("project", name, own, metric) for own in nodes})] if nodes[1:] else []
    )
    if metrics[1:]:
        names = {"time" if own == FIRST else own: own for own in metrics}
        others.append(
            _links({text: _file("project", name, node, own) for text, own in names.items()})
        )
    note = f"{counted(len(found), 'case')}, first those that have moved most. {_CHARTS}"
    drawn = trends.grid(found, lambda trend: _case_file(trend.series))
    title = joined(f"{name} on {node}", metric != FIRST and metric, by=": ")
    return _page(_file("project", name, node, metric), title, *others, _text("p", note), drawn)


def case(by_node: Sequence[Trend], forges: Forges) -> Page:
    series = by_node[0].series
    parts = [_text("p", f"{series.project}. {series.metric.direction.capitalize()}. {_CHARTS}")]
    for trend in by_node:
        own = trend.series
        parts.append(_text("h2", joined(own.node, own.device or own.cpu_name, by=": ")))
        parts.append(
            trends.large(trend, lambda point: forges.commit(series.project, point.revision))
        )
    return _page(_case_file(series), series.title, *parts)


def regressions(alerts: Sequence[Alert], drawn: set[tuple[str, str]], forges: Forges) -> Page:
    """`drawn` has the project and title of each case that has a page."""

    def history(alert: Alert) -> str | None:
        worst = alert.changes[0]
        return (
            _case_file(worst)
            if alert.kind != CPU and (worst.project, worst.title) in drawn
            else None
        )

    columns: list[Column[Any]] = [
        *(field("id", right=True), field("state"), field("project")),
        field("summary", "what", wraps=True, link=history),
        Column("first seen (UTC)", lambda alert: moment(alert.worst.first.measured_at)),
        field("range", link=lambda alert: forges.commit(alert.project, alert.ends.after.revision)),
        culprit_column(forges),
    ]
    body = html.sections([Table(alerts, columns)]) if alerts else [_text("p", "None was found.")]
    return _page(_TABS["Regressions"], "Regressions", *body)


def machines(nodes: Sequence[Node], side_by_side: Table[Any] | None) -> Page:
    columns: list[Column[Node]] = [
        field("name", "machine", link=lambda node: _file("machine", node.name)),
        *(field("cpu_name", "cpu"), field("arch"), field("core_counts", "cores"), field("os")),
        Column("gpus", lambda node: ", ".join(node.gpus), wraps=True),
    ]
    figures = [replace(side_by_side, title="What they can do")] if side_by_side else []
    return _page(_TABS["Machines"], "Machines", *html.sections([Table(nodes, columns), *figures]))


def machine(
    node: Node, latest: Sequence[Result], drawn: set[tuple[str, str]], forges: Forges
) -> Page:
    table = replace(result_table(latest), title="Latest results")
    table = table.linked(
        "case", lambda row: _case_file(row) if (row.project, row.title) in drawn else None
    )
    table = table.linked("revision", lambda row: forges.commit(row.project, row.revision))
    # A broken case's note may quote its output, which is not for the public.
    table = replace(table, columns=[column for column in table.columns if column.title != "note"])
    marks: Column[Result] = Column("note", lambda row: row.warning and "doubtful")
    table = replace(table, columns=[*table.columns, marks])
    facts = joined(node.cpu_name, *node.gpus, " ".join(sorted(node.features)), by=" · ")
    return _page(_file("machine", node.name), node.name, _text("p", facts), *html.sections([table]))
