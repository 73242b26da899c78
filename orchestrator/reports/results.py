"""Tables of results, each beside its machine's limit, and of histories."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial

from benchfleet.agent.names import short_revision
from benchfleet.kernels.case import format_bytes
from benchfleet.orchestrator.model import links
from benchfleet.orchestrator.model.alerts import TimelinePoint
from benchfleet.orchestrator.model.results import CacheLevel, Headline, Result, ResultSet
from benchfleet.orchestrator.model.wording import (
    counted,
    joined,
    main_rate,
    margin,
    moment,
    per_cycle,
    percent,
    quantity,
)
from benchfleet.orchestrator.reports.levels import level_notes
from benchfleet.orchestrator.reports.table import Column, Table, field

_FEW_REPEATS = 3  # A remark on more results stands once, under the table.
# What tells a node's series of one case apart, each with its column's title.
_SERIES_OF_A_NODE = {"cpu_name": "cpu", "device": "device", "statistic": "statistic"}


def result_table(rows: Sequence[Result]) -> Table[Result]:
    # Two results of one case on one node need telling apart.
    repeated = len({(row.project, row.title, row.node) for row in rows}) < len(rows)
    is_mixed = len({row.in_history for row in rows}) > 1
    counts = Counter(text for row in rows for text in _remarks_on(row))
    common = (text for text, count in counts.items() if count > _FEW_REPEATS)
    shared = {text: number for number, text in enumerate(common, 1)}
    when: Column[Result] = Column("when (UTC)", lambda row: moment(row.measured_at))
    columns: list[Column[Result]] = [
        field("title", "case"),
        *([field("project")] if len({row.project for row in rows}) > 1 else []),
        *([field("node")] if len({row.node for row in rows}) > 1 else []),
        field("device"),
        *([field("run", right=True), when] if repeated else []),
        Column("revision", lambda row: short_revision(row.revision)),
        Column("value", lambda row: quantity(row.value, row.metric.unit) or row.status, right=True),
        Column("rate", lambda row: main_rate(row.rates), right=True),
        Column(
            "per cycle", lambda row: per_cycle(row.rates, row.clock_hz, row.threads), right=True
        ),
        Column("90% interval", lambda row: margin(row.margin), right=True),
        # An imported result has no rounds to give an interval, but may have its tool's spread.
        Column(
            "spread", lambda row: percent(None if row.high else row.spread, "±{:.1%}"), right=True
        ),
        Column("clock", lambda row: quantity(row.clock_hz, "Hz"), right=True),
        Column("of limit", lambda row: row.limit and percent(row.limit.share), right=True),
        Column("note", partial(_note, marks_history=is_mixed, shared=shared), wraps=True),
    ]
    notes = [*level_notes(rows), *(f"[{number}] {text}" for text, number in shared.items())]
    return Table(rows, columns, Result, notes, machine_title(rows))


def machine_title(rows: Sequence[Result]) -> str | None:
    one_machine = len({(row.node, row.cpu) for row in rows}) == 1
    return joined(rows[0].node, rows[0].cpu_name, by=": ") if one_machine else None


def _remarks_on(result: Result) -> list[str]:
    reason = (result.reason or "").partition("\n")[0]  # The rest is a broken case's output.
    return list(filter(None, (reason, result.warning and f"doubtful: {result.warning}")))


def remarks(rows: Sequence[Result]) -> list[str]:
    """Return each remark on measured results once, with the number that it holds for."""
    counts = Counter(text for row in rows if row.value is not None for text in _remarks_on(row))
    return [f"{count} of {counted(len(rows), 'result')}: {text}" for text, count in counts.items()]


def _note(result: Result, *, marks_history: bool, shared: Mapping[str, int]) -> str:
    outside = "a dirty tree" if result.dirty else "a side branch"
    mark = marks_history and not result.in_history and outside
    texts = _remarks_on(result)
    return joined(
        mark, *(_pointer(text, shared[text]) if text in shared else text for text in texts)
    )


def _pointer(remark: str, number: int) -> str:
    return f"doubtful [{number}]" if remark.startswith("doubtful") else f"[{number}]"


def headline_table(figures: Sequence[Headline]) -> Table[Headline]:
    def limit(figure: Headline) -> str:
        bound = figure.limit
        return main_rate({unit: rate / bound.share for unit, rate in figure.rates.items() if bound})

    columns: list[Column[Headline]] = [
        *([field("node")] if len({figure.node for figure in figures}) > 1 else []),
        field("name", "headline"),
        Column("rate", lambda figure: main_rate(figure.rates), right=True),
        Column(
            "per cycle", lambda row: per_cycle(row.rates, row.clock_hz, row.threads), right=True
        ),
        Column("limit", limit, right=True),
        Column("share", lambda figure: figure.limit and percent(figure.limit.share), right=True),
        Column("limit set by", lambda figure: figure.limit and figure.limit.source),
        Column("note", lambda figure: figure.warning and "doubtful"),
    ]
    return Table(figures, columns)


def cache_notes(found: ResultSet) -> list[str]:
    """Return a line for each node and type of core whose whole read curve is among the results."""
    notes = []
    for curve in found.read_curves:
        parts = map(_describe, curve.levels)
        cores = "" if curve.core == "performance" else f" ({curve.core} cores)"
        notes.append(f"Read curve of {curve.node}{cores}: {'; '.join(parts)}")
    return notes


def _describe(level: CacheLevel) -> str:
    size, end = (count and format_bytes(count) for count in (level.size, level.end))
    rate = quantity(level.bandwidth, "bytes/s")
    return joined(level.name, size and f"({size})", rate, end and f"up to {end}", by=" ")


def history_table(rows: Sequence[TimelinePoint]) -> Table[TimelinePoint]:
    """Return a timeline's points, the latest first."""
    columns: list[Column[TimelinePoint]] = [
        Column("when (UTC)", lambda row: moment(row.point.measured_at)),
        field("series.node", "node"),
        *(
            field(f"series.{name}", title)
            for name, title in _SERIES_OF_A_NODE.items()
            if len({getattr(row.series, name) for row in rows}) > 1
        ),
        Column(
            "revision",
            lambda row: short_revision(row.point.revision),
            link=lambda row: row.commit_page,
        ),
        Column("value", lambda row: quantity(row.point.value, row.series.metric.unit), right=True),
        Column("spread", lambda row: percent(row.point.spread, "±{:.1%}"), right=True),
        Column("step", lambda row: row.step and row.step.size_in_words, right=True),
        field(
            "point.run", "run", right=True, link=lambda row: links.page("runs", run=row.point.run)
        ),
        field("environment_change", "environment changed", wraps=True),
        field("point.warning", "doubtful", wraps=True),
    ]
    return Table(rows[::-1], columns, _history_record)


def _history_record(row: TimelinePoint) -> dict[str, object]:
    series, point = row.series, row.point
    return {
        "time": point.measured_at,
        "node": series.node,
        "revision": point.revision,
        "run": point.run,
        "metric": series.metric.short_name,
        "metric_source": series.metric.source,
        "value": point.value,
        "unit": series.metric.unit,
        "spread": point.spread,
        "estimated_cycles": point.cycles,
        "doubt": point.warning,
        "environment": row.environment_change,
        "step": row.step and row.step.finite_size,
        "statistic": series.statistic,
        "cpu_name": series.cpu_name,
        "device": series.device,
    }
