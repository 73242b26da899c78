"""The revisions and the runs that have results, and so can be compared."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, func, select

from benchfleet.agent.errors import BadInput, NothingToCompare
from benchfleet.agent.names import is_hash
from benchfleet.orchestrator.model.options import USUAL_MAIN_BRANCHES
from benchfleet.orchestrator.model.ordering import in_order
from benchfleet.orchestrator.model.sides import Candidate
from benchfleet.orchestrator.store import tables as db
from benchfleet.orchestrator.store.database import Transaction, visible

_SHORTEST_HASH = 7  # Characters, as git shortens one.
_SAMPLED_NODES = 20


def _of_revision(*conditions: Any) -> ColumnElement[bool]:
    """Return whether a revision has results. A dirty tree's are not its revision's."""
    return _has_results(db.Result.revision_id == db.Revision.id, ~db.Result.dirty, *conditions)


def _of_run(*conditions: Any) -> ColumnElement[bool]:
    return _has_results(db.Result.run_id == db.Run.id, *conditions)


def _has_results(*conditions: Any) -> ColumnElement[bool]:
    # For EXISTS, PostgreSQL may choose to read every result.
    return select(db.Result.id).where(*conditions).limit(1).scalar_subquery().is_not(None)


def nodes_share_a_case(transaction: Transaction) -> bool:
    query = select(db.Series.metric_id).join(db.Case).join(db.Project).where(visible(transaction))
    query = query.group_by(db.Series.metric_id).having(func.count(db.Series.node_id.distinct()) > 1)
    return transaction.scalar(query.limit(1)) is not None


def projects(transaction: Transaction, what: str) -> list[str]:
    """Return the projects that have two "revisions" or "runs", the latest measured first."""
    if what == "runs":
        query = select(db.Project.name).join(db.Run).where(_of_run())
        latest = func.max(db.Run.created_at)
    else:
        query = select(db.Project.name).join(db.Revision).where(_of_revision())
        latest = func.max(db.Revision.first_measured_at)
    query = query.where(visible(transaction)).group_by(db.Project.name).having(func.count() > 1)
    return list(transaction.scalars(query.order_by(latest.desc(), db.Project.name)))


def revisions(transaction: Transaction, project: str) -> list[Candidate]:
    """Return a project's revisions, newest first."""
    feeds_history = _of_revision(db.Result.in_history).label("in_history")
    query = select(db.Revision.__table__, db.Project.main_branch, feeds_history).join(db.Project)
    query = query.where(db.Project.name == project, _of_revision(), visible(transaction))
    found = []
    for row in transaction.execute(query.order_by(db.Revision.id)):
        branch = row.branch
        if row.in_history and branch not in USUAL_MAIN_BRANCHES:  # It may have been merged since.
            branch = row.main_branch or branch or "main branch"
        facts = row.name, row.subject, branch, bool(row.in_history)
        found.append(Candidate(row.name, project, row.position, row.first_measured_at, *facts))
    return in_order(found)[::-1]


def runs(transaction: Transaction, project: str, also: Collection[int] = ()) -> list[Candidate]:
    """Return a project's runs, and `also` those with some numbers, newest first."""
    query = select(
        db.Run.id,
        db.Project.name.label("project"),
        db.Run.created_at.label("measured_at"),
        db.Revision.name.label("revision"),
        db.Revision.subject,
        func.coalesce(db.Run.schedule, db.Run.kind).label("origin"),
        _of_run(db.Result.in_history).label("in_history"),
    ).select_from(db.Run)
    query = query.join(db.Project, db.Run.project_id == db.Project.id)
    query = query.outerjoin(db.Revision, db.Run.revision_id == db.Revision.id)
    query = query.where((db.Project.name == project) | db.Run.id.in_(also))
    query = query.where(_of_run(), visible(transaction)).order_by(db.Run.id.desc())
    rows = (row._asdict() for row in transaction.execute(query))
    return [Candidate(str(row.pop("id")), position=None, **row) for row in rows]


def project_of_run(transaction: Transaction, number: int) -> str | None:
    query = select(db.Project.name).join(db.Run).where(db.Run.id == number, visible(transaction))
    return transaction.scalar(query)


def full_revisions(transaction: Transaction, name: str, project: str | None) -> dict[str, str]:
    """Return a revision's stored name in each project in which it has results.

    Either name may be the other's short hash.
    """
    alike: Any = db.Revision.name.startswith(name, autoescape=True)
    if is_hash(name):
        alike |= db.Revision.name.in_([name[:end] for end in range(_SHORTEST_HASH, len(name))])
    query = select(db.Project.name, db.Revision.name).join(db.Project)
    query = query.where(alike, _has_results(db.Result.revision_id == db.Revision.id))
    query = query.where(visible(transaction)).order_by(db.Project.name, db.Revision.name)
    rows = transaction.execute(query.where(db.Project.name == project) if project else query).all()
    by_project = defaultdict(list)
    for owner, stored in [row for row in rows if row[1] == name] or rows:
        by_project[owner].append(stored)
    if not by_project:
        where = f" of {project}" if project else ""
        raise NothingToCompare(f'no result{where} has the revision "{name}"')
    if several := next((names for names in by_project.values() if names[1:]), None):
        raise BadInput(f'"{name}" begins several revisions: {", ".join(several[:3])}')
    return {owner: stored for owner, (stored,) in by_project.items()}


def comparable(transaction: Transaction, what: str, side: Candidate) -> set[str]:
    """Return "revisions" or "runs" that have a case and a machine in common with this one.

    To stay quick on a long history, it follows only the oldest series on each of a few nodes.
    """
    oldest = select(func.min(db.Series.id)).join(db.Result, db.Result.series_id == db.Series.id)
    if what == "runs":
        oldest = oldest.where(db.Result.run_id == int(side.name))
        others: Any = select(db.Result.run_id)
    else:
        oldest = oldest.join(db.Revision).join(db.Project).where(~db.Result.dirty)
        oldest = oldest.where(db.Project.name == side.project, db.Revision.name == side.name)
        others = select(db.Revision.name).join(db.Result).where(~db.Result.dirty)
    oldest = oldest.group_by(db.Series.node_id).order_by(db.Series.node_id).limit(_SAMPLED_NODES)
    series = transaction.scalars(oldest).all()
    names = transaction.scalars(others.where(db.Result.series_id.in_(series)).distinct())
    return {str(name) for name in names} - {side.name}
