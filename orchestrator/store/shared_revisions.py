"""Finds results of the same code, where machines' latest results are of different revisions."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence

from sqlalchemy import select

from benchfleet.orchestrator.model.ordering import in_order
from benchfleet.orchestrator.model.results import Result
from benchfleet.orchestrator.store import results
from benchfleet.orchestrator.store import tables as db
from benchfleet.orchestrator.store.database import Transaction

Group = Sequence[Result]  # The latest results of some series that are to be compared.

_MOST_AT_ONCE = 256  # Revisions in one query.


def of_case(result: Result) -> Hashable:
    return result.case, result.metric.name


def align(
    transaction: Transaction,
    latest: Sequence[Result],
    group_by: Callable[[Result], Hashable] = of_case,
) -> list[Result]:
    """Take each group of a project's results back to the latest revision that two of them share.

    A series that never measured that revision keeps its latest result. In the answer, each
    project's results go from the oldest revision to the latest, after any that are in no history.
    """
    by_project = defaultdict(list)
    for result in latest:
        by_project[result.project].append(result)
    aligned = []
    for project, found in by_project.items():
        places: dict[str | None, int] = {}
        if len({result.revision for result in found}) > 1:
            revisions = _revisions(transaction, project)
            places = {name: place for place, name in enumerate(revisions)}
            groups = defaultdict(list)
            for result in found:
                if result.revision and result.in_history:
                    groups[group_by(result)].append(result)
            wanted = _shared(transaction, list(groups.values()), list(revisions.values()), places)
            earlier = _read(transaction, project, wanted, list(revisions))
            found = [earlier.get(result.series, result) for result in found]
        aligned += sorted(found, key=lambda row: (row.in_history, places.get(row.revision, -1)))
    return aligned


def _revisions(transaction: Transaction, project: str) -> dict[str, int]:
    """Return the id of each of a project's revisions, from the oldest to the latest."""
    measured_at = db.Revision.first_measured_at.label("measured_at")
    query = select(db.Revision.name, db.Revision.id, db.Revision.position, measured_at)
    query = query.join(db.Project).where(db.Project.name == project).order_by(db.Revision.id)
    return {row.name: row.id for row in in_order(transaction.execute(query).all())}


def _shared(
    transaction: Transaction,
    groups: Sequence[Group],
    revision_ids: Sequence[int],
    places: Mapping[str | None, int],
) -> Iterator[tuple[int, Result]]:
    """Yield each result that must give way to an earlier one, after the place of that revision."""
    searching, end = [], 0
    for group in (group for group in groups if group[1:]):
        *_, second, newest = sorted(places[result.revision] for result in group)
        if second < newest:  # Or else two share the newest revision, and no history is read.
            searching.append(group)
            end = max(end, second + 1)
    size = 1  # The first revision that is tried is usually the answer.
    while searching and end:
        start = max(0, end - size)
        nodes = {result.node for group in searching for result in group}
        measured = _series_by_revision(transaction, revision_ids[start:end], nodes)
        for place in reversed(range(start, end)):
            present, unsettled = measured[revision_ids[place]], []
            for group in searching:
                sharing = [result for result in group if result.series in present]
                if sharing[1:]:
                    yield from ((place, row) for row in sharing if places[row.revision] != place)
                else:
                    unsettled.append(group)
            searching = unsettled
        end, size = start, min(4 * size, _MOST_AT_ONCE)


def _series_by_revision(
    transaction: Transaction, revision_ids: Sequence[int], nodes: set[str]
) -> dict[int | None, set[int]]:
    query = select(db.Result.revision_id, db.Result.series_id).join(db.Series).join(db.Node)
    query = query.where(db.Result.revision_id.in_(revision_ids), db.Result.in_history)
    found = defaultdict(set)
    for revision, series in transaction.execute(query.where(db.Node.name.in_(nodes))):
        found[revision].add(series)
    return found


def _read(
    transaction: Transaction,
    project: str,
    wanted: Iterator[tuple[int, Result]],
    revisions: Sequence[str],
) -> dict[int, Result]:
    """Return, by series, the last result that each wanted series has of its revision."""
    by_revision = defaultdict(list)
    for place, result in wanted:
        by_revision[revisions[place]].append(result)
    earlier: dict[int, Result] = {}
    for revision, replaced in by_revision.items():
        earlier |= at_revision(transaction, project, revision, replaced)
    return earlier


def at_revision(
    transaction: Transaction, project: str, revision: str, latest: Sequence[Result]
) -> dict[int, Result]:
    """Return, by series, the last result of a revision in the series of these results."""
    series, nodes = {row.series for row in latest}, {row.node for row in latest}
    metrics = sorted({row.metric.name for row in latest})
    found = results.find(transaction, (), metrics, nodes=nodes, project=project, revision=revision)
    return {row.series: row for row in found if row.series in series and row.in_history}
