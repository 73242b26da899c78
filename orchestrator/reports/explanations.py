"""An explanation in a few lines, and as a table of functions."""

from dataclasses import replace

from benchfleet.orchestrator.model import links
from benchfleet.orchestrator.model.explanations import Explanation, Function
from benchfleet.orchestrator.model.wording import counted, joined, percent, quantity
from benchfleet.orchestrator.reports.table import Column, Table, field

_MOST_LINES, _MOST_ROWS = 3, 12


def _signed(value: float | None, unit: str) -> str:
    if not value:
        return "" if value is None else "0"
    return f"{'-' if value < 0 else '+'}{quantity(abs(value), unit)}"


def _whole(found: Explanation) -> float:
    """Return the change that the functions' parts are of."""
    base, head = found.base or 0, found.head or 0
    return head - base if base <= found.metric.floor else base * (found.change or 0)


def _in_the_diff(function: Function) -> str:
    if function.changed_caller:
        return f"not changed itself, but called from {function.changed_caller}, which is"
    return {True: "changed in this diff", False: "not changed", None: ""}[function.changed]


def _line(function: Function, found: Explanation) -> str:
    unit, place = found.metric.unit, f" ({function.place})" if function.place else ""
    parts = f"{_signed(function.added, unit)} of {_signed(_whole(found), unit)}"
    return joined(f"{function.name}{place}: {parts}", _in_the_diff(function))


def summary(found: Explanation) -> list[str]:
    """Return the lines that say what a change is due to, or that nothing is."""
    if found.problem:
        return [f"No profile: {found.problem}"]
    lines = [_line(function, found) for function in found.blamed[:_MOST_LINES]]
    if not lines and (found.low or 0) <= 0:
        lines = ["No function stands out from the noise: the case itself is not clearly worse."]
    elif not lines:
        lines = ["No function stands out from the noise. The likeliest:"]
        lines += [_line(function, found) for function in found.functions[:1]]
    return [*lines, *([f"Note: {found.note}."] if found.note else [])]


def heading(found: Explanation) -> str:
    unit = found.metric.unit
    if found.change is None:
        return joined(f"{found.title} on {found.node}", quantity(found.head, unit), by=": ")
    sides = f"{quantity(found.base, unit)} to {quantity(found.head, unit)}"
    interval = "" if found.low is None else f" ({found.low:+z.1%} to {found.high:+z.1%})"
    return f"{found.title} on {found.node}: {sides}, {found.change:+z.1%}{interval}"


def function_table(found: Explanation) -> Table[Function]:
    """Return the table for people, which has the first functions. Its JSON has them all."""
    unit, paired = found.metric.unit, found.change is not None
    whole = sum(function.head for function in found.functions) or 1
    columns: list[Column[Function]] = [field("name", "function"), field("place", "where")]
    if paired:
        columns += [
            Column("base", lambda row: quantity(row.base, unit), right=True),
            Column("added", lambda row: _signed(row.added, unit), right=True),
            Column("±", lambda row: quantity(row.margin, unit), right=True),
            Column("note", lambda row: joined(row.blamed and "blamed", row.changed and "changed")),
        ]
    else:
        columns += [
            Column("own cost", lambda row: quantity(row.head, unit), right=True),
            Column("share", lambda row: percent(row.head / whole, "{:.1%}"), right=True),
        ]
    taken = counted(found.pairs, "pair") if paired else f"{found.pairs} of its processes"
    notes = summary(found) if paired or found.problem else []
    notes += [f"Note: {found.note}."] if found.note and not paired else []
    notes += [f"Profiled by {found.profiler}, in {taken}."] if found.profiler else []
    table = Table(found.functions[:_MOST_ROWS], columns, Function, notes, heading(found))
    link = links.to("runs", run=found.run) if found.run else None
    return replace(table, document=found, link=link, explanations=[found])
