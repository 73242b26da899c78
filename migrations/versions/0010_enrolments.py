"""Nodes that `nodes add` has enrolled, and what the server tells their agents."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.create_table(
        "enrolments",
        sa.Column("node_id", sa.Integer, nullable=False),
        sa.Column("address", sa.Text, nullable=False),
        sa.Column("settings", sa.JSON, nullable=False),
        sa.Column("absence", sa.JSON),
        sa.ForeignKeyConstraint(["node_id"], ["nodes.id"], name="fk_enrolments_node_id"),
        sa.PrimaryKeyConstraint("node_id", name="pk_enrolments"),
    )
    op.add_column("leases", sa.Column("details", sa.JSON))
