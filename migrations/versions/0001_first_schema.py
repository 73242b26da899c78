"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

MOMENT = sa.DateTime(timezone=True)
BIG_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

LATEST_RESULTS = """
CREATE VIEW latest_results AS
SELECT projects.name AS project, cases.name AS case_name, cases.suite, cases.op, cases.dtype,
       nodes.name AS node, cpus.id AS cpu_id, cpus.key AS cpu, cpus.name AS cpu_name, cpus.arch,
       devices.name AS device,
       results.run_id, results.measured_at, results.status, results.reason, results.doubt,
       results.threads, results.value, cases.unit, results.spread,
       results.bytes_per_s, results.elements_per_s, results.flop_per_s, results.op_per_s
FROM series
JOIN results ON results.id = series.latest_result_id
JOIN cases ON cases.id = series.case_id
JOIN projects ON projects.id = cases.project_id
JOIN nodes ON nodes.id = series.node_id
LEFT JOIN cpus ON cpus.id = series.cpu_id
LEFT JOIN devices ON devices.id = series.device_id
"""

RESULTS_BY_FEATURE = """
CREATE VIEW results_by_feature AS
SELECT cpu_features.feature, latest_results.*
FROM latest_results JOIN cpu_features ON cpu_features.cpu_id = latest_results.cpu_id
"""


