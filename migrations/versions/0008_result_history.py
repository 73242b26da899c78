"""Each result's interval is stored, and the view `result_history` shows it."""

import math
from functools import cache
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

_AT_A_TIME = 20_000
_VIEW = """
CREATE VIEW result_history AS
SELECT projects.name AS project, cases.name AS case_name, cases.suite, cases.op, cases.dtype,
       metrics.name AS metric, metrics.is_first AS is_first_metric, metrics.better,
       nodes.name AS node, cpus.id AS cpu_id, cpus.key AS cpu, cpus.name AS cpu_name, cpus.arch,
       devices.name AS device, series.statistic, series.id AS series_id,
       revisions.name AS revision, revisions.position, results.run_id, results.id AS result_id,
       results.measured_at, results.status, results.reason, results.doubt, results.threads,
       results.value, metrics.unit, results.value / results.interval_ratio AS low,
       results.value * results.interval_ratio AS high, results.spread,
       results.bytes_per_s, results.elements_per_s, results.flop_per_s, results.op_per_s,
       results.environment_id, {facts} AS environment
FROM results
JOIN series ON series.id = results.series_id
JOIN metrics ON metrics.id = series.metric_id
JOIN cases ON cases.id = series.case_id
JOIN projects ON projects.id = cases.project_id
JOIN nodes ON nodes.id = series.node_id
LEFT JOIN cpus ON cpus.id = series.cpu_id
LEFT JOIN devices ON devices.id = series.device_id
LEFT JOIN revisions ON revisions.id = results.revision_id
LEFT JOIN environments ON environments.id = results.environment_id
WHERE results.in_history
"""


def upgrade() -> None:
    op.execute("ALTER TABLE results RENAME COLUMN margin TO interval_ratio")
    _fill_in_ratios()
    # PostgreSQL can group by jsonb, and not by json.
    on_sqlite = op.get_bind().dialect.name == "sqlite"
    op.execute(_VIEW.format(facts="environments.facts" + ("" if on_sqlite else "::jsonb")))


def _fill_in_ratios() -> None:
    """Turn each imported log ratio into a ratio, and work out the others from their rounds."""
    columns: list[sa.ColumnClause[Any]]
    columns = [sa.column("id"), sa.column("interval_ratio"), sa.column("round_values", sa.JSON())]
    results, connection, last = sa.table("results", *columns), op.get_bind(), 0
    has_either = results.c.interval_ratio.is_not(None) | results.c.round_values.is_not(None)
    query = results.select().where(has_either).order_by(results.c.id).limit(_AT_A_TIME)
    storing = sa.text("UPDATE results SET interval_ratio = :ratio WHERE id = :id")
    while rows := connection.execute(query.where(results.c.id > last)).all():
        margins = {number: given or _margin(rounds or []) for number, given, rounds in rows}
        ratios = [
            {"id": number, "ratio": math.exp(min(margin, 50))}
            for number, margin in margins.items()
            if margin
        ]
        if ratios:
            connection.execute(storing, ratios)
        last = rows[-1].id


def _margin(values: list[float]) -> float | None:
    """Return what model/intervals.py did when this was written. It must not follow later ones."""
    if len(values) < 2 or not all(0 < value < math.inf for value in values):
        return None
    logs = sorted(map(math.log, values))
    if len(logs) >= 5:
        lowest = max(logs[0], logs[1] - 2 * (logs[-1] - logs[1]) - 0.02)
        highest = min(logs[-1], logs[-2] + 2 * (logs[-2] - logs[0]) + 0.02)
        logs = [lowest, *logs[1:-1], highest]
    mean = sum(logs) / len(logs)
    variance = sum((log - mean) ** 2 for log in logs) / (len(logs) - 1)
    error = math.hypot(1.25 * math.sqrt(variance / len(logs)), 0.0075)
    return _t_quantile(len(logs) - 1) * math.sqrt(2) * error


@cache
def _t_quantile(freedom: int) -> float:
    from scipy.special import stdtrit  # Late: a new database needs none.

    return float(stdtrit(freedom, 0.95))
