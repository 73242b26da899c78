"""Keeps apart results that share a case's name, but come from two toolchains or two programs.

An upgrade replaces one toolchain with the next, and the history goes on. Two that are in use side
by side are different things: the earlier keeps the case, and the other gets a name such as
`CASE/python=3.13` or `CASE/cc=clang`.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from sqlalchemy import select, update

from benchfleet.agent.names import MAX_NAME
from benchfleet.orchestrator.model.ordering import in_order
from benchfleet.orchestrator.model.toolchains import Facet, Labels, differing
from benchfleet.orchestrator.store import cases, nodes
from benchfleet.orchestrator.store import tables as db
from benchfleet.orchestrator.store.database import Transaction, batches, in_batches
from benchfleet.orchestrator.store.runs import OPEN
from benchfleet.orchestrator.store.series import new_names

_ONE_PIPELINE = timedelta(hours=6)  # Two results of a revision this close are no upgrade.
_TURNS_OF_RELEASES = 4  # A, B, A is an upgrade that was taken back; A, B, A, B is not.
_TURNS_OF_KINDS = 3


class _Point(NamedTuple):
    result: int
    labels: Labels
    run: int
    revision: int | None
    measured_at: datetime
    in_history: bool
    value: float | None
    position: int | None  # Of its revision, in commit order.


def separate(transaction: Transaction, series: Sequence[int]) -> list[int]:
    """Move each variant that is in use beside another to a series of its own, and return those."""
    labels = nodes.toolchain_labels(transaction)
    if not differing(labels.values()):
        return []
    made, due = list[int](), _mixed(transaction, series, labels)
    while due:  # A series that was parted by one facet may have to be parted by another.
        number = due.pop()
        points = _points(transaction, number, labels)
        if moved := _Parting(transaction, number, points).part():
            cases.refresh_latest(transaction, [number, *moved])
            made += moved
            due += [number, *moved]
    return sorted(set(made))


def _mixed(
    transaction: Transaction, series: Sequence[int], labels: Mapping[int, Labels]
) -> list[int]:
    """Return the series that have results of more than one variant."""
    found = defaultdict[int, list[Labels]](list)
    pairs = select(db.Result.series_id, db.Result.environment_id).distinct()
    pairs = pairs.join(db.Series, db.Result.series_id == db.Series.id)
    pairs = pairs.join(db.Case).where(db.Case.op.is_(None))
    for number, environment in in_batches(transaction, pairs, db.Series.id, series):
        found[number].append(labels.get(environment, {}))
    return [number for number, seen in found.items() if len(seen) > 1 and differing(seen)]


def _points(transaction: Transaction, series: int, labels: Mapping[int, Labels]) -> list[_Point]:
    """Return a series' results, oldest first, but for those to which a run is still adding."""
    query = select(db.Result.id, db.Result.environment_id, db.Result.run_id, db.Result.revision_id)
    query = query.add_columns(db.Result.measured_at, db.Result.in_history, db.Result.value)
    query = query.add_columns(db.Revision.position)
    query = query.outerjoin(db.Revision, db.Result.revision_id == db.Revision.id)
    query = query.join(db.Run, db.Result.run_id == db.Run.id).where(db.Run.state.not_in(OPEN))
    query = query.where(db.Result.series_id == series).order_by(db.Result.measured_at, db.Result.id)
    rows: Any = transaction.execute(query)
    return [_Point(row.id, labels.get(row.environment_id, {}), *row[2:]) for row in rows]


class _Parting:
    """Parts one series."""

    def __init__(self, transaction: Transaction, series: int, points: Sequence[_Point]) -> None:
        self._transaction, self._points = transaction, points
        self._series = transaction.get_one(db.Series, series)
        self._case = transaction.get_one(db.Case, self._series.case_id)
        project = transaction.get_one(db.Project, self._case.project_id)
        self._renamed = new_names(transaction, project.name)

    def part(self) -> list[int]:
        """Move the results that one facet sets apart, and return the series that got them.

        A variant that has a series goes there first, whatever else has changed in it meanwhile.
        """
        facets = differing([point.labels for point in self._points])
        for choose in (self._with_a_series, self._beside_another):
            for facet in facets:
                chosen = choose(facet, _by_claim(self._points, facet))
                leaving = [label for label in chosen if self._name(facet, label) != self._case.name]
                if leaving:
                    return [self._move(facet, label) for label in leaving]
        return []

    def _name(self, facet: Facet, label: str) -> str:
        ending = f"/{facet.fact}={label}"[: MAX_NAME // 2]
        name = self._case.name[: MAX_NAME - len(ending)] + ending
        return self._renamed.get(name, name)

    def _with_a_series(self, facet: Facet, labels: Sequence[str]) -> list[str]:
        query = select(db.Series.id).join(db.Case).where(db.Series.node_id == self._series.node_id)
        query = query.where(db.Case.project_id == self._case.project_id)
        return [
            label
            for label in labels[1:]
            if self._transaction.scalar(query.where(db.Case.name == self._name(facet, label)))
        ]

    def _beside_another(self, facet: Facet, labels: Sequence[str]) -> list[str]:
        staying = list[str]()
        for label in labels:
            if not any(_side_by_side(self._points, facet, label, other) for other in staying):
                staying.append(label)
        return [label for label in labels if label not in staying]

    def _move(self, facet: Facet, label: str) -> int:
        target = cases.series_under(self._transaction, self._series, self._name(facet, label))
        results = [point.result for point in self._points if point.labels.get(facet) == label]
        for batch in batches(results):
            moved = update(db.Result).where(db.Result.id.in_(batch)).values(series_id=target)
            self._transaction.execute(moved.execution_options(synchronize_session=False))
        return target


def _by_claim(points: Sequence[_Point], facet: Facet) -> list[str]:
    """Return the labels in order of their claim to the case's name.

    That is their age; or, after results whose label is not on record, their nearness to those.
    """
    firsts: dict[str, float] = {}
    for point in sorted(points, key=lambda point: not point.in_history):
        if facet in point.labels:
            firsts.setdefault(point.labels[facet], point.value or 0)
    if unknown := [point.value for point in points if point.value and facet not in point.labels]:
        return sorted(firsts, key=lambda label: abs(firsts[label] - unknown[-1]))
    return list(firsts)


def _side_by_side(points: Sequence[_Point], facet: Facet, *labels: str) -> bool:
    """Return whether two variants take turns, or measure the same things."""
    both = [point for point in points if point.labels.get(facet) in labels]
    # Turns count in the history's order, since an old commit may pin an old toolchain.
    history = in_order(point for point in both if point.in_history)
    turns = groupby(point.labels[facet] for point in history)
    if len(list(turns)) >= (_TURNS_OF_RELEASES if facet.is_release else _TURNS_OF_KINDS):
        return True
    by_subject = defaultdict(list)
    for point in both:  # A release that is tried on a dirty tree is not yet in use.
        by_subject[point.revision, point.in_history or not facet.is_release].append(point)
    shared_revisions = set()
    for (revision, _), alike in by_subject.items():
        for earlier, later in pairwise(alike):
            if earlier.labels[facet] == later.labels[facet]:
                continue
            at_once = later.measured_at - earlier.measured_at < _ONE_PIPELINE
            if revision is None:
                if at_once and (
                    earlier.run == later.run or earlier.measured_at == later.measured_at
                ):
                    return True
            elif at_once or not facet.is_release:
                return True
            else:
                shared_revisions.add(revision)
    return len(shared_revisions) > 1  # After an upgrade, the last commit is often measured again.
