"""Keeps apart results that share a case's name, but come from two Pythons or two programs.

An upgrade replaces one Python with the next, and the history goes on. Two that are in use side by
side are different things: the earlier keeps the case, and the other gets `CASE/python=3.13`.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from itertools import groupby
from typing import NamedTuple

from sqlalchemy import select, update

from benchfleet.agent.formats.entry import Entry
from benchfleet.agent.metrics import metric_named
from benchfleet.agent.names import MAX_NAME
from benchfleet.orchestrator.store import cases
from benchfleet.orchestrator.store import tables as db
from benchfleet.orchestrator.store.database import Transaction, batches, in_batches
from benchfleet.orchestrator.store.series import new_names

_ONE_PIPELINE = timedelta(hours=6)  # Two results of a revision this close are no upgrade.
_TURNS = 4  # A, B, A is an upgrade that was taken back; A, B, A, B is not.


class _Point(NamedTuple):
    result: int
    variant: str  # Empty where it is not on record.
    revision: int | None
    time: datetime
    in_history: bool
    value: float | None


def separate(transaction: Transaction, series: Sequence[int]) -> list[int]:
    """Move each variant that is in use beside another to a series of its own, and return those."""
    environments = transaction.execute(select(db.Environment.id, db.Environment.facts))
    variants = {number: variant for number, facts in environments if (variant := _variant(facts))}
    if len(set(variants.values())) < 2:
        return []
    made: list[int] = []
    own = (db.Result.revision_id, db.Result.measured_at, db.Result.in_history, db.Result.value)
    query = select(db.Result.id, db.Result.environment_id, *own)
    query = query.order_by(db.Result.measured_at, db.Result.id)
    for number in _mixed(transaction, series, variants):
        rows = transaction.execute(query.filter_by(series_id=number))
        points = [_Point(row.id, variants.get(row.environment_id, ""), *row[2:]) for row in rows]
        if moved := _separate_one(transaction, transaction.get_one(db.Series, number), points):
            cases.refresh_latest(transaction, [number, *moved])
            made += moved
    return made


def _variant(facts: Mapping[str, str]) -> str | None:
    if "kernels" in facts:  # A built-in case's name is fixed, and its time is in compiled code.
        return None
    if python := facts.get("python"):
        minor = re.sub(r"(\d+\.\d+).*", r"\1", python)
        return f"python={minor.replace(' ', '')}"
    return f"program={facts['program']}" if "program" in facts else None


def _mixed(
    transaction: Transaction, series: Sequence[int], variants: Mapping[int, str]
) -> list[int]:
    """Return the series that have results of more than one variant."""
    found = defaultdict[int, set[str]](set)
    pairs = select(db.Result.series_id, db.Result.environment_id).distinct()
    pairs = pairs.join(db.Series, db.Result.series_id == db.Series.id)
    pairs = pairs.join(db.Case).where(db.Case.op.is_(None))
    for number, environment in in_batches(transaction, pairs, db.Series.id, series):
        if environment in variants:
            found[number].add(variants[environment])
    return [number for number, own in found.items() if len(own) > 1]


def _separate_one(
    transaction: Transaction, series: db.Series, points: Sequence[_Point]
) -> list[int]:
    case, kept, made = transaction.get_one(db.Case, series.case_id), list[str](), []
    where = series.node_id, series.cpu_id, series.device_id
    project = transaction.get_one(db.Project, case.project_id)
    own = transaction.get_one(db.Metric, series.metric_id)
    metric = metric_named(own.name, own.unit, own.better)
    renamed = new_names(transaction, project.name)
    for variant in _by_claim(points):
        name = f"{case.name[: MAX_NAME - len(variant) - 1]}/{variant}"
        name = renamed.get(name, name)
        existing = select(db.Series.id).join(db.Case).where(db.Series.node_id == series.node_id)
        existing = existing.where(db.Case.project_id == case.project_id, db.Case.name == name)
        beside = any(_side_by_side(points, variant, other) for other in kept)
        if name == case.name or not (kept and (beside or transaction.scalar(existing))):
            kept.append(variant)
            continue
        entry = Entry(name, metric=metric, suite=case.suite, params=case.params)
        stored = cases.metric_for(transaction, project, entry)
        made.append(cases.series_ids(transaction, [stored], where)[stored.id])
        for batch in batches([point.result for point in points if point.variant == variant]):
            moved = update(db.Result).where(db.Result.id.in_(batch)).values(series_id=made[-1])
            transaction.execute(moved.execution_options(synchronize_session=False))
    return made


def _by_claim(points: Sequence[_Point]) -> list[str]:
    """Return the variants in order of their claim to the case's name.

    That is their age; or, after results whose variant is not on record, their nearness to those.
    """
    firsts = {point.variant: point.value or 0 for point in reversed(points) if point.variant}
    ordered = list(dict.fromkeys(point.variant for point in points if point.variant))
    if unknown := [point.value for point in points if point.value and not point.variant]:
        ordered.sort(key=lambda variant: abs(firsts[variant] - unknown[-1]))
    return ordered


def _side_by_side(points: Sequence[_Point], *variants: str) -> bool:
    """Return whether two variants take turns, or both measured a revision at about one time."""
    own = [point for point in points if point.variant in variants and point.in_history]
    if len(list(groupby(point.variant for point in own))) >= _TURNS:
        return True
    last: dict[int, _Point] = {}
    for point in own:
        if point.revision is not None:
            earlier, last[point.revision] = last.get(point.revision, point), point
            if earlier.variant != point.variant and point.time - earlier.time < _ONE_PIPELINE:
                return True
    return False
