"""The Fleet page's table: a row for each node, or for each kind of identical machine."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from statistics import median
from typing import Annotated

import streamlit as st

from benchfleet.agent.metrics import FIRST
from benchfleet.dashboard import colours, controls, tables
from benchfleet.orchestrator.model import links
from benchfleet.orchestrator.model.nodes import NodeStatus
from benchfleet.orchestrator.model.public import internal
from benchfleet.orchestrator.model.results import Headline
from benchfleet.orchestrator.model.speeds import Scope, Standing
from benchfleet.orchestrator.model.wording import (
    counted,
    joined,
    name_some,
    percent,
    quantity,
    times,
)
from benchfleet.orchestrator.reports.table import Column, Table

Rates = tuple[Sequence[Headline], Sequence[str]]  # Every node's main rates, with notes on them.

_DOUBT = "? marks a figure that draws on a doubtful result."
_BY_NAME = "name"
_TROUBLE = f"{colours.WORSE}44"


@dataclass(frozen=True)
class Ranking:
    by_work: Mapping[str, Standing]  # Those that rank some machines.
    works: Sequence[str]  # Every kind of work in the lab.
    scope: Scope
    metric: str

    def link(self, work: str, node: str) -> str:
        """Link to a node against the median machine, or that one against the fastest."""
        standing = self.by_work[work]
        other = standing.leaders[0] if node == standing.median else standing.median
        metric = None if self.metric == FIRST else self.metric
        return links.page("compare", baseline=other, node=node, work=standing.work, metric=metric)


@dataclass(frozen=True)
class _Row(NodeStatus):
    """A node, or the first of several identical ones."""

    members: Annotated[Sequence[NodeStatus], internal()] = ()
    speed: Mapping[str, float | None] = field(default_factory=dict)  # The members' median, by work.

    @property
    def names(self) -> list[str]:
        return [node.name for node in self.members]


@dataclass(frozen=True)
class _Figures:
    """One column's numbers."""

    by_node: Mapping[str, float]
    unit: str
    doubtful: frozenset[str]

    def values(self, row: _Row) -> list[float]:
        return [self.by_node[name] for name in row.names if name in self.by_node]

    def middle(self, row: _Row) -> float | None:
        return median(values) if (values := self.values(row)) else None

    def text(self, row: _Row) -> str:
        if not (values := self.values(row)):
            return ""
        form = times if self.unit == "×" else partial(quantity, unit=self.unit)
        low, high = form(min(values)), form(max(values))
        span = low != high and f"({low} to {high})"
        return joined(form(median(values)), span, self.doubtful & {*row.names} and "?", by=" ")

    def data(self, row: _Row) -> dict[str, object]:
        values = self.values(row)
        span = {"low": min(values, default=None), "high": max(values, default=None)}
        doubtful = bool(self.doubtful.intersection(row.names))
        return {"median": self.middle(row), **span, "unit": self.unit, "doubtful": doubtful}


def show_alone(node: NodeStatus) -> None:
    rows = [_Row(**vars(node), members=[node])]
    tables.show(Table(rows, [*_names(), *_hardware()], NodeStatus), "fleet")


def show(nodes: Sequence[NodeStatus], ranking: Ranking, rates: Callable[[], Rates]) -> None:
    left, middle, right = st.columns(3)
    with left:
        rows_choice = controls.switch("Rows", "rows", ["each node", "identical together"])
    with middle:
        as_rates = controls.switch("Figures", "figures", ["ratios", "rates"]) == "rates"
    is_grouped = rows_choice != "each node"
    ratios = {
        work: _Figures(standing.scores, "×", standing.doubtful)
        for work, standing in ranking.by_work.items()
    }
    if as_rates:
        figures, notes = _rates(*rates())
        columns = [
            Column(name, column.text, right=True, data=column.data)
            for name, column in figures.items()
        ]
    else:
        figures, notes = ratios, [_ratios_note(ranking)] if ratios else []
        columns = [_ratio_column(ranking, work, column) for work, column in ratios.items()]
    with right:
        orders = dict.fromkeys([_BY_NAME, *(figures if as_rates else ranking.works)])
        order = controls.one_of("Sort by", "sort", list(orders), pinned=False)
    rows = _rows(nodes, ranking, is_grouped=is_grouped)
    if sorted_by := figures.get(order):
        rows.sort(key=lambda row: -(sorted_by.middle(row) or 0))
    shown = {node.name for node in nodes}
    notes += [_DOUBT] if any(column.doubtful & shown for column in figures.values()) else []
    notes += ["A row of several machines has their median, and then their range."] * is_grouped
    fields = None if is_grouped or as_rates else _Row
    whole = [*_names(), *columns, _faults(), *_hardware()]
    tables.show(Table(rows, whole, fields, [" ".join(notes)] if notes else []), "fleet")


