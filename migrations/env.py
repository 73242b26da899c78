"""Alembic's entry point: migrates the connection that it is handed."""

from alembic import context

from benchfleet.orchestrator.store.tables import Base

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Base.metadata,
    render_as_batch=True,  # SQLite alters a table by copying it.
)
context.run_migrations()
