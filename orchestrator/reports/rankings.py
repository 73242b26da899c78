"""Tables of a ranking's entries, and of its winners."""

from benchfleet.orchestrator.model import links
from benchfleet.orchestrator.model.rankings import Ranked, Ranking, Winner
from benchfleet.orchestrator.model.wording import joined, name_some, percent, quantity
from benchfleet.orchestrator.reports.levels import level_notes
from benchfleet.orchestrator.reports.table import Column, Table, field

_MOST_LOSSES = 10  # That are spelt out.


def entry_table(found: Ranking) -> Table[Ranked]:
    rows = found.entries
    machines = {(row.node, row.cpu_name) for row in rows}
    columns: list[Column[Ranked]] = [
        *([field("node")] if len(machines) > 1 else []),
        field("group"),
        field("entry"),
        field("rank", right=True),
        Column("value", lambda row: quantity(row.value, row.metric.unit), right=True),
        Column("against the best", _change, right=True),
        Column("90% interval", _interval, right=True),
        Column("note", lambda row: (row.reason or "").partition("\n")[0], wraps=True),
    ]
    notes = [f"Measured on {joined(*machines.pop(), by=': ')}"] if len(machines) == 1 else []
    notes += [f"Entries share a rank unless they clearly differ by over {found.threshold:.1%}."]
    notes += [*level_notes(rows), *verdict_lines(found)]
    link = links.to("runs", run=found.run)
    return Table(rows, columns, Ranked, notes if rows else [], found.title, link=link)


def _change(row: Ranked) -> str:
    return "" if row.pairs is None else percent(row.change, "{:+z.1%}")


def _interval(row: Ranked) -> str:
    return "" if None in (row.pairs, row.low) else f"{row.low:+z.1%} to {row.high:+z.1%}"


def verdict_lines(found: Ranking) -> list[str]:
    """Return what became of the chosen entry."""
    best = {(row.node, row.group): row.entry for row in reversed(found.entries) if row.rank == 1}
    lines = [
        f"{row.entry} loses to {best[row.node, row.group]} in {row.group} on {row.node}: "
        + joined(_change(row), _interval(row), by=", ")
        for row in found.losses[:_MOST_LOSSES]
    ]
    if (more := len(found.losses) - _MOST_LOSSES) > 0:
        lines.append(f"And in {more} more.")
    if found.chosen and found.passed:
        lines.append(f"{found.chosen} is nowhere clearly slower than the best.")
    return lines


def winner_table(found: Ranking) -> Table[Winner]:
    columns: list[Column[Winner]] = [
        field("group"),
        field("cpu_name", "cpu"),
        field("winner"),
        Column("ties with", lambda row: name_some(row.ties) if row.ties else ""),
        Column("told apart by", _condition, wraps=True),
        Column("note", lambda row: "" if row.agreed else "its nodes disagree"),
    ]
    return Table(found.winners, columns, Winner, title="Winners")


def _condition(row: Winner) -> str:
    tests = [*row.has, *(f"no {feature}" for feature in row.lacks)]
    return joined(*tests, not row.separated and "the CPU's model", by=", ")
