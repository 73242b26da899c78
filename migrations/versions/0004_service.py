"""Tokens, the audit log, who submitted each run, and the investigations of alerts."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_MOMENT = sa.DateTime(timezone=True)


def upgrade() -> None:
    paired: sa.Column[bool] = sa.Column(
        "paired", sa.Boolean(), nullable=False, server_default=sa.false()
    )
    op.add_column("changes", paired)
    op.create_table(
        "investigations",
        sa.Column("alert_id", sa.Integer()),
        sa.Column("findings", sa.JSON(), nullable=False),
        sa.Column("announced", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["alert_id"], ["alerts.id"], name="fk_investigations_alert_id"),
        sa.PrimaryKeyConstraint("alert_id", name="pk_investigations"),
    )
    op.create_table(
        "tokens",
        sa.Column("hash", sa.Text()),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("projects", sa.JSON(), nullable=False),
        sa.Column("created_at", _MOMENT, nullable=False),
        sa.Column("expires_at", _MOMENT),
        sa.Column("revoked_at", _MOMENT),
        sa.PrimaryKeyConstraint("hash", name="pk_tokens"),
    )
    op.create_table(
        "submitters",
        sa.Column("run_id", sa.Integer()),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_submitters_run_id"),
        sa.PrimaryKeyConstraint("run_id", name="pk_submitters"),
    )
    op.create_index("ix_submitters_actor", "submitters", ["actor"])
    op.create_table(
        "actions",
        sa.Column("id", sa.Integer()),
        sa.Column("time", _MOMENT, nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("summary", sa.Text(), nullable=False),
        sa.Column("request_key", sa.Text()),
        sa.Column("request_hash", sa.Text()),
        sa.Column("answer", sa.Text()),
        sa.PrimaryKeyConstraint("id", name="pk_actions"),
        sa.UniqueConstraint("actor", "request_key", name="uq_actions_actor_request_key"),
    )
