"""Results are indexed by revision and series, so a history's last commits are found at once."""

from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.drop_index("ix_results_revision_id", "results")
    op.create_index("ix_results_revision_id_series_id", "results", ["revision_id", "series_id"])
