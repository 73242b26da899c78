"""The two sides of a comparison across a date, or across a fact of the environment."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

from benchfleet.agent.errors import BadInput, NothingToCompare
from benchfleet.agent.metrics import ALL
from benchfleet.orchestrator.analysis.grouping import grouped
from benchfleet.orchestrator.model.options import BUILT_IN, CompareOptions
from benchfleet.orchestrator.model.parameters import read_value
from benchfleet.orchestrator.model.results import Point, Result
from benchfleet.orchestrator.model.values import End
from benchfleet.orchestrator.model.wording import counted, name_some
from benchfleet.orchestrator.services.latest import code_name, matching_nodes
from benchfleet.orchestrator.store import history, nodes, results
from benchfleet.orchestrator.store.database import Transaction

_MOST = 5  # Results of one series on each side, whose median counts.
_AT_ONCE = timedelta(hours=1)  # Results without a revision belong together within this time.


class Sides(NamedTuple):
    old: list[Result]
    new: list[Result]
    left_out: Mapping[str, str] = {}  # A case on a node → why it is not compared.
    notes: Sequence[str] = ()  # On what else differs.
    passed_over: Collection[str] = ()  # The names of the cases that are left out.


def at_dates(transaction: Transaction, names: tuple[str, str], options: CompareOptions) -> Sides:
    """Return where each case stood on each node at the first date, and where at the second."""
    first, second = (read_value(End, "date", name) for name in names)
    if first >= second:
        raise BadInput(f'"{names[0]}" must be earlier than "{names[1]}"')
    old, new = (_standing(transaction, options, date) for date in (first, second))
    new = {place: [row for row in side if row.measured_at > first] for place, side in new.items()}
    stale = [old.pop(place)[-1] for place in new if not new[place] and place in old]
    if not old:
        when = f"after {names[0]} and up to {names[1]}" if stale else f"up to {names[0]}"
        raise NothingToCompare(f"no case that matches was measured {when}")
    left_out = {
        _name(result): "its latest revision was not measured in between" for result in stale
    }
    changes = Counter(
        (code_name(old[place][-1]), code_name(new[place][-1]))
        for place in old
        if old[place][-1].revision != new[place][-1].revision
    )
    notes = [
        f"revision: {before} → {after}, in {counted(count, 'result')}"
        for (before, after), count in changes.items()
    ]
    sides = (_by_time([row for rows in side.values() for row in rows]) for side in (old, new))
    return Sides(next(sides), next(sides), left_out, notes, {result.case for result in stale})


def _standing(
    transaction: Transaction, options: CompareOptions, date: datetime
) -> dict[Hashable, list[Result]]:
    """Return, by case and node, the last result of its history at a date, with its repetitions."""
    last = _finder(transaction, options)(until=date)
    # A node that has changed its cpu has a series for each, of which the later one counts.
    by_place = {(row.project, row.title, row.node, row.device_key): row for row in last}
    pasts = history.read(transaction, [row.series for row in by_place.values()], _MOST, date)
    wanted = [point.result for past in pasts.values() for point in _repetitions(past.points)]
    by_series = grouped(results.by_id(transaction, wanted), attrgetter("series"))
    return {
        place: by_series[row.series] if row.value is not None else [row]  # It has broken since.
        for place, row in by_place.items()
    }


def _repetitions(points: Sequence[Point]) -> list[Point]:
    last = points[-1]
    return [
        point
        for point in points
        if (point.revision, point.environment) == (last.revision, last.environment)
        if last.revision or last.measured_at - point.measured_at < _AT_ONCE
    ]


def in_environments(
    transaction: Transaction, names: tuple[str, str], options: CompareOptions
) -> Sides:
    """Return each history's results under two values of a fact, of the same code on both sides."""
    last, facts = _finder(transaction, options), nodes.every_environment(transaction)
    before, after = environments = [_having(facts, name) for name in names]
    if before & after:
        raise BadInput(
            f"some results have both {names[0]} and {names[1]}: give one fact two values"
        )
    old, new = ({row.series: row for row in last(environments=side)} for side in environments)
    if not (on_both := sorted(old.keys() & new.keys())):
        raise NothingToCompare(f"no case ran on one node both with {names[0]} and with {names[1]}")
    left_out = [
        (side[series], f"it did not run with {other_name}")
        for side, other_name in ((old, names[1]), (new, names[0]))
        for series in sorted(side.keys() - set(on_both))
    ]
    broken = {series for series in on_both if None in (old[series].value, new[series].value)}
    chosen = [side[series].id for series in broken for side in (old, new)]
    for portion in history.in_portions(transaction, sorted(set(on_both) - broken)):
        for series, past in history.read(transaction, portion).items():
            points = _near_the_switch(past.points, before, after, names[0].startswith("kernels="))
            chosen += [point.result for point in points]
            if not points:
                codes = " and ".join(code_name(side[series]) for side in (old, new))
                left_out.append((new[series], f"the two sides ran different code: {codes}"))
    if not chosen:
        raise NothingToCompare(
            f"no revision ran both with {names[0]} and with {names[1]}, so the code's own changes "
            "would be counted: measure an earlier one again, with `benchfleet run --revision REV`"
        )
    found = results.by_id(transaction, chosen)
    unknown = len({row.series for row in found if not row.revision and row.project != BUILT_IN})
    return Sides(
        [row for row in found if row.environment in before],
        [row for row in found if row.environment in after],
        {_name(result): reason for result, reason in left_out},
        [f"code, perhaps: no revision is on record for {counted(unknown, 'case')}"]
        if unknown
        else [],
        {result.case for result, _ in left_out},
    )


def _near_the_switch(
    points: Sequence[Point], before: Collection[int], after: Collection[int], any_code: bool
) -> list[Point]:
    """Return the latest revision's points that lie nearest to a change of environment.

    The nearer they are, the less else can have changed in between.
    """
    on_either = [
        point for point in points if point.environment in before or point.environment in after
    ]
    by_code = grouped(on_either, lambda point: None if any_code else point.revision)
    for of_code in reversed(by_code.values()):
        switches = [
            later.measured_at
            for earlier, later in pairwise(sorted(of_code, key=attrgetter("measured_at")))
            if (earlier.environment in before) != (later.environment in before)
        ]
        if switches:
            nearest = sorted(of_code, key=lambda point: abs(point.measured_at - switches[-1]))
            sides = grouped(nearest, lambda point: point.environment in before).values()
            return [point for side in sides for point in side[:_MOST]]
    return []


def _finder(transaction: Transaction, options: CompareOptions) -> Callable[..., list[Result]]:
    return partial(
        results.last_in_history,
        transaction,
        options.patterns,
        options.metrics or [ALL],
        nodes=matching_nodes(transaction, options.selector),
        project=options.project,
    )


def _having(environments: Mapping[int, Mapping[str, str]], name: str) -> set[int]:
    """Return the environments that FACT=VALUE describes."""
    fact, _, value = (part.strip() for part in name.partition("="))
    values = {number: facts[fact] for number, facts in environments.items() if fact in facts}
    if not values:
        known = sorted({fact for facts in environments.values() for fact in facts})
        raise BadInput(
            f'"{name}" is not FACT=VALUE, with a fact out of {", ".join(known) or "none"}'
        )
    if value not in values.values():
        known = sorted(set(values.values()))
        raise BadInput(f"no result has {fact}={value}: the values are {name_some(known)}")
    return {number for number in values if values[number] == value}


def _by_time(found: Sequence[Result]) -> list[Result]:
    return sorted(found, key=attrgetter("measured_at", "id"))


def _name(result: Result) -> str:
    return f"{result.title} on {result.node}"
