"""A job can have profiles, which explain its verdicts."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "explanations",
        sa.Column("job_id", sa.Integer()),
        sa.Column("case_name", sa.Text()),
        sa.Column("metric", sa.Text()),
        sa.Column("findings", sa.JSON(), nullable=False),
        sa.Column("stacks", sa.JSON()),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name="fk_explanations_job_id"),
        sa.PrimaryKeyConstraint("job_id", "case_name", "metric", name="pk_explanations"),
    )
