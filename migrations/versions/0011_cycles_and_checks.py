"""Results gain the core's clock, and nodes the verdicts of `check`."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

_VIEW = """
CREATE VIEW result_cycles AS
SELECT result_history.*, results.clock_hz, results.estimated_cycles
FROM result_history JOIN results ON results.id = result_history.result_id
WHERE results.estimated_cycles IS NOT NULL
"""


def upgrade() -> None:
    op.add_column("results", sa.Column("clock_hz", sa.Double))
    op.add_column("results", sa.Column("estimated_cycles", sa.Double))
    op.add_column("results", sa.Column("round_cycles", sa.JSON))
    in_cycles = sa.Column("in_cycles", sa.Boolean, nullable=False, server_default=sa.false())
    op.add_column("changes", in_cycles)
    op.add_column("jobs", sa.Column("meeting", sa.JSON))
    op.add_column("nodes", sa.Column("drained_for", sa.Text))
    op.create_table(
        "checks",
        sa.Column("job_id", sa.Integer, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("verdict", sa.Text),
        sa.Column("standing", sa.JSON),
        sa.Column("typical", sa.JSON),
        sa.Column("readings", sa.JSON, nullable=False),
        sa.Column("findings", sa.JSON),
        sa.Column("past", sa.JSON),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name="fk_checks_job_id"),
        sa.PrimaryKeyConstraint("job_id", "kind", name="pk_checks"),
    )
    op.execute(_VIEW)
