"""Tables of machines against each other."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from benchfleet.agent.metrics import FIRST
from benchfleet.agent.names import short_revision
from benchfleet.kernels.case import format_bytes
from benchfleet.orchestrator.model import links
from benchfleet.orchestrator.model.nodes import Node
from benchfleet.orchestrator.model.options import BUILT_IN
from benchfleet.orchestrator.model.results import Result
from benchfleet.orchestrator.model.speeds import MachineComparison, Speed, Speeds, Standing
from benchfleet.orchestrator.model.verdicts import CaseVerdict
from benchfleet.orchestrator.model.wording import joined, name_some, quantity, times
from benchfleet.orchestrator.reports.table import Column, Table, field


@dataclass(frozen=True)
class Fact:
    name: str
    by_node: Mapping[str, str | float | None]
    unit: str | None = None  # Of a rate.


def basis_table(standings: Sequence[Standing]) -> Table[Standing]:
    """Return the cases behind each kind of work, and what each machine that is left out lacks."""

    def left_out(standing: Standing) -> str:
        by_reason = defaultdict(list)
        for node, reason in standing.unranked.items():
            by_reason[reason].append(node)
        return "; ".join(f"{name_some(nodes)} ({reason})" for reason, nodes in by_reason.items())

    def command(standing: Standing) -> str:
        if not standing.project and not standing.revision:
            return "benchfleet run --built-in"
        at = standing.revision and f"at {short_revision(standing.revision)}"
        return joined("benchfleet run, in a checkout of", standing.project or BUILT_IN, at, by=" ")

    def account(standing: Standing) -> str:
        at = standing.revision and f"at revision {short_revision(standing.revision)}"
        cases = joined(name_some(standing.cases) or "No case", at, by=", ")
        unranked = standing.unranked and f"Not ranked: {left_out(standing)}."
        advice = f"To measure them: {command(standing)}"
        return joined(f"{cases}.", unranked, standing.warning, advice, by=" ")

    def whole(standing: Standing) -> dict[str, object]:
        unranked = "; ".join(map(": ".join, standing.unranked.items()))
        cases = " ".join(standing.cases)
        return {"cases": cases, "revision": standing.revision, "not ranked": unranked}

    def work(standing: Standing) -> str:
        return joined(standing.title, several_scopes and standing.scope, by=" ")

    several_scopes = len({standing.scope for standing in standings}) > 1
    columns = [Column("work", work), Column("ranked on", account, wraps=True, data=whole)]
    # Several machines that are each set against one baseline mostly give the same row.
    distinct = {tuple(column.text(row) for column in columns): row for row in standings}
    return Table(list(distinct.values()), columns, title="What each speed is measured on")


def kernel_warnings(standings: Iterable[Standing]) -> list[str]:
    return list(dict.fromkeys(standing.warning for standing in standings if standing.warning))


def speed_table(
    speeds: Speeds, title: str, headings: tuple[str, str], note: str = "", metric: str = FIRST
) -> Table[Speed]:
    """Return ratios of speeds. The headings say what their `name` and their `of` are."""
    ratio, reading = "speed", "Above 1× is faster."
    if metric != FIRST:
        ratio = "times as good"
        reading = f"Above 1× is better in {metric}. Where less is better, 2× means half as much."
    columns: list[Column[Speed]] = [
        *(field("name", headings[0]), field("scope"), field("of", headings[1])),
        Column(ratio, lambda row: times(row.value), right=True),
        Column(
            "95% interval",
            lambda row: row.low and f"{times(row.low)} to {times(row.high)}",
            right=True,
        ),
        field("basis"),
        Column("values", _both_values),
        Column("note", lambda row: "draws on a doubtful result" if row.doubtful else ""),
    ]
    notes = [joined(note, reading, *kernel_warnings(speeds.standings), by=" ")]
    return Table(speeds.rows, columns, Speed, notes, title)


def _both_values(speed: Speed) -> str:
    values = (speed.base_result, speed.result)
    return joined(*(speed.unit and quantity(value, speed.unit) for value in values), by=" → ")


def cache_sizes(node: Node) -> str:
    return ", ".join(f"{level.upper()} {format_bytes(size)}" for level, size in node.caches.items())


def differences_table(nodes: Sequence[Node], found: MachineComparison) -> Table[Fact]:
    """Return what may explain a difference in speed, with a column for each node."""
    shared = frozenset.intersection(*(node.features for node in nodes))

    def cores_used(node: Node) -> str:
        results = (result for result in found.compared if result.node == node.name)
        counts = {row.threads for row in results if row.params.get("threads") == "all"}
        return ", ".join(map(str, sorted(filter(None, counts))))

    shared_cases = {(result.project, result.case) for result in found.shared}

    def revisions(node: Node) -> str:
        results = (result for result in found.compared if result.node == node.name)
        names = {row.revision for row in results if (row.project, row.case) in shared_cases}
        return name_some(sorted(map(short_revision, filter(None, names))))

    hardware: dict[str, Callable[[Node], str | None]] = {
        "cpu": lambda node: node.cpu_name,
        "gpus": lambda node: ", ".join(node.gpus),
        "architecture": lambda node: node.arch,
        "cores": lambda node: node.cores_in_use,
        "cores used by threads=all": cores_used,
        "caches": cache_sizes,
        "features that not all have": lambda node: " ".join(sorted(node.features - shared)),
        "revisions": revisions,
    }
    facts = [
        Fact(name, {node.name: read(node) for node in nodes}) for name, read in hardware.items()
    ]
    for name in sorted(set[str]().union(*found.environments.values())):
        values = {node: environment.get(name) for node, environment in found.environments.items()}
        facts += [Fact(name, values)] if len(set(values.values())) > 1 else []
    for name in found.ceilings[nodes[0].name]:
        measured = {node: row for node, rows in found.ceilings.items() if (row := rows[name])}
        unit = next((unit for result in measured.values() for unit in result.rates), "")
        rates = {node: result.rates.get(unit) for node, result in measured.items()}
        facts.append(Fact(name, rates, unit))

    def column(node: str) -> Column[Fact]:
        def text(fact: Fact) -> object:
            value = fact.by_node.get(node)
            return quantity(float(value), fact.unit) if fact.unit and value else value

        return Column(node, text, wraps=True, data=lambda fact: fact.by_node.get(node))

    names = field("name", "fact", wraps=True, data=lambda row: {"name": row.name, "unit": row.unit})
    known = [fact for fact in facts if any(fact.by_node.values())]
    return Table(known, [names, *(column(node.name) for node in nodes)], title="What differs")


def broken_table(broken: Sequence[Result], *, with_nodes: bool = True) -> Table[Result]:
    columns: list[Column[Result]] = [
        field("title", "case", link=lambda row: links.page("runs", run=row.run)),
        *([field("project")] if len({row.project for row in broken}) > 1 else []),
        *([field("node")] if with_nodes else []),
        field("status"),
        Column("revision", lambda row: short_revision(row.revision)),
        Column("reason", lambda row: (row.reason or "").partition("\n")[0], wraps=True),
    ]
    return Table(broken, columns, Result, title="Broken cases")


def without_ratio_table(cases: Sequence[CaseVerdict]) -> Table[CaseVerdict]:
    """Return the cases that two machines both have, and that give no ratio."""
    rows = [case for case in cases if case.change is None and case.is_compared]
    columns = [field("title", "case"), field("node"), field("reason", "why", wraps=True)]
    return Table(rows, columns, CaseVerdict, title="Cases with no ratio")
