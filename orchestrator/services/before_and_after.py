"""The two sides of a comparison across a date, or across a fact of the environment."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from benchfleet.agent.errors import BadInput, NothingToCompare
from benchfleet.agent.metrics import ALL
from benchfleet.orchestrator.analysis.ranked_cases import code_of
from benchfleet.orchestrator.model.options import CompareOptions
from benchfleet.orchestrator.model.parameters import read_value
from benchfleet.orchestrator.model.results import Result
from benchfleet.orchestrator.model.values import End
from benchfleet.orchestrator.model.wording import counted, name_some
from benchfleet.orchestrator.services.latest import code_name, matching_nodes
from benchfleet.orchestrator.store import nodes, results
from benchfleet.orchestrator.store.database import Transaction

BySeries = dict[int, Result]


class Sides(NamedTuple):
    old: list[Result]
    new: list[Result]
    left_out: Mapping[str, str] = {}  # A case on a node → why it is not compared.


def at_dates(transaction: Transaction, names: tuple[str, str], options: CompareOptions) -> Sides:
    """Return each history's last result up to the first date, and its last up to the second."""
    first, second = (read_value(End, "date", name) for name in names)
    if first >= second:
        raise BadInput(f'"{names[0]}" must be earlier than "{names[1]}"')
    last = _finder(transaction, options)
    old, new = last(until=first), last(until=second)
    stale = {series for series in old if old[series].id == new[series].id}
    if not old or stale == old.keys():
        when = f"after {names[0]} and up to {names[1]}" if old else f"up to {names[0]}"
        raise NothingToCompare(f"no case that matches was measured {when}")
    left_out = {_place(old[series]): "it was not measured in between" for series in sorted(stale)}
    return Sides(_without(old, stale), _without(new, stale), left_out)


def in_environments(
    transaction: Transaction, names: tuple[str, str], options: CompareOptions
) -> Sides:
    """Return each history's results under two values of a fact, of the same code on both sides."""
    last, facts = _finder(transaction, options), nodes.every_environment(transaction)
    before, after = (partial(last, environments=_having(facts, name)) for name in names)
    old, new = before(), after()
    if not (on_both := old.keys() & new.keys()):
        raise NothingToCompare(f"no case ran on one node both with {names[0]} and with {names[1]}")
    _move_to_shared_revisions(old, new, after)
    _move_to_shared_revisions(new, old, before)
    left_out = {
        _place(side[series]): f"it did not run with {other_name}"
        for side, other_name in ((old, names[1]), (new, names[0]))
        for series in sorted(side.keys() - on_both)
    }
    varies_the_code = names[0].startswith("kernels=")
    for series in sorted(on_both):
        if code_of(old[series]) != code_of(new[series]) and not varies_the_code:
            on_both.remove(series)
            codes = " and ".join(code_name(side[series]) for side in (old, new))
            left_out[_place(new[series])] = f"the two sides ran different code: {codes}"
    if not on_both:
        raise NothingToCompare(
            f"no revision ran both with {names[0]} and with {names[1]}, so the code's own changes "
            "would be counted: measure an earlier one again, with `benchfleet run --revision REV`"
        )
    return Sides(_without(old, old.keys() - on_both), _without(new, new.keys() - on_both), left_out)


def revision_changes(sides: Sides) -> list[str]:
    """Return a line for each pair of revisions in which the sides' results differ."""
    old = {result.series: result for result in sides.old}
    pairs = Counter(
        (code_name(old[result.series]), code_name(result))
        for result in sides.new
        if result.series in old and old[result.series].revision != result.revision
    )
    return [
        f"revision: {first} → {second}, in {counted(count, 'result')}"
        for (first, second), count in pairs.items()
    ]


def _finder(transaction: Transaction, options: CompareOptions) -> Callable[..., BySeries]:
    find = partial(
        results.last_in_history,
        transaction,
        options.patterns,
        options.metrics or [ALL],
        nodes=matching_nodes(transaction, options.selector),
        project=options.project,
    )
    return lambda **which: {result.series: result for result in find(**which)}


def _having(environments: Mapping[int, Mapping[str, str]], name: str) -> list[int]:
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
    return [number for number in values if values[number] == value]


def _move_to_shared_revisions(
    fixed: BySeries, other: BySeries, find_other: Callable[..., BySeries]
) -> None:
    """Replace the other side's results by those at the fixed side's revisions, where it has any."""
    unlike = [
        series
        for series in fixed.keys() & other
        if fixed[series].revision != other[series].revision
    ]
    for revision in {fixed[series].revision for series in unlike} - {None}:
        found = find_other(revision=revision)
        fitting = (series for series in unlike if fixed[series].revision == revision)
        other |= {series: found[series] for series in fitting if series in found}


def _without(side: BySeries, dropped: set[int]) -> list[Result]:
    return [result for series, result in side.items() if series not in dropped]


def _place(result: Result) -> str:
    return f"{result.title} on {result.node}"
