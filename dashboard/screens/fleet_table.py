"""The Fleet page's table: a row for each node, or for each kind of identical machine."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median

import streamlit as st

from benchfleet.agent.metrics import FIRST
from benchfleet.dashboard import colours, controls, tables
from benchfleet.orchestrator.model import links
from benchfleet.orchestrator.model.nodes import NodeStatus
from benchfleet.orchestrator.model.results import Headline
from benchfleet.orchestrator.model.speeds import Scope, Standing
from benchfleet.orchestrator.model.wording import joined, name_some, quantity, times
from benchfleet.orchestrator.reports import public
from benchfleet.orchestrator.reports.table import Column, Table, field

_DOUBT = "? marks a figure that draws on a doubtful result."


@dataclass(frozen=True)
class Ranking:
    by_work: Mapping[str, Standing]
    scope: Scope
    metric: str

    def link(self, work: str, node: str) -> str:
        """Link to a node against the median machine, or that one against the fastest other."""
        scores = self.by_work[work].scores
        ranked = sorted(scores, key=scores.__getitem__)
        middle = ranked[(len(ranked) - 1) // 2]
        other = middle if middle != node else next(name for name in ranked[::-1] if name != node)
        metric = None if self.metric == FIRST else self.metric
        return links.page("compare", baseline=other, node=node, work=work, metric=metric)


@dataclass(frozen=True)
class _Row(NodeStatus):
    """A node, or the first of several identical ones. Its speeds are their medians."""

    members: Sequence[NodeStatus] = ()

    @property
    def names(self) -> list[str]:
        return [node.name for node in self.members]


def show(
    nodes: Sequence[NodeStatus], ranking: Ranking, headlines: Callable[[], Sequence[Headline]]
) -> None:
    is_grouped, as_rates, order = _choices(nodes, ranking)
    groups = defaultdict[Hashable, list[NodeStatus]](list)
    for node in nodes:
        groups[_hardware(node) if is_grouped and node.cpu else node.name].append(node)
    rows = [_row(members, ranking) for members in groups.values()]
    rows.sort(key=lambda row: -(row.speed.get(order) or 0))
    columns, note = _rates(headlines()) if as_rates else _ratios(ranking)
    medians = is_grouped and "A row of several machines has their median, and then their range."
    notes = [text] if (text := joined(note, medians, by=" ")) else []
    fields = None if is_grouped or as_rates else public.RankedNode
    tables.show(Table(rows, [*_facts(), *columns], fields, notes), "fleet")


def _choices(nodes: Sequence[NodeStatus], ranking: Ranking) -> tuple[bool, bool, str]:
    if len(nodes) < 2:
        return False, False, "name"
    left, middle, right, _ = st.columns(4)
    with left:
        rows = controls.switch("Rows", "rows", ["each node", "identical together"])
    with middle:
        figures = controls.switch("Figures", "figures", ["ratios", "rates"])
    with right:
        order = controls.one_of("Sort by", "sort", ["name", *ranking.by_work], pinned=False)
    return rows != "each node", figures == "rates", order


def _hardware(node: NodeStatus) -> Hashable:
    # The memory that a system reports differs by a little with its firmware.
    return node.cpu, node.core_counts, node.gpus, round((node.memory_bytes or 0) / 2**31)


def _row(members: Sequence[NodeStatus], ranking: Ranking) -> _Row:
    def middle(standing: Standing) -> float | None:
        scores = [standing.scores[own.name] for own in members if own.name in standing.scores]
        return median(scores) if scores else None

    speed = {work: middle(standing) for work, standing in ranking.by_work.items()}
    return replace(_Row(**vars(members[0])), speed=speed, members=members)


def _facts() -> list[Column[_Row]]:
    def alone(value: Callable[[_Row], object]) -> Callable[[_Row], object]:
        return lambda row: None if row.members[1:] else value(row)

    def state(row: _Row) -> str:
        counts = Counter(node.condition for node in row.members)
        several = "; ".join(f"{count} {name}" for name, count in counts.most_common())
        return several if row.members[1:] else row.condition

    def last_run(row: _Row) -> str | None:
        return links.page("runs", run=row.last_run) if row.last_run else None

    def page(row: _Row) -> str:
        return links.page("machine", node=row.name)

    return [
        Column("node", lambda row: name_some(row.names), wraps=True, link=page),
        Column("state", state, tint=lambda row: f"{colours.WORSE}44" * ("offline" in state(row))),
        field("cpu_name", "cpu", wraps=True),
        field("core_counts", "cores"),
        Column("gpus", lambda row: ", ".join(row.gpus), wraps=True),
        Column("noise", alone(lambda row: row.noise and f"±{row.noise.jitter:.1%}"), right=True),
        Column(
            "last run", alone(lambda row: row.last_run_at and row.last_run_at.date()), link=last_run
        ),
    ]


def _figure(values: Sequence[float], form: Callable[[float], str], *, doubtful: bool) -> str:
    if not values:
        return ""
    span = values[1:] and f"({form(min(values))} to {form(max(values))})"
    return joined(form(median(values)), span, doubtful and "?", by=" ")


def _ratios(ranking: Ranking) -> tuple[list[Column[_Row]], str]:
    def column(work: str, standing: Standing) -> Column[_Row]:
        def text(row: _Row) -> str:
            scores = [standing.scores[name] for name in row.names if name in standing.scores]
            return _figure(scores, times, doubtful=bool(standing.doubtful.intersection(row.names)))

        def link(row: _Row) -> str | None:
            return next(
                (ranking.link(work, own) for own in row.names if own in standing.scores), None
            )

        return Column(
            work, text, right=True, link=link, tint=lambda row: colours.tint(row.speed[work])
        )

    if not (by_work := ranking.by_work):
        return [], ""
    sizes = (f"{work} {len(own.cases)} ({own.left_out} left out)" for work, own in by_work.items())
    what, good = ("Speed", "faster") if ranking.metric == FIRST else (ranking.metric, "better")
    note = (
        f"{what} {ranking.scope} against the median machine: above 1× and blue is {good}. "
        "Each is a geometric mean over the cases that are ok on all machines with a figure: "
        f"{joined(*sizes)}."
    )
    doubts = any(own.doubtful for own in by_work.values()) and _DOUBT
    return [column(*pair) for pair in by_work.items()], joined(note, doubts, by=" ")


def _rates(figures: Sequence[Headline]) -> tuple[list[Column[_Row]], str]:
    by_name = defaultdict[str, dict[str, Headline]](dict)
    for figure in figures:
        by_name[figure.name][figure.node] = figure

    def column(name: str, by_node: Mapping[str, Headline]) -> Column[_Row]:
        unit = next(iter(next(iter(by_node.values())).rates))

        def text(row: _Row) -> str:
            own = [by_node[name] for name in row.names if name in by_node]
            rates = [figure.rates[unit] for figure in own if unit in figure.rates]
            doubtful = any(figure.warning for figure in own)
            return _figure(rates, lambda rate: quantity(rate, unit), doubtful=doubtful)

        return Column(name, text, right=True)

    if not figures:
        return (
            [],
            "Rates come from the built-in suites: measure them with `benchfleet run --built-in`.",
        )
    doubts = _DOUBT if any(figure.warning for figure in figures) else ""
    return [column(*pair) for pair in by_name.items()], doubts
