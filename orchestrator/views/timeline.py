"""Series over time, with their steps and their changes of environment."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cache
from itertools import pairwise

from benchfleet.agent.names import short_revision
from benchfleet.orchestrator.analysis.causes import describe, differences
from benchfleet.orchestrator.reports.sheet import Column, Row, Sheet, field
from benchfleet.orchestrator.reports.units import moment, percent, quantity
from benchfleet.orchestrator.store import alerts, nodes, timeline
from benchfleet.orchestrator.store.database import Transaction
from benchfleet.orchestrator.store.histories import SeriesRecord
from benchfleet.orchestrator.views import links


def history_sheet(
    transaction: Transaction,
    series: Sequence[SeriesRecord],
    unit: str,
    most: int,
    until: datetime | None = None,
) -> Sheet:
    """The last so many results of each series of one case."""

    @cache
    def facts(environment: int | None) -> Mapping[str, str]:
        return nodes.environment(transaction, environment)

    changes = alerts.list_changes(transaction, series=[one.id for one in series])
    steps = {change.first.result: change for change in changes if change.size}
    address = timeline.web_address(transaction, series[0].project) if series else None
    rows: list[Row] = []
    for one in series:
        marks = timeline.marks(transaction, one.id, most, until)
        for earlier, mark in pairwise([*marks[:1], *marks]):
            step = steps.get(mark.result)
            moved = earlier.environment != mark.environment
            changed = (
                differences(facts(earlier.environment), facts(mark.environment)) if moved else {}
            )
            rows.append(
                mark._asdict()
                | {"node": one.node, "hardware": one.device or one.cpu_name, "series": one.id}
                | {"unit": unit}
                | {
                    "environment": describe(changed) or None,
                    "link": links.commit(address, mark.revision),
                }
                | {
                    "step": step and step.size,
                    "kind": step and step.kind,
                    "alert": step and step.alert,
                }
            )
    columns = [
        Column("when (UTC)", lambda row: moment(row["time"])),
        field("node"),
        Column(
            "revision", lambda row: short_revision(row["revision"]), link=lambda row: row["link"]
        ),
        Column("value", lambda row: quantity(row["value"], unit), right=True),
        Column("spread", lambda row: percent(row["spread"], "±{:.1%}"), right=True),
        Column("step", lambda row: percent(row["step"], "{:+.1%}"), right=True),
        Column(
            "run", lambda row: row["run"], True, link=lambda row: links.page("runs", run=row["run"])
        ),
        field("environment", "environment changed", wraps=True),
        field("doubt", wraps=True),
    ]
    return Sheet(rows, columns)


def environment_sheet(transaction: Transaction, node: str) -> Sheet:
    """Newest first."""
    known, rows = timeline.environments(transaction, node), []
    for at, (since, facts) in enumerate(known):
        first = ", ".join(f"{name} {fact}" for name, fact in facts.items())
        rows.append(
            {
                "since": since,
                "change": describe(differences(known[at - 1][1], facts)) if at else first,
            }
        )
    columns = [
        Column("since (UTC)", lambda row: moment(row["since"])),
        field("change", "environment", wraps=True),
    ]
    return Sheet(rows[::-1], columns)
