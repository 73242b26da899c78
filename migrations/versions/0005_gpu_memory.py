"""The memory of each node's largest GPU."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("nodes", sa.Column("gpu_memory_bytes", sa.BigInteger()))
