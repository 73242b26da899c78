"""A case has metrics, each with its own unit, direction and series. Results can have attachments.

Every stored case gets one metric, under the case's own id.
"""

import re
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

# What counted as a rate, and as bytes, when this was written. It must not follow later versions.
_RATE = re.compile(
    r".*(/|\bper )\s*([pnuμµm]?s(ecs?)?|\w*seconds?|min|minutes?|h|hours?)"
    r"|[kmg]?hz|[fqrt]ps|i?ops|mips|.*(flops|bps)",
    re.IGNORECASE,
)
_BYTES = re.compile(r"[kKMGT]?i?(B|(?i:bytes?))")
_LATEST = """VIEW {name} AS
SELECT projects.name AS project, cases.name AS case_name, cases.suite, cases.op, cases.dtype,
       nodes.name AS node, cpus.id AS cpu_id, cpus.key AS cpu, cpus.name AS cpu_name, cpus.arch,
       devices.name AS device,
       results.run_id, results.measured_at, results.status, results.reason, results.doubt,
       results.threads, results.value, metrics.unit, results.spread,
       results.bytes_per_s, results.elements_per_s, results.flop_per_s, results.op_per_s{more}
FROM series
JOIN results ON results.id = series.latest_result_id
JOIN metrics ON metrics.id = series.metric_id
JOIN cases ON cases.id = series.case_id
JOIN projects ON projects.id = cases.project_id
JOIN nodes ON nodes.id = series.node_id
LEFT JOIN cpus ON cpus.id = series.cpu_id
LEFT JOIN devices ON devices.id = series.device_id
"""


def upgrade() -> None:
    on_sqlite = op.get_bind().dialect.name == "sqlite"
    if on_sqlite:  # It alters a table by making it anew, which views must not notice.
        op.execute("PRAGMA legacy_alter_table = ON")
        op.execute("DROP VIEW latest_results")
    _add_metrics()
    if not on_sqlite:
        op.execute("SELECT setval('metrics_id_seq', max(id)) FROM metrics")
    _series_by_metric()
    _trials_by_metric()
    op.create_table(
        "attachments",
        sa.Column("result_id", sa.BigInteger().with_variant(sa.Integer(), "sqlite")),
        sa.Column("name", sa.Text()),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["result_id"], ["results.id"], name="fk_attachments_result_id"),
        sa.PrimaryKeyConstraint("result_id", "name", name="pk_attachments"),
    )
    # Replacing the view keeps the grants on it, and the users' own views that rest on it.
    first = _LATEST.format(name="latest_results", more="") + "WHERE metrics.is_first"
    op.execute(f"CREATE {first}" if on_sqlite else f"CREATE OR REPLACE {first}")
    more = ", metrics.name AS metric, metrics.better"
    op.execute("CREATE " + _LATEST.format(name="latest_metrics", more=more))
    with op.batch_alter_table("cases") as cases:
        cases.drop_column("unit")
        cases.drop_column("better")
    if on_sqlite:
        op.execute("PRAGMA legacy_alter_table = OFF")


def _metric(unit: str, better: str) -> dict[str, str]:
    name = "throughput" if _RATE.fullmatch(unit) else "size" if _BYTES.fullmatch(unit) else "value"
    return {"name": "time" if unit == "s" else name, "unit": unit, "better": better}


def _add_metrics() -> None:
    metrics = op.create_table(
        "metrics",
        sa.Column("id", sa.Integer()),
        sa.Column("case_id", sa.Integer(), nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("name", "unit", "better")),
        sa.Column("is_first", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["case_id"], ["cases.id"], name="fk_metrics_case_id"),
        sa.PrimaryKeyConstraint("id", name="pk_metrics"),
        sa.UniqueConstraint("case_id", "name", name="uq_metrics_case_id_name"),
    )
    cases = op.get_bind().execute(sa.text("SELECT id, unit, better FROM cases")).all()
    rows = [{"id": case, "case_id": case, **_metric(unit, better)} for case, unit, better in cases]
    op.bulk_insert(metrics, [row | {"is_first": True} for row in rows])


def _series_by_metric() -> None:
    op.drop_index("uq_series", "series")
    op.add_column("series", sa.Column("metric_id", sa.Integer()))
    op.execute("UPDATE series SET metric_id = case_id")
    with op.batch_alter_table("series") as series:
        series.alter_column("metric_id", nullable=False)
        series.create_foreign_key("fk_series_metric_id", "metrics", ["metric_id"], ["id"])
    hardware = [sa.text("coalesce(cpu_id, 0)"), sa.text("coalesce(device_id, 0)")]
    op.create_index("uq_series", "series", ["metric_id", "node_id", *hardware], unique=True)
    op.create_index("ix_series_case_id", "series", ["case_id"])


def _with_metrics(case: dict[str, Any]) -> dict[str, Any]:
    """Give a listed case, as a trial or a plan holds it, a metric for its unit and direction."""
    metric = _metric(case.pop("unit"), case.pop("better"))
    metric["summary"] = "least" if metric["unit"] == "s" else "median"
    return case | {"metrics": [metric]}


def _trials_by_metric() -> None:
    op.add_column("trials", sa.Column("metric", sa.Text()))
    key = sa.column("job_id", sa.Integer), sa.column("case_name", sa.Text)
    trials = sa.table("trials", *key, sa.column("metric"), sa.column("pairs", sa.JSON))
    jobs = sa.table("jobs", sa.column("id"), sa.column("state"), sa.column("plan", sa.JSON))
    connection = op.get_bind()
    for job, name, trial in connection.execute(sa.select(*key, trials.c.pairs)).all():
        sides = {side: _with_metrics(trial[side]) for side in ("base", "head") if trial[side]}
        metric = [*sides.values()][-1]["metrics"][0]
        trial |= sides | {"metric": metric, "failure": trial.pop("trouble")}
        row = trials.update().filter_by(job_id=job, case_name=name)
        connection.execute(row.values(metric=metric["name"], pairs=trial))
    with op.batch_alter_table("trials") as table:
        table.alter_column("metric", nullable=False)
        table.drop_constraint("pk_trials")
        table.create_primary_key("pk_trials", ["job_id", "case_name", "metric"])
    unfinished = sa.select(jobs.c.id, jobs.c.plan).where(jobs.c.state.in_(("queued", "running")))
    for job, plan in connection.execute(unfinished).all():
        if plan and "listed" in plan:
            plan["listed"] = {name: _with_metrics(case) for name, case in plan["listed"].items()}
            connection.execute(jobs.update().filter_by(id=job).values(plan=plan))
