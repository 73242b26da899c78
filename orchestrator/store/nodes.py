"""Nodes, with their cpus, devices and environments."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import datetime
from itertools import groupby

from sqlalchemy import ColumnElement, ScalarSelect, delete, select, update

from benchfleet.agent.formats.entry import UNPROBED, KnownCpu, KnownDevice
from benchfleet.agent.machine.model import CoreType, Cpu, Machine
from benchfleet.agent.measure.placement import usable_cores
from benchfleet.agent.names import MAX_NAME
from benchfleet.orchestrator.model.enrolments import Absence
from benchfleet.orchestrator.model.nodes import CacheSizes, Node, NodeMode
from benchfleet.orchestrator.model.toolchains import Labels, labels_of
from benchfleet.orchestrator.store import cases, leases
from benchfleet.orchestrator.store import tables as db
from benchfleet.orchestrator.store.database import (
    Transaction,
    batches,
    caller_of,
    id_of,
    insert_missing,
    now,
    visible,
)

_AS_STORED = ("usable_cores", "numa_nodes", "os", "memory_bytes", "labels", "in_fleet", "seen_at")
# Systems give these to every machine, so they identify none, even if a user types them.
STOCK_NAMES = ("localhost", "raspberrypi", "ubuntu", "debian", "fedora", "archlinux", "nixos")


def id_by_name(name: str) -> ScalarSelect[int]:
    return select(db.Node.id).filter_by(name=name).scalar_subquery()


def _cpu_id(transaction: Transaction, cpu: Cpu | KnownCpu) -> int:
    """Return the id of a cpu, which is made if it is new. Every project shares it.

    So a file adds features only to a cpu that no node was probed with, and no other team has used.
    """
    facts = {"arch": cpu.arch, "name": cpu.name, "core_types": [], "flags": []}
    found = id_of(transaction, db.Cpu, {"key": cpu.key}, **facts)
    is_probed = transaction.scalar(select(db.Cpu.core_types).filter_by(id=found))
    if not (is_probed or _used_by_others(transaction, db.Series.cpu_id == found)):
        _add_features(transaction, found, cpu.features)
    return found


def _add_features(transaction: Transaction, cpu: int, features: Sequence[str]) -> None:
    rows = [{"cpu_id": cpu, "feature": feature} for feature in features]
    insert_missing(transaction, db.CpuFeature, rows)


def _used_by_others(transaction: Transaction, chosen: ColumnElement[bool]) -> bool:
    """Return whether any of the chosen series is of a project that the caller may not change."""
    if not ((caller := caller_of(transaction)) and caller.projects):
        return False
    query = select(db.Series.id).join(db.Case).join(db.Project).where(chosen, ~visible(transaction))
    return transaction.scalar(query.limit(1)) is not None


def imported_cpu_id(transaction: Transaction, node: int, cpu: KnownCpu) -> int:
    """Return the id of a result's cpu, which becomes its node's unless that is known better.

    It is, if the node has been probed, or has results of projects that the caller may not change.
    """
    probed = select(db.Node.cpu_id).where(db.Node.id == node, db.Node.seen_at.is_not(None))
    if cpu.key.startswith(UNPROBED) and (probed_cpu := transaction.scalar(probed)):
        return probed_cpu
    found = _cpu_id(transaction, cpu)
    if not _used_by_others(transaction, db.Series.node_id == node):
        transaction.execute(update(db.Node).filter_by(id=node, seen_at=None).values(cpu_id=found))
    return found


def note_chosen_name(transaction: Transaction, name: str) -> None:
    """Note that a user gave a node its name, so that `db restore` takes it for that machine."""
    has_others = _used_by_others(transaction, db.Series.node_id == id_by_name(name))
    if not (has_others or name.lower() in STOCK_NAMES):
        transaction.execute(update(db.Node).filter_by(name=name).values(name_was_chosen=True))


def device_id(transaction: Transaction, device: KnownDevice) -> int:
    """Return the id of a device, found by its key, or else by its name."""
    by_name = select(db.Device.key).filter_by(name=device.name).order_by(db.Device.id)
    key = device.key or transaction.scalar(by_name) or f"named {device.name}"[:MAX_NAME]
    found = id_of(transaction, db.Device, {"key": key}, name=device.name, kind=device.kind)
    if device.kind != KnownDevice.kind:  # It was probed, and a file may have come first.
        from_a_file = update(db.Device).filter_by(id=found, kind=KnownDevice.kind)
        transaction.execute(from_a_file.values(name=device.name, kind=device.kind))
    return found


def environment_id(transaction: Transaction, facts: Mapping[str, str]) -> int:
    key = hashlib.sha256(json.dumps(dict(facts), sort_keys=True).encode()).hexdigest()[:16]
    return id_of(transaction, db.Environment, {"key": key}, facts=dict(facts))


def environment(transaction: Transaction, number: int | None) -> Mapping[str, str]:
    return transaction.get_one(db.Environment, number).facts if number else {}


def every_environment(transaction: Transaction) -> dict[int, Mapping[str, str]]:
    return dict(transaction.execute(select(db.Environment.id, db.Environment.facts)).all())


def toolchain_labels(transaction: Transaction) -> dict[int, Labels]:
    """Return the labels of each environment's toolchain, by the environment's id."""
    return {number: labels_of(facts) for number, facts in every_environment(transaction).items()}


def environments(transaction: Transaction, node: str) -> list[tuple[datetime, Mapping[str, str]]]:
    """Return each environment that a node's jobs met, with the time from which, oldest first."""
    query = select(db.Job.served_at, db.Job.environment_id).filter_by(node_id=id_by_name(node))
    query = query.where(db.Job.environment_id.is_not(None)).order_by(db.Job.served_at)
    spans = groupby(transaction.execute(query).all(), lambda row: row.environment_id)
    return [(next(rows).served_at, environment(transaction, number)) for number, rows in spans]