def _rows(nodes: Sequence[NodeStatus], ranking: Ranking, *, is_grouped: bool) -> list[_Row]:
    def kind(node: NodeStatus) -> Hashable:
        # The memory that a system reports differs by a little with its firmware.
        return node.cpu, node.cores_in_use, node.gpus, round((node.memory_bytes or 0) / 2**31)

    def speed(members: Sequence[NodeStatus], standing: Standing) -> float | None:
        scores = [standing.scores[node.name] for node in members if node.name in standing.scores]
        return median(scores) if scores else None

    groups = defaultdict[Hashable, list[NodeStatus]](list)
    for node in nodes:
        groups[kind(node) if is_grouped and node.cpu else node.name].append(node)
    return [
        _Row(
            **vars(members[0]),
            members=members,
            speed={work: speed(members, standing) for work, standing in ranking.by_work.items()},
        )
        for members in groups.values()
    ]


def _names() -> list[Column[_Row]]:
    def state(row: _Row) -> str:
        counts = Counter(node.condition for node in row.members)
        several = "; ".join(f"{count} {name}" for name, count in counts.most_common())
        return several if row.members[1:] else row.condition

    return [
        Column(
            "node",
            lambda row: name_some(row.names),
            wraps=True,
            link=lambda row: links.page("machine", node=row.name),
            data=lambda row: ", ".join(row.names),
        ),
        Column(
            "state",
            state,
            tint=lambda row: _TROUBLE if any(node.is_offline for node in row.members) else None,
        ),
    ]


def _faults() -> Column[_Row]:
    def faulty(row: _Row) -> list[str]:
        return [node.name for node in row.members if node.check and node.check.faults]

    def text(row: _Row) -> str:
        standings = row.check.kinds.values() if row.check else ()
        parts = [part for standing in standings for part in standing.faulty]
        return name_some(faulty(row) if row.members[1:] else parts)

    return Column(
        "faulty",
        text,
        wraps=True,
        link=lambda row: links.page("checks", node=faulty(row)[0]) if faulty(row) else None,
        tint=lambda row: _TROUBLE if faulty(row) else None,
        data=lambda row: ", ".join(faulty(row)),
    )


def _hardware() -> list[Column[_Row]]:
    def jitter(row: _Row) -> float | None:
        return row.noise.jitter if row.noise and not row.members[1:] else None

    def last_run(row: _Row) -> object:
        return row.last_run_at.date() if row.last_run_at and not row.members[1:] else None

    return [
        Column("cpu", lambda row: row.cpu_name, wraps=True),
        Column("cores", lambda row: row.cores_in_use),
        Column("gpus", lambda row: ", ".join(row.gpus), wraps=True),
        Column("noise", lambda row: percent(jitter(row), "±{:.1%}"), right=True, data=jitter),
        Column(
            "last run",
            last_run,
            link=lambda row: links.page("runs", run=row.last_run) if row.last_run else None,
        ),
    ]


def _ratio_column(ranking: Ranking, work: str, figures: _Figures) -> Column[_Row]:
    standing = ranking.by_work[work]

    def text(row: _Row) -> str:
        """Say so where a figure for all cores was measured on fewer than the machine has."""
        fewest = min(filter(None, map(standing.cores_used.get, row.names)), default=0)
        is_part = any(map(standing.ran_on_some_cores, row.members))
        return joined(figures.text(row), is_part and f"on {counted(fewest, 'core')}", by=" ")

    def link(row: _Row) -> str | None:
        ranked = (name for name in row.names if name in standing.scores)
        return next((ranking.link(work, name) for name in ranked), None)

    def tint(row: _Row) -> str | None:
        return colours.tint(figures.middle(row))

    return Column(work, text, right=True, link=link, tint=tint, data=figures.data)


def _ratios_note(ranking: Ranking) -> str:
    what, good = ("Speed", "faster") if ranking.metric == FIRST else (ranking.metric, "better")
    is_pair = all(len(standing.scores) == 2 for standing in ranking.by_work.values())
    which = "the worse of the two machines" if is_pair else "the median machine"
    return (
        f"{what} {ranking.scope} against {which} in each column, which has 1.00×. "
        f"Above 1× and blue is {good}."
    )


def _rates(
    headlines: Sequence[Headline], notes: Sequence[str]
) -> tuple[dict[str, _Figures], list[str]]:
    if not headlines:
        return {}, ["Rates come from the built-in suites. Run: benchfleet run --built-in"]
    by_name = defaultdict(list)
    for headline in headlines:
        by_name[headline.name].append(headline)
    figures = {}
    for name, alike in by_name.items():
        unit = next(iter(alike[0].rates))
        rates = {
            headline.node: headline.rates[unit] for headline in alike if unit in headline.rates
        }
        doubtful = frozenset(headline.node for headline in alike if headline.warning)
        figures[name] = _Figures(rates, unit, doubtful)
    return figures, list(notes)
