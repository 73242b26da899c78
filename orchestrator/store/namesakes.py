"""Decides which nodes of two databases are one machine. A name does not: many are "localhost"."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from sqlalchemy import Select, func, select

from benchfleet.agent.errors import BadInput
from benchfleet.agent.names import MAX_NAME
from benchfleet.orchestrator.store import tables as db
from benchfleet.orchestrator.store.database import Transaction, in_batches

_NUMBER = re.compile(r"~\d+$")  # It ends the name of a node that was kept apart.
_RESULTS_COMPARED = 200  # Of a node's first results; and as many of its runs' first ones.


@dataclass
class NodeMatch:
    """What becomes of the source's nodes, by their ids. Any other is added as it is."""

    same: dict[int, int] = field(default_factory=dict)  # The target's id.
    new_names: dict[int, str] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)


def match(source: Transaction, target: Transaction, same_names: Collection[str]) -> NodeMatch:
    """Match nodes. The user vouches that each of `same_names` is one machine in both."""
    guests, hosts = (
        side.scalars(select(db.Node).order_by(db.Node.id)).all() for side in (source, target)
    )
    if lacking := sorted({*same_names} - {guest.name for guest in guests}):
        raise BadInput(f'the file has no node "{lacking[0]}"')
    found, namesakes = NodeMatch(), defaultdict(list)
    for host in hosts:
        namesakes[_NUMBER.sub("", host.name)].append(host)

    def candidates(guest: db.Node) -> list[db.Node]:
        free = [
            host
            for host in namesakes[_NUMBER.sub("", guest.name)]
            if host.id not in found.same.values()
        ]
        return sorted(free, key=lambda host: host.name != guest.name)

    for guest in guests:
        for host in candidates(guest):
            vouched = guest.name in same_names and host.name == guest.name
            if vouched or _share_results(source, guest, target, host):
                found.same[guest.id] = host.id
                break
    for guest in (guest for guest in guests if guest.id not in found.same):
        for host in candidates(guest):
            if reason := _why_the_same(source, guest, target, host):
                found.same[guest.id] = host.id
                found.remarks.append(
                    f'The file\'s node "{guest.name}" joined "{host.name}": {reason}.'
                )
                break
    host_names = {host.name for host in hosts}
    added = [guest for guest in guests if guest.id not in found.same]
    taken = host_names | {guest.name for guest in added}
    for guest in added:
        if guest.name in host_names:
            stem = _NUMBER.sub("", guest.name)[: MAX_NAME - 10]
            name = next(name for number in count(2) if (name := f"{stem}~{number}") not in taken)
            taken.add(name)
            found.new_names[guest.id] = name
            found.remarks.append(
                f'The file\'s node "{guest.name}" is "{name}" here, since nothing shows that it is '
                f"the machine that has that name. If it is, delete the added runs, and restore "
                f"with --same-node {guest.name}."
            )
    return found


def _results_of(node: db.Node) -> Select[*tuple[Any, ...]]:
    query: Any = select(db.Result.measured_at, db.Result.value, db.Case.name, db.Run.created_at)
    query = query.join(db.Run, db.Result.run_id == db.Run.id)
    query = query.join(db.Series, db.Result.series_id == db.Series.id).join(
        db.Case, db.Series.case_id == db.Case.id
    )
    return query.where(db.Series.node_id == node.id)  # type: ignore[no-any-return]


def _share_results(source: Transaction, guest: db.Node, target: Transaction, host: db.Node) -> bool:
    """Return whether two nodes have a run in common, or agree in all results that both have."""
    firsts = _results_of(guest).with_only_columns(func.min(db.Result.id)).group_by(db.Run.id)
    ordered = _results_of(guest).order_by(db.Result.id).limit(_RESULTS_COMPARED)
    probes = [
        *source.execute(ordered),
        *source.execute(ordered.where(db.Result.id.in_(firsts.correlate(None)))),
    ]
    times = sorted({probe.measured_at for probe in probes})
    of_runs, values = set(), defaultdict(set)
    for time, value, case, run in in_batches(
        target, _results_of(host), db.Result.measured_at, times
    ):
        of_runs.add((run, time, value))
        values[case, time].add(value)
    if any((run, time, value) in of_runs for time, value, _, run in probes):
        return True
    agreeing = [
        value in values[case, time]
        for time, value, case, _ in probes
        if value is not None and (case, time) in values
    ]
    return bool(agreeing) and all(agreeing)


def _why_the_same(
    source: Transaction, guest: db.Node, target: Transaction, host: db.Node
) -> str | None:
    if guest.name == host.name and guest.name_was_chosen:
        return "it was given that name with --node"
    if _cpus(source, guest) & _cpus(target, host):
        return "they have the same cpu"
    sides = (source, guest), (target, host)
    known = (
        node.seen_at or side.execute(_results_of(node).limit(1)).first() for side, node in sides
    )
    return None if guest.name != host.name or all(known) else "one of them has no results"


def _cpus(transaction: Transaction, node: db.Node) -> set[tuple[str, str]]:
    """Return the key and the name of each cpu that a node has had. asv's have no real key."""
    measured = select(db.Series.cpu_id).filter_by(node_id=node.id)
    query = select(db.Cpu.key, db.Cpu.name).where(db.Cpu.name != "unknown")
    rows = transaction.execute(query.where(db.Cpu.id.in_(measured) | (db.Cpu.id == node.cpu_id)))
    return {(key, name) for key, name in rows}
