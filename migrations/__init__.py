"""Alembic migrations. `orchestrator.store.schema` runs them."""