def upgrade() -> None:
    op.create_table(
        "cpus",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("arch", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("microarchitecture", sa.Text()),
        sa.Column("cores", sa.Integer()),
        sa.Column("core_types", sa.JSON(), nullable=False),
        sa.Column("flags", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_cpus"),
        sa.UniqueConstraint("key", name="uq_cpus_key"),
    )
    op.create_table(
        "devices",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_devices"),
        sa.UniqueConstraint("key", name="uq_devices_key"),
    )
    op.create_table(
        "environments",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("facts", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_environments"),
        sa.UniqueConstraint("key", name="uq_environments_key"),
    )
    op.create_table(
        "leases",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("holder", sa.Text(), nullable=False),
        sa.Column("expires_at", MOMENT, nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_leases"),
    )
    op.create_table(
        "projects",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("main_branch", sa.Text()),
        sa.Column("web_address", sa.Text()),
        sa.PrimaryKeyConstraint("id", name="pk_projects"),
        sa.UniqueConstraint("name", name="uq_projects_name"),
    )
    op.create_table(
        "schedules",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("cron", sa.Text(), nullable=False),
        sa.Column("timezone", sa.Text(), nullable=False),
        sa.Column("request", sa.JSON(), nullable=False),
        sa.Column("next_at", MOMENT),
        sa.PrimaryKeyConstraint("name", name="pk_schedules"),
    )
    op.create_table(
        "snapshots",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("archive", sa.LargeBinary(), nullable=False),
        sa.Column("used_at", MOMENT, nullable=False),
        sa.PrimaryKeyConstraint("key", name="pk_snapshots"),
    )
    op.create_table(
        "alerts",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("project_id", sa.Integer(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("axis", sa.Text(), nullable=False),
        sa.Column("since", sa.Double(), nullable=False),
        sa.Column("until", sa.Double(), nullable=False),
        sa.Column("decision", sa.Text()),
        sa.Column("notes", sa.JSON(), nullable=False),
        sa.Column("created_at", MOMENT, nullable=False),
        sa.Column("notified_at", MOMENT),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_alerts_project_id"),
        sa.PrimaryKeyConstraint("id", name="pk_alerts"),
    )
    op.create_index("ix_alerts_project_id_kind_until", "alerts", ["project_id", "kind", "until"])
    op.create_table(
        "cases",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("project_id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("suite", sa.Text(), nullable=False),
        sa.Column("op", sa.Text()),
        sa.Column("dtype", sa.Text()),
        sa.Column("params", sa.JSON(), nullable=False),
        sa.Column("unit", sa.Text(), nullable=False),
        sa.Column("better", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_cases_project_id"),
        sa.PrimaryKeyConstraint("id", name="pk_cases"),
        sa.UniqueConstraint("project_id", "name", name="uq_cases_project_id_name"),
    )
    op.create_table(
        "cpu_features",
        sa.Column("cpu_id", sa.Integer(), nullable=False),
        sa.Column("feature", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["cpu_id"], ["cpus.id"], name="fk_cpu_features_cpu_id"),
        sa.PrimaryKeyConstraint("cpu_id", "feature", name="pk_cpu_features"),
    )
    op.create_index("ix_cpu_features_feature", "cpu_features", ["feature"])
    op.create_table(
        "nodes",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("cpu_id", sa.Integer()),
        sa.Column("environment_id", sa.Integer()),
        sa.Column("os", sa.Text()),
        sa.Column("memory_bytes", sa.BigInteger()),
        sa.Column("usable_cores", sa.JSON(), nullable=False),
        sa.Column("numa_nodes", sa.Integer(), nullable=False),
        sa.Column("labels", sa.JSON(), nullable=False),
        sa.Column("in_fleet", sa.Boolean(), nullable=False),
        sa.Column("online", sa.Boolean(), nullable=False),
        sa.Column("mode", sa.Text(), nullable=False),
        sa.Column("seen_at", MOMENT),
        sa.Column("allow_projects", sa.Boolean(), nullable=False),
        sa.Column("gpus", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["cpu_id"], ["cpus.id"], name="fk_nodes_cpu_id"),
        sa.ForeignKeyConstraint(
            ["environment_id"], ["environments.id"], name="fk_nodes_environment_id"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_nodes"),
        sa.UniqueConstraint("name", name="uq_nodes_name"),
    )
    op.create_table(
        "revisions",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("project_id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("branch", sa.Text()),
        sa.Column("position", sa.BigInteger()),
        sa.Column("first_measured_at", MOMENT, nullable=False),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_revisions_project_id"),
        sa.PrimaryKeyConstraint("id", name="pk_revisions"),
        sa.UniqueConstraint("project_id", "name", name="uq_revisions_project_id_name"),
    )
    op.create_table(
        "former_names",
        sa.Column("case_id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["case_id"], ["cases.id"], name="fk_former_names_case_id"),
        sa.PrimaryKeyConstraint("case_id", "name", name="pk_former_names"),
    )
    op.create_table(
        "runs",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("project_id", sa.Integer(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.Column("request", sa.JSON(), nullable=False),
        sa.Column("local", sa.Boolean(), nullable=False),
        sa.Column("schedule", sa.Text()),
        sa.Column("revision_id", sa.Integer()),
        sa.Column("base_revision_id", sa.Integer()),
        sa.Column("file_hash", sa.Text()),
        sa.Column("created_at", MOMENT, nullable=False),
        sa.Column("finished_at", MOMENT),
        sa.ForeignKeyConstraint(
            ["base_revision_id"], ["revisions.id"], name="fk_runs_base_revision_id"
        ),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_runs_project_id"),
        sa.ForeignKeyConstraint(["revision_id"], ["revisions.id"], name="fk_runs_revision_id"),
        sa.PrimaryKeyConstraint("id", name="pk_runs"),
        sa.UniqueConstraint("file_hash", name="uq_runs_file_hash"),
    )
    op.create_index("ix_runs_schedule", "runs", ["schedule"])
    op.create_index("ix_runs_state", "runs", ["state"])
    op.create_table(
        "series",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("case_id", sa.Integer(), nullable=False),
        sa.Column("node_id", sa.Integer(), nullable=False),
        sa.Column("cpu_id", sa.Integer()),
        sa.Column("device_id", sa.Integer()),
        sa.Column("latest_result_id", sa.BigInteger()),
        sa.ForeignKeyConstraint(["case_id"], ["cases.id"], name="fk_series_case_id"),
        sa.ForeignKeyConstraint(["cpu_id"], ["cpus.id"], name="fk_series_cpu_id"),
        sa.ForeignKeyConstraint(["device_id"], ["devices.id"], name="fk_series_device_id"),
        sa.ForeignKeyConstraint(["node_id"], ["nodes.id"], name="fk_series_node_id"),
        sa.PrimaryKeyConstraint("id", name="pk_series"),
    )
    op.create_index("ix_series_node_id", "series", ["node_id"])
    op.create_table(
        "jobs",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("run_id", sa.Integer(), nullable=False),
        sa.Column("node_id", sa.Integer(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.Column("cpu_id", sa.Integer()),
        sa.Column("environment_id", sa.Integer()),
        sa.Column("plan", sa.JSON()),
        sa.Column("rounds_done", sa.Integer(), nullable=False),
        sa.Column("rounds_total", sa.Integer()),
        sa.Column("losses", sa.Integer(), nullable=False),
        sa.Column("served_at", MOMENT, nullable=False),
        sa.Column("waiting_since", MOMENT),
        sa.Column("put_off_since", MOMENT),
        sa.Column("not_before", MOMENT),
        sa.Column("log", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["cpu_id"], ["cpus.id"], name="fk_jobs_cpu_id"),
        sa.ForeignKeyConstraint(
            ["environment_id"], ["environments.id"], name="fk_jobs_environment_id"
        ),
        sa.ForeignKeyConstraint(["node_id"], ["nodes.id"], name="fk_jobs_node_id"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_jobs_run_id"),
        sa.PrimaryKeyConstraint("id", name="pk_jobs"),
        sa.UniqueConstraint("run_id", "node_id", name="uq_jobs_run_id_node_id"),
    )
    op.create_index("ix_jobs_node_id", "jobs", ["node_id"])
    op.create_index("ix_jobs_state", "jobs", ["state"])
    op.create_table(
        "results",
        sa.Column("id", BIG_ID, nullable=False),
        sa.Column("series_id", sa.Integer(), nullable=False),
        sa.Column("run_id", sa.Integer(), nullable=False),
        sa.Column("revision_id", sa.Integer()),
        sa.Column("environment_id", sa.Integer()),
        sa.Column("in_history", sa.Boolean(), nullable=False),
        sa.Column("measured_at", MOMENT, nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.Column("value", sa.Double()),
        sa.Column("spread", sa.Double()),
        sa.Column("round_values", sa.JSON()),
        sa.Column("doubtful_rounds", sa.Integer(), nullable=False),
        sa.Column("doubt", sa.Text()),
        sa.Column("threads", sa.Integer()),
        sa.Column("bytes_per_s", sa.Double()),
        sa.Column("elements_per_s", sa.Double()),
        sa.Column("flop_per_s", sa.Double()),
        sa.Column("op_per_s", sa.Double()),
        sa.Column("counters", sa.JSON()),
        sa.ForeignKeyConstraint(
            ["environment_id"], ["environments.id"], name="fk_results_environment_id"
        ),
        sa.ForeignKeyConstraint(["revision_id"], ["revisions.id"], name="fk_results_revision_id"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_results_run_id"),
        sa.ForeignKeyConstraint(["series_id"], ["series.id"], name="fk_results_series_id"),
        sa.PrimaryKeyConstraint("id", name="pk_results"),
    )
    op.create_index("ix_results_revision_id", "results", ["revision_id"])
    op.create_index("ix_results_run_id_series_id", "results", ["run_id", "series_id"])
    op.create_index("ix_results_series_id_measured_at", "results", ["series_id", "measured_at"])
    op.create_table(
        "changes",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("alert_id", sa.Integer(), nullable=False),
        sa.Column("series_id", sa.Integer(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("result_id", BIG_ID, nullable=False),
        sa.Column("before_id", BIG_ID, nullable=False),
        sa.Column("after_id", BIG_ID, nullable=False),
        sa.Column("since", sa.Double(), nullable=False),
        sa.Column("until", sa.Double(), nullable=False),
        sa.Column("size", sa.Double()),
        sa.Column("drift", sa.Boolean(), nullable=False),
        sa.Column("undone", sa.Boolean(), nullable=False),
        sa.Column("withdrawn", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["after_id"], ["results.id"], name="fk_changes_after_id"),
        sa.ForeignKeyConstraint(["alert_id"], ["alerts.id"], name="fk_changes_alert_id"),
        sa.ForeignKeyConstraint(["before_id"], ["results.id"], name="fk_changes_before_id"),
        sa.ForeignKeyConstraint(["result_id"], ["results.id"], name="fk_changes_result_id"),
        sa.ForeignKeyConstraint(["series_id"], ["series.id"], name="fk_changes_series_id"),
        sa.PrimaryKeyConstraint("id", name="pk_changes"),
    )
    op.create_index("ix_changes_alert_id", "changes", ["alert_id"])
    op.create_index("ix_changes_series_id", "changes", ["series_id"])
    op.create_table(
        "rounds",
        sa.Column("job_id", sa.Integer(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("node_id", sa.Integer(), nullable=False),
        sa.Column("started_at", MOMENT, nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.Column("stored_at", MOMENT, nullable=False),
        sa.Column("noise", sa.JSON()),
        sa.Column("doubt", sa.Text()),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name="fk_rounds_job_id"),
        sa.ForeignKeyConstraint(["node_id"], ["nodes.id"], name="fk_rounds_node_id"),
        sa.PrimaryKeyConstraint("job_id", "number", name="pk_rounds"),
    )
    op.create_index("ix_rounds_node_id_stored_at", "rounds", ["node_id", "stored_at"])
    op.create_table(
        "samples",
        sa.Column("result_id", BIG_ID, nullable=False),
        sa.Column("round", sa.Integer(), nullable=False),
        sa.Column("sample_values", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["result_id"], ["results.id"], name="fk_samples_result_id"),
        sa.PrimaryKeyConstraint("result_id", "round", name="pk_samples"),
    )
    op.create_table(
        "trials",
        sa.Column("job_id", sa.Integer(), nullable=False),
        sa.Column("case_name", sa.Text(), nullable=False),
        sa.Column("pairs", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name="fk_trials_job_id"),
        sa.PrimaryKeyConstraint("job_id", "case_name", name="pk_trials"),
    )
    op.create_index(
        "uq_series",
        "series",
        ["case_id", "node_id", sa.text("coalesce(cpu_id, 0)"), sa.text("coalesce(device_id, 0)")],
        unique=True,
    )
    op.execute(LATEST_RESULTS)
    op.execute(RESULTS_BY_FEATURE)
