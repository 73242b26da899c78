"""Gives stored revisions their places in commit order, once those become known."""

from collections.abc import Callable

from sqlalchemy import select, update

from benchfleet.orchestrator.store import tables as db
from benchfleet.orchestrator.store.cases import refresh_latest
from benchfleet.orchestrator.store.database import Transaction, in_batches, visible


def fill_in(
    transaction: Transaction, project: str, position_of: Callable[[str], int | None]
) -> list[int]:
    """Place a project's revisions that have no position yet, and return their results' series."""
    query = select(db.Revision.id, db.Revision.name).filter_by(position=None).join(db.Project)
    unplaced = transaction.execute(query.where(db.Project.name == project, visible(transaction)))
    rows = [
        {"id": revision, "position": position}
        for revision, name in unplaced.all()
        if (position := position_of(name))
    ]
    if not rows:
        return []
    transaction.execute(update(db.Revision), rows)
    revisions, of_results = [row["id"] for row in rows], select(db.Result.series_id).distinct()
    found = in_batches(transaction, of_results, db.Result.revision_id, revisions)
    refresh_latest(transaction, reordered := sorted({series for (series,) in found}))
    return reordered