def register(transaction: Transaction, name: str, machine: Machine) -> tuple[int, int]:
    """Note what a node is now, and return the ids of its cpu and its environment."""
    node, cpu = id_of(transaction, db.Node, {"name": name}), machine.cpu
    ids = _cpu_id(transaction, cpu), environment_id(transaction, machine.environment)
    known = select(db.Cpu.key).join(db.Node, db.Node.cpu_id == db.Cpu.id).where(db.Node.id == node)
    if transaction.scalar(known) != cpu.key:
        cases.adopt_cpu(transaction, node, ids[0])
    if not transaction.scalar(select(db.Cpu.core_types).filter_by(id=ids[0])):
        # Whatever an imported file has said of this cpu gives way to the first probe.
        transaction.execute(delete(db.CpuFeature).filter_by(cpu_id=ids[0]))
    _add_features(transaction, ids[0], cpu.features)
    probed = update(db.Cpu).filter_by(id=ids[0]).values(arch=cpu.arch, name=cpu.name)
    probed = probed.values(microarchitecture=cpu.microarchitecture, cores=cpu.cores or None)
    core_types = list(map(asdict, cpu.core_types))
    transaction.execute(probed.values(core_types=core_types, flags=list(cpu.flags)))
    roles = {core.role for core in machine.cores}
    facts = {
        "cpu_id": ids[0],
        "environment_id": ids[1],
        "os": machine.os,
        "memory_bytes": machine.memory_bytes,
        "usable_cores": {role: usable_cores(machine, role) for role in roles},
        "numa_nodes": len({core.numa_node for core in machine.cores}),
        "gpus": [gpu.name for gpu in machine.gpus],
        "gpu_memory_bytes": machine.gpu_memory_bytes,
        "seen_at": now(transaction),
    }
    transaction.execute(update(db.Node).filter_by(id=node).values(facts))
    return ids


def join_fleet(
    transaction: Transaction, name: str, labels: Mapping[str, str], allow_projects: bool
) -> None:
    joined = update(db.Node).filter_by(name=name).values(in_fleet=True, online=True)
    transaction.execute(joined.values(labels=dict(labels), allow_projects=allow_projects))


def mark_offline(transaction: Transaction, names: Sequence[str] | None = None) -> None:
    """Note that those nodes, or all, are offline."""
    going = update(db.Node).filter_by(online=True).values(online=False, seen_at=now(transaction))
    if names is None:
        transaction.execute(going)
    for batch in batches(names or ()):
        transaction.execute(going.where(db.Node.name.in_(batch)))


def set_mode(transaction: Transaction, name: str, mode: NodeMode, fault: str | None = None) -> None:
    transaction.execute(update(db.Node).filter_by(name=name).values(mode=mode, drained_for=fault))


def inactive(transaction: Transaction) -> dict[str, NodeMode]:
    query = select(db.Node.name, db.Node.mode).where(db.Node.mode != NodeMode.ACTIVE)
    return {name: NodeMode(mode) for name, mode in transaction.execute(query)}


def cpu_features(transaction: Transaction) -> dict[str | None, frozenset[str]]:
    """Return each cpu's features, by its key. A cpu that is not known has none."""
    features = defaultdict(set)
    query = select(db.Cpu.key, db.CpuFeature.feature).join(db.CpuFeature)
    for key, feature in transaction.execute(query):
        features[key].add(feature)
    return defaultdict(frozenset, {key: frozenset(of_cpu) for key, of_cpu in features.items()})


def cache_sizes(transaction: Transaction) -> CacheSizes:
    """Return what the OS reported of each cpu's caches. A role has those of its first core type."""
    rows = transaction.execute(select(db.Cpu.key, db.Cpu.core_types))
    kinds = [(key, CoreType(**kind)) for key, core_types in rows for kind in reversed(core_types)]
    return {(key, kind.role): kind.caches for key, kind in kinds}


def get(transaction: Transaction, name: str) -> Node:
    return list_nodes(transaction, name)[0]


def of_run(transaction: Transaction, run: int) -> list[Node]:
    ids = set(transaction.scalars(select(db.Job.node_id).filter_by(run_id=run)))
    return [node for node in list_nodes(transaction) if node.id in ids]


def list_nodes(transaction: Transaction, only: str | None = None) -> list[Node]:
    features, watched = cpu_features(transaction), leases.holder(transaction, leases.FLEET)
    enrolled = db.Enrolment.address, db.Enrolment.absence
    query = select(db.Node, db.Cpu, db.Environment.facts, *enrolled).select_from(db.Node)
    query = query.outerjoin(db.Cpu).outerjoin(db.Environment).outerjoin(db.Enrolment)
    query = query.order_by(db.Node.name)
    query, found = query if only is None else query.where(db.Node.name == only), []
    for node, cpu, facts, address, absence in transaction.execute(query):
        kinds = tuple(CoreType(**kind) for kind in cpu.core_types) if cpu else ()
        of_cpu = (cpu.key, cpu.name, cpu.arch, features[cpu.key], kinds, cpu.cores) if cpu else ()
        fields = {
            name: getattr(node, name)
            for name in (*_AS_STORED, "allow_projects", "gpu_memory_bytes", "drained_for")
        }
        fields |= {"online": node.online and watched is not None, "mode": NodeMode(node.mode)}
        fields |= {"environment": facts or {}, "gpus": tuple(node.gpus)}
        fields |= {"added_as": address, "absence": absence and Absence(**absence)}
        found.append(Node(node.id, node.name, *of_cpu, **fields))
    return found
